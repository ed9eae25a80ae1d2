#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <vector>

#include "importers/formats.h"
#include "proto/map_entry.h"
#include "proto/step_stats_fields.h"
#include "trace/nesting.h"

namespace stepscope::internal::importers {
namespace {

using proto::step_stats::Node;

// From a label such as "dense/MatMul = MatMul(x, w)".
std::string_view OpInLabel(std::string_view label) {
  const std::size_t equals = label.find(" = ");
  if (equals == std::string_view::npos) return {};
  label.remove_prefix(equals + 3);
  return label.substr(0, label.find('('));
}

class StepStatsReader {
 public:
  explicit StepStatsReader(Assembler& out) : out_(&out) {}

  [[nodiscard]] WideTime origin_ns() const { return origin_ns_.value_or(0); }

  void ReadDevice(const WireField& device) {
    process_ = out_->AddProcess(0, device.MessageAt(proto::step_stats::Device::kName).Bytes());
    threads_.clear();
    device.ForEach([&](const WireField& field) {
      if (field.cut()) return;
      if (field.number() == proto::step_stats::Device::kNodes) ReadNode(field);
      if (field.number() != proto::step_stats::Device::kThreadNames) return;
      const std::uint32_t track = TrackFor(field.IntAt(proto::MapEntry::kKey));
      out_->trace().tracks[track].name =
          out_->Intern(field.MessageAt(proto::MapEntry::kValue).Bytes());
    });
    if (threads_.contains(0)) SpreadOverRows(threads_[0]);
  }

 private:
  std::uint32_t TrackFor(std::int64_t thread) {
    const auto [found, added] = threads_.try_emplace(thread);
    if (added) found->second = out_->AddTrack(process_, thread, "");
    return found->second;
  }

  WideTime PicosSinceOrigin(WideTime unix_ns) {
    if (!origin_ns_) origin_ns_ = unix_ns;
    return (unix_ns - *origin_ns_) * 1000;
  }

  void ReadNode(const WireField& node) {
    const bool has_nanos = node.IntAt(Node::kStartNanos) != 0;
    const auto nanos = [&](std::uint32_t in_nanos, std::uint32_t in_micros) {
      return has_nanos ? WideTime{node.IntAt(in_nanos)} : WideTime{node.IntAt(in_micros)} * 1000;
    };
    const WideTime start_ns = nanos(Node::kStartNanos, Node::kStartMicros);
    if (start_ns == 0) return out_->SkipUnreadable("has no start time");
    Trace::Span span{.name = out_->Intern(node.MessageAt(Node::kName).Bytes()), .args = {}};
    if (!out_->SetTimes(span, PicosSinceOrigin(start_ns),
                        nanos(Node::kDurationNanos, Node::kDurationMicros) * 1000))
      return;

    const std::string_view label = node.MessageAt(Node::kLabel).Bytes();
    std::vector<Trace::Arg> args;
    for (const auto& [key, text] : {std::pair("op", OpInLabel(label)), std::pair("label", label)}) {
      if (!text.empty() && out_->Wants(key))
        args.push_back({.key = out_->Intern(key), .value = Trace::Text{out_->Intern(text)}});
    }
    const std::uint32_t track = TrackFor(node.IntAt(Node::kThreadId));
    out_->AddFlattened(track, span, {}, args);
    node.ForEach([&](const WireField& field) {
      if (field.number() == Node::kMemory) ReadMemory(field, track);
    });
  }

  void ReadMemory(const WireField& memory, std::uint32_t track) {
    const StringId allocator =
        out_->Intern(memory.MessageAt(proto::step_stats::Memory::kAllocator).Bytes());
    memory.ForEach([&](const WireField& record) {
      if (record.number() != proto::step_stats::Memory::kRecords) return;
      const std::int64_t bytes =
          std::max(record.IntAt(proto::step_stats::AllocationRecord::kBytes), -INT64_MAX);
      Trace::Span moment;
      if (!out_->SetTimes(
              moment,
              PicosSinceOrigin(
                  WideTime{record.IntAt(proto::step_stats::AllocationRecord::kMicros)} * 1000),
              0))
        return;
      out_->trace().allocations.push_back({.time_ns = moment.start_ns,
                                           .track = track,
                                           .allocator = allocator,
                                           .bytes = std::abs(bytes),
                                           .bytes_in_use = -1,
                                           .freed = bytes < 0});
    });
  }

  // Ops whose threads are not given ran side by side. On one track they would seem to nest.
  void SpreadOverRows(std::uint32_t first_track) {
    std::vector<Trace::Span> spans = std::exchange(out_->trace().tracks[first_track].spans, {});
    std::ranges::stable_sort(spans, {}, &Trace::Span::start_ns);
    out_->trace().tracks[first_track].name = out_->Intern("ops 1");
    std::vector<std::uint32_t> tracks = {first_track};
    trace::RowPacker packer;
    for (const Trace::Span& span : spans) {
      const std::uint32_t row = packer.Place(span.start_ns, span.end_ns());
      if (row == tracks.size())
        tracks.push_back(out_->AddTrack(process_, 0, "ops " + std::to_string(row + 1)));
      out_->trace().tracks[tracks[row]].spans.push_back(span);
    }
  }

  Assembler* out_;
  std::optional<WideTime> origin_ns_;
  std::uint32_t process_ = 0;
  std::map<std::int64_t, std::uint32_t> threads_;
};

}  // namespace

FileClock ReadStepStats(const WireField& root, Assembler& out) {
  StepStatsReader reader(out);
  root.ForEach([&](const WireField& field) {
    if (field.number() == proto::step_stats::kDevicesInStepStats) reader.ReadDevice(field);
  });
  return {.origin_ns = reader.origin_ns()};
}

FileClock ReadRunMetadata(const WireField& root, Assembler& out) {
  return ReadStepStats(root.MessageAt(proto::step_stats::kStepStatsInRunMetadata), out);
}

}  // namespace stepscope::internal::importers
