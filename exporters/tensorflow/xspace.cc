#include "exporters/tensorflow/xspace.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/overloaded.h"
#include "base/text.h"
#include "exporters/encoded_strings.h"
#include "exporters/tensorflow/timeline.h"
#include "exporters/tensorflow/xspace_planes.h"
#include "exporters/wire_writer.h"
#include "proto/map_entry.h"
#include "proto/xspace_fields.h"
#include "trace/conventions.h"
#include "trace/nesting.h"
#include "trace/process_fields.h"

namespace stepscope::internal::exporters {
namespace {

// A plane's event or stat names, numbered in order of first use.
class MetadataTable {
 public:
  // Id 0 is kept free, as it is in TensorFlow's own planes.
  std::uint32_t IdOf(std::string_view valid_name) { return names_.Intern(valid_name) + 1; }

  // Remembers the id for a string of the trace, whose name in the plane is `make_name()`.
  template <typename MakeName>
  std::uint32_t IdOf(StringId string, const MakeName& make_name) {
    std::uint32_t& id = id_by_string_[string];
    if (id == 0) id = IdOf(make_name());
    return id;
  }

  void Write(auto& plane, std::uint32_t field) const {
    for (StringId name = 0; name < names_.size(); ++name) {
      plane.Message(field, [&](auto& entry) {
        entry.Varint(proto::MapEntry::kKey, name + 1);
        entry.Message(proto::MapEntry::kValue, [&](auto& metadata) {
          metadata.Varint(proto::xspace::Metadata::kId, name + 1);
          metadata.Bytes(proto::xspace::Metadata::kName, names_[name]);
        });
      });
    }
  }

 private:
  StringTable names_;
  std::unordered_map<StringId, std::uint32_t> id_by_string_;
};

// XProf joins a producer event to all consumer events that carry its id.
class FlowLinks {
 public:
  struct Links {
    std::uint64_t produces = 0;
    std::vector<std::uint64_t> consumes;
  };

  explicit FlowLinks(const Trace& trace) {
    const std::vector<trace::BoundFlow> bound = trace::BindFlows(trace);
    for (std::size_t i = 0; i < bound.size(); ++i) {
      const trace::FlowBinding& from = bound[i].from;
      const trace::FlowBinding& to = bound[i].to;
      if (from.kind == trace::FlowBinding::Kind::kNone ||
          to.kind == trace::FlowBinding::Kind::kNone)
        continue;
      Links& producer = links_[KeyOf(trace.flows[i].from.track, from)];
      if (producer.produces == 0) producer.produces = i + 1;
      links_[KeyOf(trace.flows[i].to.track, to)].consumes.push_back(producer.produces);
    }
  }

  [[nodiscard]] const Links* Find(const Timeline::Line& line, const Timeline::Event& event) const {
    if (links_.empty() || line.row == nullptr) return nullptr;
    const auto found = links_.find(KeyOf(line.row->track, event.self));
    return found == links_.end() ? nullptr : &found->second;
  }

 private:
  using Key = std::tuple<std::uint32_t, trace::FlowBinding::Kind, std::size_t>;
  static Key KeyOf(std::uint32_t track, trace::FlowBinding event) {
    return {track, event.kind, event.index};
  }

  std::map<Key, Links> links_;
};

void WriteStat(auto& out, std::uint32_t field, std::uint32_t id, const auto& write_value) {
  out.Message(field, [&](auto& stat) {
    stat.Varint(proto::xspace::Stat::kMetadataId, id);
    write_value(stat);
  });
}

std::vector<trace::ProcessField> FieldsOf(const Trace& trace, const Trace::Process& process,
                                          const Origin& origin, bool with_name) {
  std::vector<trace::ProcessField> fields = trace::IdentityFields(trace, process);
  if (process.host == 0 && !trace.host.empty() && trace.host != origin.host)
    fields.push_back({trace::kHostKey, trace.host});
  if (with_name) {
    fields.push_back({trace::kProcessNameKey, trace.strings[process.name]});
    fields.push_back({trace::kPidKey, process.pid});
    if (const auto device = trace::DeviceField(process)) fields.push_back(*device);
  }
  return fields;
}

void WriteFields(auto& out, std::uint32_t number, MetadataTable& names,
                 const std::vector<trace::ProcessField>& fields) {
  for (const trace::ProcessField& field : fields) {
    WriteStat(out, number, names.IdOf(field.key), [&](auto& stat) {
      if (const auto* const integer = std::get_if<std::int64_t>(&field.value)) {
        stat.Varint(proto::xspace::Stat::kInt64, *integer);
      } else {
        stat.Bytes(proto::xspace::Stat::kString, base::ToValidUtf8(field.ValueAsText()));
      }
    });
  }
}

// Writes planes one after another. XProf analyses one host plane and a plane for each device, and
// only draws custom ones.
class PlaneWriter {
 public:
  PlaneWriter(const Trace& trace, const Timeline& timeline, const Origin& origin)
      : trace_(&trace), timeline_(&timeline), origin_(&origin), flows_(trace) {}

  void Write(auto& out, const XSpacePlane& plane) {
    Names& names = names_by_plane_[&plane];
    names_ = &names;
    const auto write_names = [&] {
      names.events.Write(out, proto::xspace::Plane::kEventMetadata);
      names.stats.Write(out, proto::xspace::Plane::kStatMetadata);
    };
    out.Varint(proto::xspace::Plane::kId, plane.id);
    out.Bytes(proto::xspace::Plane::kName, base::ToValidUtf8(plane.name));
    if (grouped_) names.stats.IdOf(kGroupKey);
    // Sizing finds the names. Writing puts them first, so that a file cut short still has them.
    if (out.kWrites) write_names();
    if (plane.process != nullptr && !plane.is_derived) {
      const bool host = plane.process->device == Trace::Device::kHost;
      if (host)
        WriteValue(out, proto::xspace::Plane::kStats, names.stats.IdOf("process_id"),
                   plane.process->pid);
      for (const Trace::Arg& arg : trace_->ArgsOf(plane.process->properties)) {
        WriteValue(out, proto::xspace::Plane::kStats, KeyId(arg.key), arg.value);
      }
    }
    if (plane.process != nullptr && !plane.is_shared) {
      // A plane's own name says nothing of a merge, but a derived one is named after its process.
      const bool with_name = plane.process->origin != 0 && !plane.is_derived;
      Trace::Process process = *plane.process;
      if (plane.is_derived) {  // it is read back as a second process, which did not end as well
        process.ending = Trace::Ending::kUnknown;
        process.trigger = 0;
      }
      WriteFields(out, proto::xspace::Plane::kStats, names.stats,
                  FieldsOf(*trace_, process, *origin_, with_name));
    }
    for (const XSpacePlane::Line& line : plane.lines) {
      out.Section(proto::xspace::Plane::kLines, [&](auto& fields) { WriteLine(fields, line); });
    }
    if (!out.kWrites) write_names();
  }

 private:
  struct Names {
    MetadataTable events;
    MetadataTable stats;
  };

  // Every line starts at time 0: a Unix time would overflow XProf's picoseconds.
  void WriteLine(auto& out, const XSpacePlane::Line& placed) {
    const Timeline::Line& line = *placed.events;
    out.Varint(proto::xspace::Line::kId, placed.id);
    out.Bytes(proto::xspace::Line::kName, base::ToValidUtf8(placed.name));
    timeline_->ForEachEvent(line, [&](const Timeline::Event& event) {
      const std::uint32_t name = NameId(event);
      const FlowLinks::Links* const links = flows_.Find(line, event);
      const bool has_stats = !event.kind.empty() || event.args.count != 0 || event.category != 0 ||
                             event.role == Trace::Role::kStep || links != nullptr;
      out.Message(proto::xspace::Line::kEvents, [&](auto& fields) {
        fields.Varint(proto::xspace::Event::kMetadataId, name);
        fields.Varint(proto::xspace::Event::kOffsetPs, event.start_ps);
        fields.Varint(proto::xspace::Event::kDurationPs, event.duration_ps);
        if (has_stats) WriteStats(fields, event, links);
      });
    });
  }

  void WriteStats(auto& out, const Timeline::Event& event, const FlowLinks::Links* links) {
    const auto add = [&](std::string_view name, const Trace::Value& value) {
      WriteValue(out, proto::xspace::Event::kStats, names_->stats.IdOf(base::ToValidUtf8(name)),
                 value);
    };
    for (const Trace::Arg& arg : trace_->ArgsOf(event.args)) {
      WriteValue(out, proto::xspace::Event::kStats, KeyId(arg.key), arg.value);
    }
    timeline_->ForEachImpliedArg(event, add);
    if (!event.kind.empty()) {
      // XProf draws no curve for a sample that has a second value to show, and it shows no bytes.
      const auto field = event.kind == trace::kCounterKind ? proto::xspace::Stat::kBytes
                                                           : proto::xspace::Stat::kString;
      WriteStat(out, proto::xspace::Event::kStats, names_->stats.IdOf(trace::kKindKey),
                [&](auto& stat) { stat.Bytes(field, event.kind); });
    } else if (event.role == Trace::Role::kStep) {
      add("_r", std::int64_t{1});  // not for an unfinished step, which would skew the step time
    }
    if (links == nullptr) return;
    constexpr std::int64_t kGenericContext = 0;
    if (links->produces != 0) {
      add("_pt", kGenericContext);
      add("_p", links->produces);
    }
    if (!links->consumes.empty()) add("_ct", kGenericContext);
    for (const std::uint64_t producer : links->consumes) add("_c", producer);
  }

  void WriteValue(auto& out, std::uint32_t field, std::uint32_t id, const Trace::Value& value) {
    WriteStat(out, field, id, [&](auto& stat) {
      std::visit(
          base::Overloaded{
              [&](std::int64_t number) { stat.Varint(proto::xspace::Stat::kInt64, number); },
              [&](std::uint64_t number) { stat.Varint(proto::xspace::Stat::kUint64, number); },
              [&](double number) {
                // XProf would put a bare nan or inf in its JSON, and show nothing at all.
                if (std::isfinite(number)) return stat.Double(proto::xspace::Stat::kDouble, number);
                stat.Bytes(proto::xspace::Stat::kString, base::ToDecimal(number));
              },
              [&](bool truth) { stat.Varint(proto::xspace::Stat::kInt64, truth); },
              [&](Trace::Text text) { stat.Bytes(proto::xspace::Stat::kString, texts_[text.id]); },
          },
          value);
    });
  }

  std::uint32_t NameId(const Timeline::Event& event) {
    if (event.allocation != nullptr || event.counter != nullptr)
      return names_->events.IdOf(timeline_->ImpliedName(event).value_or(""));
    return names_->events.IdOf(event.name,
                               [&] { return base::ToValidUtf8(trace_->strings[event.name]); });
  }

  std::uint32_t KeyId(StringId key) {
    return names_->stats.IdOf(key, [&] {
      const std::string name = base::ToValidUtf8(trace_->strings[key]);
      const bool reserved =
          std::ranges::count(trace::kReservedStats, name) != 0 && (name != kGroupKey || !grouped_);
      return reserved ? name + "_" : name;
    });
  }

  const Trace* trace_;
  const Timeline* timeline_;
  const Origin* origin_;
  bool grouped_ = WasGroupedByXProf(*trace_);
  FlowLinks flows_;
  std::map<const XSpacePlane*, Names> names_by_plane_;
  Names* names_ = nullptr;
  EncodedStrings texts_{trace_->strings, base::ToValidUtf8};
};

// A line has no stats, so it cannot say itself whose it is. See trace::kProcessStat.
void WriteOwnersOfLines(auto& out, const Trace& trace, const Origin& origin,
                        const XSpacePlane& shared, MetadataTable& stats) {
  std::uint32_t id = 0;
  const auto add = [&](std::string_view name, const std::vector<trace::ProcessField>& fields) {
    ++id;
    out.Message(proto::xspace::Plane::kEventMetadata, [&](auto& entry) {
      entry.Varint(proto::MapEntry::kKey, id);
      entry.Message(proto::MapEntry::kValue, [&](auto& metadata) {
        metadata.Varint(proto::xspace::Metadata::kId, id);
        metadata.Bytes(proto::xspace::Metadata::kName, base::ToValidUtf8(name));
        WriteFields(metadata, proto::xspace::Metadata::kStats, stats, fields);
      });
    });
  };
  std::set<std::uint32_t> described;
  for (const XSpacePlane::Line& line : shared.lines) {
    const trace::ProcessField owner{trace::kProcessStat, std::int64_t{line.events->process}};
    if (described.insert(line.events->process).second) {
      const Trace::Process& process = trace.processes[line.events->process];
      std::vector<trace::ProcessField> fields = FieldsOf(trace, process, origin, true);
      fields.push_back(owner);
      add(trace.NameOf(process), fields);
    }
    add(line.events->name, {owner, {trace::kLineStat, line.id}});
  }
}

void WriteEnvironmentPlane(auto& plane, const Trace& trace, const Origin& origin,
                           const XSpacePlane& host_plane) {
  MetadataTable stats;
  const auto add_number = [&](const std::string& name, auto number) {
    WriteStat(plane, proto::xspace::Plane::kStats, stats.IdOf(name),
              [&](auto& stat) { stat.Varint(proto::xspace::Stat::kUint64, number); });
  };
  plane.Varint(proto::xspace::Plane::kId, 1);
  plane.Bytes(proto::xspace::Plane::kName, trace::kEnvironmentPlane);
  if (origin.rank) add_number(std::string(trace::kRankStat), *origin.rank);
  add_number("profile_start_time", trace.start_unix_ns);
  add_number("profile_stop_time", trace.start_unix_ns + trace.duration_ns);
  for (const trace::LossField& field : trace::kLossFields) {
    add_number(std::string(trace::kLossStatPrefix).append(field.name),
               origin.first ? trace.loss.*field.count : 0);
  }
  for (const auto& entry : trace.metadata) {
    WriteStat(plane, proto::xspace::Plane::kStats,
              stats.IdOf(std::string(trace::kMetadataStatPrefix) + base::ToValidUtf8(entry.first)),
              [&](auto& stat) {
                stat.Bytes(proto::xspace::Stat::kString, base::ToValidUtf8(entry.second));
              });
  }
  if (host_plane.is_shared) WriteOwnersOfLines(plane, trace, origin, host_plane, stats);
  stats.Write(plane, proto::xspace::Plane::kStatMetadata);
}

}  // namespace

void WriteXSpaceOf(const Trace& trace, const Origin& origin, base::Sink& sink) {
  const Timeline timeline(trace);
  const std::vector<XSpacePlane> planes = ArrangePlanes(trace, timeline, origin);
  PlaneWriter writer(trace, timeline, origin);
  WriteMessage(sink, "XSpace", [&](auto& space) {
    for (const XSpacePlane& plane : planes) {
      space.Section(proto::xspace::Space::kPlanes, [&](auto& out) { writer.Write(out, plane); });
    }
    space.Section(proto::xspace::Space::kPlanes,
                  [&](auto& out) { WriteEnvironmentPlane(out, trace, origin, planes[0]); });
    for (const std::string& warning : trace.Warnings()) {
      if (origin.first) space.Bytes(proto::xspace::Space::kWarnings, base::ToValidUtf8(warning));
    }
    space.Bytes(proto::xspace::Space::kHostnames, origin.host);
  });
}

void WriteXSpace(const Trace& trace, base::Sink& sink) {
  WriteXSpaceOf(trace, WholeTrace(trace), sink);
}

}  // namespace stepscope::internal::exporters
