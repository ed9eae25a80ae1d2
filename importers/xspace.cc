#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "importers/formats.h"
#include "importers/recognize/args.h"
#include "importers/version1_exports.h"
#include "importers/xspace_names.h"
#include "proto/xspace_fields.h"
#include "trace/conventions.h"
#include "trace/process_fields.h"

namespace stepscope::internal::importers {
namespace {

// A line's time is either since the capture began, or since 1970.
constexpr std::int64_t kLeastUnixNanos = 1'000'000'000'000'000'000;

// Makes flows of producer and consumer events that have the same type and id.
class Links {
 public:
  void Add(const EventStats& stats, std::uint32_t track, const Trace::Span& span) {
    for (const std::int64_t id : stats.produces)
      producers_[{stats.producer_type, id}].push_back({.track = track, .time_ns = span.start_ns});
    for (const std::int64_t id : stats.consumes)
      consumers_.push_back({.link = {stats.consumer_type, id}, .track = track, .span = span});
  }

  // Where an id has several producers, a consumer gets the last one before it.
  void AddFlows(Assembler& out) {
    for (auto& [link, ends] : producers_)
      std::ranges::stable_sort(ends, {}, &Trace::Flow::End::time_ns);
    const StringId name = out.Intern("flow");
    for (const Consumer& consumer : consumers_) {
      const auto found = producers_.find(consumer.link);
      if (found == producers_.end()) {
        out.LeaveOut("links from outside the trace");
        continue;
      }
      auto from = std::ranges::upper_bound(found->second, consumer.span.start_ns, {},
                                           &Trace::Flow::End::time_ns);
      if (from != found->second.begin()) --from;
      out.trace().flows.push_back(
          {.name = name,
           .from = *from,
           .to = {.track = consumer.track,
                  .time_ns =
                      std::clamp(from->time_ns, consumer.span.start_ns, consumer.span.end_ns())}});
    }
  }

 private:
  using Link = std::pair<std::int64_t, std::int64_t>;
  struct Consumer {
    Link link;
    std::uint32_t track;
    Trace::Span span;
  };
  std::map<Link, std::vector<Trace::Flow::End>> producers_;
  std::vector<Consumer> consumers_;
};

struct LineHeader {
  explicit LineHeader(const WireField& line) {
    line.ForEach([this](const WireField& field) {
      if (field.number() == proto::xspace::Line::kEvents) ++events;
      if (field.number() == proto::xspace::Line::kId) id = field.Int();
      if (field.number() == proto::xspace::Line::kName) name = field.Bytes();
      if (field.number() == proto::xspace::Line::kDisplayName) display_name = field.Bytes();
      if (field.number() == proto::xspace::Line::kTimestampNs) timestamp_ns = field.Int();
    });
  }

  std::int64_t id = 0;
  std::string_view name;
  std::string_view display_name;
  std::int64_t timestamp_ns = 0;
  std::size_t events = 0;
};

class XSpaceReader {
 public:
  explicit XSpaceReader(Assembler& out) : out_(&out) {}

  FileClock Read(const WireField& root) {
    const auto for_each_plane = [&](bool environment, auto read) {
      root.ForEach([&](const WireField& plane) {
        if (plane.number() != proto::xspace::Space::kPlanes) return;
        if ((plane.MessageAt(proto::xspace::Plane::kName).Bytes() == trace::kEnvironmentPlane) ==
            environment)
          (this->*read)(plane);
      });
    };
    for_each_plane(true, &XSpaceReader::ReadEnvironment);
    for_each_plane(false, &XSpaceReader::ReadPlane);
    root.ForEach([&](const WireField& field) {
      if (field.cut()) return;
      if (field.number() == proto::xspace::Space::kHostnames) out_->trace().host = field.Bytes();
      if (field.number() == proto::xspace::Space::kWarnings ||
          field.number() == proto::xspace::Space::kErrors)
        out_->NoteWarning(std::string(field.Bytes()));
    });
    if (lacks_names_) out_->Note("the file lacks the names of some events, which go by their ids");
    links_.AddFlows(*out_);
    TranslateVersion1Export(out_->trace());
    return {.origin_ns = start_unix_ns_, .states_start = out_->trace().duration_ns != 0};
  }

 private:
  Trace::ArgRange StatsOf(const WireField& message, std::uint32_t number, PlaneNames& names) {
    EventStats stats;
    message.ForEach([&](const WireField& field) {
      if (field.number() == number && !field.cut()) names.ReadStat(field, stats, true);
    });
    return out_->trace().AddArgs(stats.args);
  }

  // Adds a process that `stats` describe. Those that are none of its members are `others`.
  std::uint32_t AddProcess(std::string_view name, Trace::ArgRange stats,
                           std::vector<Trace::Arg>& others) {
    Trace& trace = out_->trace();
    const std::uint32_t index =
        out_->AddProcess(IntegerArg(trace, stats, "process_id").value_or(0), name);
    trace.processes[index].rank = rank_;
    for (const Trace::Arg& arg : trace.ArgsOf(stats)) {
      if (!trace::SetProcessField(trace.strings[arg.key], trace.ToString(arg.value),
                                  trace.processes[index], trace.strings))
        others.push_back(arg);
    }
    return index;
  }

  // See trace::kProcessStat. Protobuf keeps no order among a map's entries.
  void ReadOwnersOfLines(const WireField& environment, PlaneNames& names) {
    environment.ForEach([&](const WireField& entry) {
      if (entry.number() != proto::xspace::Plane::kEventMetadata || entry.cut()) return;
      const WireField metadata = entry.MessageAt(proto::MapEntry::kValue);
      const Trace::ArgRange stats = StatsOf(metadata, proto::xspace::Metadata::kStats, names);
      const auto owner = IntegerArg(out_->trace(), stats, trace::kProcessStat);
      if (!owner) return;
      if (const auto line = IntegerArg(out_->trace(), stats, trace::kLineStat)) {
        shared_lines_[*line] = {.owner = *owner,
                                .name = metadata.MessageAt(proto::xspace::Metadata::kName).Bytes()};
      } else {
        owner_stats_[*owner] = stats;
      }
    });
  }

  std::uint32_t AddTrack(const LineHeader& line, std::uint32_t process, bool on_host_plane) {
    const auto shared = on_host_plane ? shared_lines_.find(line.id) : shared_lines_.end();
    if (shared == shared_lines_.end())
      return out_->AddTrack(process, line.id, line.name.empty() ? line.display_name : line.name);
    const auto [owner, added] = owners_.try_emplace(shared->second.owner);
    if (std::vector<Trace::Arg> ignored; added)
      owner->second = AddProcess("", owner_stats_[owner->first], ignored);
    return out_->AddTrack(owner->second, line.id, shared->second.name);
  }

  void ReadEnvironment(const WireField& plane) {
    Trace& trace = out_->trace();
    PlaneNames names(plane, *out_);
    const Trace::ArgRange stats = StatsOf(plane, proto::xspace::Plane::kStats, names);
    const auto count = [&](std::string_view key) {
      return std::max<std::int64_t>(IntegerArg(trace, stats, key).value_or(0), 0);
    };
    start_unix_ns_ = count("profile_start_time");
    trace.duration_ns = start_unix_ns_ == 0 ? 0 : count("profile_stop_time") - start_unix_ns_;
    rank_ = IntegerArg(trace, stats, trace::kRankStat);
    for (const trace::LossField& field : trace::kLossFields) {
      trace.loss.*field.count =
          static_cast<std::uint64_t>(count(std::string(trace::kLossStatPrefix).append(field.name)));
    }
    for (const Trace::Arg& arg : trace.ArgsOf(stats)) {
      const std::string_view key = trace.strings[arg.key];
      if (key.starts_with(trace::kMetadataStatPrefix))
        trace.metadata.emplace_back(key.substr(trace::kMetadataStatPrefix.size()),
                                    trace.ToString(arg.value));
    }
    ReadOwnersOfLines(plane, names);
  }

  void ReadPlane(const WireField& plane) {
    std::string_view name = plane.MessageAt(proto::xspace::Plane::kName).Bytes();
    const bool derived = name.starts_with(trace::kDerivedPlanePrefix);
    if (derived) name.remove_prefix(trace::kDerivedPlanePrefix.size());
    PlaneNames names(plane, *out_);
    std::vector<Trace::Arg> properties;
    const std::uint32_t process =
        AddProcess(name, StatsOf(plane, proto::xspace::Plane::kStats, names), properties);
    if (name.starts_with("/device:"))
      out_->trace().processes[process].properties = out_->trace().AddArgs(properties);

    std::map<std::int64_t, std::uint32_t> tracks;  // lines with one id are one timeline
    plane.ForEach([&](const WireField& line) {
      if (line.number() != proto::xspace::Plane::kLines) return;
      const LineHeader header(line);
      const auto [found, added] = tracks.try_emplace(header.id);
      if (added) {
        found->second = AddTrack(header, process, !derived && name == trace::kHostPlane);
        out_->trace().tracks.back().derived = derived;
        out_->trace().tracks.back().spans.reserve(header.events);
      }
      ReadLine(line, header.timestamp_ns, found->second, names);
    });
    lacks_names_ = lacks_names_ || names.lacks_names();
  }

  void ReadLine(const WireField& line, WideTime line_ns, std::uint32_t track, PlaneNames& names) {
    if (line_ns >= kLeastUnixNanos) {
      if (start_unix_ns_ == 0) start_unix_ns_ = static_cast<std::int64_t>(line_ns);
      line_ns -= start_unix_ns_;
    }
    line.ForEach([&](const WireField& event) {
      if (event.number() == proto::xspace::Line::kEvents && !event.cut())
        ReadEvent(event, line_ns * 1000, track, names);
    });
  }

  void ReadEvent(const WireField& event, WideTime line_ps, std::uint32_t track, PlaneNames& names) {
    std::int64_t metadata_id = 0;
    std::int64_t offset_ps = 0;
    std::int64_t duration_ps = 0;
    bool has_stats = false;
    event.ForEach([&](const WireField& field) {
      if (field.number() == proto::xspace::Event::kMetadataId) metadata_id = field.Int();
      if (field.number() == proto::xspace::Event::kOffsetPs) offset_ps = field.Int();
      if (field.number() == proto::xspace::Event::kDurationPs) duration_ps = field.Int();
      if (field.number() == proto::xspace::Event::kStats) has_stats = true;
      // Such an event is a sum, with no place in time.
      if (field.number() == proto::xspace::Event::kNumOccurrences)
        out_->trace().tracks[track].derived = true;
    });
    const PlaneNames::Event& metadata = names.EventAt(metadata_id);
    stats_ = metadata.stats;
    if (has_stats) {
      event.ForEach([&](const WireField& field) {
        if (field.number() == proto::xspace::Event::kStats) names.ReadStat(field, stats_);
      });
    }
    Trace::Span span{.name = metadata.name, .args = {}, .category = stats_.category};
    if (!out_->SetTimes(span, line_ps + offset_ps, duration_ps)) return;
    if (stats_.is_root) {
      const StringId number_key = out_->Intern(Trace::kStepNumberKey);
      if (std::ranges::count(stats_.args, number_key, &Trace::Arg::key) != 0) {
        span.role = Trace::Role::kStep;
      } else {
        stats_.args.push_back({.key = out_->Intern("_r"), .value = std::int64_t{1}});
      }
    }
    if (stats_.kind == trace::kInstantKind) span.duration_ns = 0;
    if (out_->options().details) links_.Add(stats_, track, span);
    out_->AddFlattened(track, span, stats_.kind, stats_.args);
  }

  struct SharedLine {
    std::int64_t owner = 0;
    std::string_view name;
  };

  Assembler* out_;
  std::map<std::int64_t, SharedLine> shared_lines_;      // by the line's id
  std::map<std::int64_t, Trace::ArgRange> owner_stats_;  // by the owner's number in the file
  std::map<std::int64_t, std::uint32_t> owners_;         // likewise: its index in the trace
  std::int64_t start_unix_ns_ = 0;
  std::optional<std::int64_t> rank_;
  EventStats stats_;  // kept for its capacity
  Links links_;
  bool lacks_names_ = false;
};

}  // namespace

FileClock ReadXSpace(const WireField& root, Assembler& out) { return XSpaceReader(out).Read(root); }

}  // namespace stepscope::internal::importers
