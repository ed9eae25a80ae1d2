#include <map>
#include <utility>
#include <vector>

#include "importers/formats.h"
#include "proto/map_entry.h"
#include "proto/trace_fields.h"
#include "trace/conventions.h"
#include "trace/process_fields.h"

namespace stepscope::internal::importers {
namespace {

// A device is a process, and a resource is a track.
class TraceProtoReader {
 public:
  explicit TraceProtoReader(Assembler& out) : out_(&out) {}

  void ReadDevice(const WireField& entry) {
    const std::int64_t device_id = entry.IntAt(proto::MapEntry::kKey);
    const WireField device = entry.MessageAt(proto::MapEntry::kValue);
    const std::uint32_t process = ProcessFor(device_id);
    out_->trace().processes[process].name =
        out_->Intern(device.MessageAt(proto::tf_trace::Device::kName).Bytes());
    device.ForEach([&](const WireField& resource) {
      if (resource.number() != proto::tf_trace::Device::kResources) return;
      const std::uint32_t track = TrackFor(device_id, resource.IntAt(proto::MapEntry::kKey));
      out_->trace().tracks[track].name =
          out_->Intern(resource.MessageAt(proto::MapEntry::kValue)
                           .MessageAt(proto::tf_trace::Resource::kName)
                           .Bytes());
    });
  }

  void ReadEvent(const WireField& event) {
    Trace::Span span;
    std::string_view kind;
    std::vector<Trace::Arg> args;
    std::vector<std::pair<std::string_view, std::string_view>> of_process;
    event.ForEach([&](const WireField& field) {
      if (field.number() == proto::tf_trace::Event::kName) span.name = out_->Intern(field.Bytes());
      if (field.number() != proto::tf_trace::Event::kArgs) return;
      const std::string_view key = field.MessageAt(proto::MapEntry::kKey).Bytes();
      const std::string_view text = field.MessageAt(proto::MapEntry::kValue).Bytes();
      if (key == trace::kKindKey) {
        kind = text;
      } else if (key == trace::kCategoryKey) {
        span.category = out_->Category(text);
      } else {
        if (key.starts_with(trace::kProcessFieldPrefix)) of_process.emplace_back(key, text);
        if (out_->Wants(key))
          args.push_back({.key = out_->Intern(key), .value = Trace::Text{out_->Intern(text)}});
      }
    });
    if (kind == trace::kProcessKind) {
      const std::uint32_t process = ProcessFor(event.IntAt(proto::tf_trace::Event::kDeviceId));
      for (const auto& [key, text] : of_process)
        trace::SetProcessField(key, text, out_->trace().processes[process], out_->trace().strings);
      return;
    }
    const auto picos = [&](std::uint32_t field) {
      return static_cast<std::uint64_t>(event.IntAt(field));
    };
    if (!out_->SetTimes(span, picos(proto::tf_trace::Event::kTimestampPs),
                        picos(proto::tf_trace::Event::kDurationPs)))
      return;
    out_->AddFlattened(TrackFor(event.IntAt(proto::tf_trace::Event::kDeviceId),
                                event.IntAt(proto::tf_trace::Event::kResourceId)),
                       span, kind, args);
  }

 private:
  std::uint32_t ProcessFor(std::int64_t device) {
    const auto [found, added] = processes_.try_emplace(device);
    if (added) found->second = out_->AddProcess(device, "");
    return found->second;
  }

  std::uint32_t TrackFor(std::int64_t device, std::int64_t resource) {
    const auto [found, added] = tracks_.try_emplace({device, resource});
    if (added) found->second = out_->AddTrack(ProcessFor(device), resource, "");
    return found->second;
  }

  Assembler* out_;
  std::map<std::int64_t, std::uint32_t> processes_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::uint32_t> tracks_;
};

}  // namespace

FileClock ReadTraceProto(const WireField& root, Assembler& out) {
  TraceProtoReader reader(out);
  root.ForEach([&](const WireField& field) {
    if (field.cut()) return;
    if (field.number() == proto::tf_trace::Root::kDevices) reader.ReadDevice(field);
    if (field.number() == proto::tf_trace::Root::kEvents) reader.ReadEvent(field);
  });
  return {};
}

}  // namespace stepscope::internal::importers
