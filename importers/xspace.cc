#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "importers/formats.h"
#include "importers/recognize/args.h"
#include "importers/xspace_names.h"
#include "proto/xspace_fields.h"
#include "trace/conventions.h"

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
    return {.origin_ns = start_unix_ns_, .states_start = out_->trace().duration_ns != 0};
  }

 private:
  Trace::ArgRange PlaneStats(const WireField& plane, PlaneNames& names) {
    EventStats stats;
    plane.ForEach([&](const WireField& field) {
      if (field.number() == proto::xspace::Plane::kStats && !field.cut())
        names.ReadStat(field, stats, true);
    });
    return out_->trace().AddArgs(stats.args);
  }

  void ReadEnvironment(const WireField& plane) {
    Trace& trace = out_->trace();
    PlaneNames names(plane, *out_);
    const Trace::ArgRange stats = PlaneStats(plane, names);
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
  }

  void ReadPlane(const WireField& plane) {
    std::string_view name = plane.MessageAt(proto::xspace::Plane::kName).Bytes();
    const bool derived = name.starts_with(trace::kDerivedPlanePrefix);
    if (derived) name.remove_prefix(trace::kDerivedPlanePrefix.size());
    PlaneNames names(plane, *out_);
    const Trace::ArgRange stats = PlaneStats(plane, names);
    const std::uint32_t process =
        out_->AddProcess(IntegerArg(out_->trace(), stats, "process_id").value_or(0), name);
    out_->trace().processes[process].rank = rank_;
    if (name.starts_with("/device:")) out_->trace().processes[process].properties = stats;

    std::map<std::int64_t, std::uint32_t> tracks;  // lines with one id are one timeline
    plane.ForEach([&](const WireField& line) {
      if (line.number() != proto::xspace::Plane::kLines) return;
      const LineHeader header(line);
      const auto [found, added] = tracks.try_emplace(header.id);
      if (added) {
        found->second = out_->AddTrack(process, header.id,
                                       header.name.empty() ? header.display_name : header.name);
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

  Assembler* out_;
  std::int64_t start_unix_ns_ = 0;
  std::optional<std::int64_t> rank_;
  EventStats stats_;  // kept for its capacity
  Links links_;
  bool lacks_names_ = false;
};

}  // namespace

FileClock ReadXSpace(const WireField& root, Assembler& out) { return XSpaceReader(out).Read(root); }

}  // namespace stepscope::internal::importers
