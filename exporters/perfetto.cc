#include "exporters/perfetto.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/overloaded.h"
#include "base/text.h"
#include "exporters/encoded_strings.h"
#include "exporters/tensorflow/timeline.h"
#include "exporters/thread_rows.h"
#include "exporters/wire_writer.h"
#include "proto/perfetto_fields.h"
#include "trace/conventions.h"
#include "trace/nesting.h"
#include "trace/process_fields.h"

namespace stepscope::internal::exporters {
namespace {

using proto::perfetto::Annotation;
using proto::perfetto::InternedData;
using proto::perfetto::Packet;
using proto::perfetto::TrackDescriptor;
using proto::perfetto::TrackEvent;

// The flows that leave from or arrive at each begin, end and instant.
class FlowMarks {
 public:
  struct Mark {
    std::uint32_t field;
    std::uint64_t id;
  };

  explicit FlowMarks(const Trace& trace) {
    const std::vector<trace::BoundFlow> bound = trace::BindFlows(trace);
    for (std::size_t i = 0; i < bound.size(); ++i) {
      const Trace::Flow& flow = trace.flows[i];
      const auto [from, to, drawable] = bound[i];
      if (!drawable) continue;
      // Perfetto must meet a flow's start first, so a span that was already waiting takes it at its
      // end.
      const bool waiting =
          to.kind == trace::FlowBinding::Kind::kSpan && to.start_ns <= from.start_ns;
      marks_[{flow.from.track, TypeOf(from), from.index}].push_back({TrackEvent::kFlowIds, i + 1});
      marks_[{flow.to.track, waiting ? TrackEvent::kEnd : TypeOf(to), to.index}].push_back(
          {TrackEvent::kTerminatingFlowIds, i + 1});
    }
  }

  [[nodiscard]] std::span<const Mark> At(std::uint32_t track, TrackEvent::Type type,
                                         std::size_t index) const {
    const auto found = marks_.find({track, type, index});
    return found == marks_.end() ? std::span<const Mark>() : found->second;
  }

 private:
  static TrackEvent::Type TypeOf(trace::FlowBinding event) {
    return event.kind == trace::FlowBinding::Kind::kSpan ? TrackEvent::kBegin
                                                         : TrackEvent::kInstant;
  }

  std::map<std::tuple<std::uint32_t, TrackEvent::Type, std::size_t>, std::vector<Mark>> marks_;
};

// Perfetto sorts a file's packets by time and keeps the order of ties, so tracks go one after
// another.
class PerfettoWriter {
 public:
  PerfettoWriter(const Trace& trace, base::Sink& sink)
      : trace_(&trace), rows_(trace), flows_(trace), out_(sink) {}

  void Write() {
    WritePacket(
        [](auto& packet) { packet.Varint(Packet::kSequenceFlags, Packet::kStateClearedFlag); });
    for (std::uint32_t process = 0; process < trace_->processes.size(); ++process)
      DescribeProcess(process);
    for (const ThreadRows::Row& row : rows_.rows()) WriteRow(row);
    WriteAsyncSpans();
    WriteCounters();
    WriteAllocations();
    WriteWarnings();
    out_.Flush();
  }

 private:
  using Marks = std::span<const FlowMarks::Mark>;

  static std::uint64_t ProcessUuid(std::uint32_t process) { return std::uint64_t{process} + 1; }
  static std::uint64_t RowUuid(const ThreadRows::Row& row) {
    return (std::uint64_t{1} << 32U) | row.id;
  }

  void WritePacket(const auto& body) {
    out_.Message(proto::perfetto::kPacket, [&](auto& packet) {
      packet.Varint(Packet::kSequenceId, 1);
      body(packet);
    });
  }

  void Describe(std::uint64_t uuid, const auto& body) {
    WritePacket([&](auto& packet) {
      packet.Message(Packet::kTrackDescriptor, [&](auto& track) {
        track.Varint(TrackDescriptor::kUuid, uuid);
        body(track);
      });
    });
  }

  void DescribeProcess(std::uint32_t process) {
    Describe(ProcessUuid(process), [&](auto& track) {
      track.Message(TrackDescriptor::kProcess, [&](auto& fields) {
        fields.Varint(proto::perfetto::ProcessDescriptor::kPid, rows_.ProcessId(process));
        fields.Bytes(proto::perfetto::ProcessDescriptor::kName,
                     base::ToValidUtf8(trace_->NameOf(trace_->processes[process])));
        for (const trace::ProcessField& field :
             trace::IdentityFields(*trace_, trace_->processes[process])) {
          fields.Bytes(proto::perfetto::ProcessDescriptor::kLabels,
                       base::ToValidUtf8(field.AsLabel()));
        }
      });
    });
  }

  // A track that is not a thread. A `parent` of 0 puts it outside every process.
  std::uint64_t AddTrack(std::uint64_t parent, std::string_view name, bool counter) {
    Describe(++last_uuid_, [&](auto& track) {
      if (parent != 0) track.Varint(TrackDescriptor::kParentUuid, parent);
      track.Bytes(TrackDescriptor::kName, base::ToValidUtf8(name));
      if (counter) track.Bytes(TrackDescriptor::kCounter, "");
    });
    return last_uuid_;
  }

  void WriteRow(const ThreadRows::Row& row) {
    const Trace::Track& track = trace_->tracks[row.track];
    const std::uint64_t uuid = RowUuid(row);
    Describe(uuid, [&](auto& descriptor) {
      descriptor.Message(TrackDescriptor::kThread, [&](auto& fields) {
        fields.Varint(proto::perfetto::ThreadDescriptor::kPid, rows_.ProcessId(track.process));
        fields.Varint(proto::perfetto::ThreadDescriptor::kTid, row.id);
        fields.Bytes(proto::perfetto::ThreadDescriptor::kName, base::ToValidUtf8(row.name));
      });
    });
    std::vector<std::size_t> open;
    const auto end_through = [&](std::int64_t time_ns) {
      for (; !open.empty() && track.spans[open.back()].end_ns() <= time_ns; open.pop_back()) {
        WriteEnd(uuid, track.spans[open.back()],
                 flows_.At(row.track, TrackEvent::kEnd, open.back()));
      }
    };
    rows_.ForEachSpan(row, [&](std::size_t index) {
      const Trace::Span& span = track.spans[index];
      end_through(span.start_ns);
      WriteNamed(uuid, TrackEvent::kBegin, span.start_ns, span,
                 flows_.At(row.track, TrackEvent::kBegin, index));
      open.push_back(index);
    });
    end_through(std::numeric_limits<std::int64_t>::max());
    for (std::size_t i = 0; row.overlap == 0 && i < track.instants.size(); ++i) {
      WriteNamed(uuid, TrackEvent::kInstant, track.instants[i].time_ns, track.instants[i],
                 flows_.At(row.track, TrackEvent::kInstant, i));
    }
  }

  void WriteAsyncSpans() {
    struct Rows {
      trace::RowPacker packer;
      std::vector<std::uint64_t> uuids;
    };
    std::map<std::pair<std::uint32_t, StringId>, Rows> by_name;
    for (const Trace::AsyncSpan& async : trace_->async_spans) {
      const std::uint32_t process = trace_->tracks[async.begin_track].process;
      const Trace::Span& span = async.span;
      Rows& rows = by_name[{process, span.name}];
      const std::uint32_t row = rows.packer.Place(span.start_ns, span.end_ns());
      if (row == rows.uuids.size())
        rows.uuids.push_back(AddTrack(ProcessUuid(process), trace_->strings[span.name], false));
      WriteNamed(rows.uuids[row], TrackEvent::kBegin, span.start_ns, span, {});
      WriteEnd(rows.uuids[row], span, {});
    }
  }

  void WriteCounters() {
    for (const Trace::Counter& counter : trace_->counters) {
      const std::uint64_t uuid =
          AddTrack(ProcessUuid(counter.process), FullName(*trace_, counter), true);
      for (const Trace::Counter::Sample& sample : counter.samples)
        WriteSample(uuid, sample.time_ns, sample.value);
    }
  }

  void WriteAllocations() {
    std::map<StringId, std::uint64_t> curves;
    for (const Trace::Allocation& event : trace_->allocations) {
      std::uint64_t& curve = curves[event.allocator];
      if (curve == 0) {
        curve = AddTrack(ProcessUuid(trace_->tracks[event.track].process),
                         std::string(trace_->strings[event.allocator]) + " bytes in use", true);
      }
      WriteSample(curve, event.time_ns, event.bytes_in_use);
      if (event.source != Trace::Allocation::Source::kAllocation) continue;
      WriteEvent(RowUuid(rows_.MainRow(event.track)), TrackEvent::kInstant, event.time_ns, {},
                 [&](auto& fields) {
                   fields.Bytes(TrackEvent::kName,
                                event.freed ? trace::kDeallocationEvent : trace::kAllocationEvent);
                   trace::ForEachAllocationArg(
                       event, [&](std::string_view key, const Trace::Value& value) {
                         WriteAnnotation(fields, value, [&](auto& annotation) {
                           annotation.Bytes(Annotation::kName, key);
                         });
                       });
                 });
    }
  }

  void WriteWarnings() {
    const std::vector<std::string> warnings = trace_->Warnings();
    if (warnings.empty()) return;
    const std::uint64_t uuid = AddTrack(0, "stepscope warnings", false);
    for (const std::string& warning : warnings) {
      WriteEvent(uuid, TrackEvent::kInstant, 0, {}, [&](auto& fields) {
        fields.Bytes(TrackEvent::kName, base::ToValidUtf8(warning));
      });
    }
  }

  // For a span or an instant.
  void WriteNamed(std::uint64_t uuid, TrackEvent::Type type, std::int64_t time_ns,
                  const auto& event, Marks marks) {
    const StringId category = trace_->categories[event.category];
    Intern(InternedData::kEventNames, event.name);
    if (category != 0) Intern(InternedData::kCategories, category);
    for (const Trace::Arg& arg : trace_->ArgsOf(event.args))
      Intern(InternedData::kAnnotationNames, arg.key);
    WriteEvent(uuid, type, time_ns, marks, [&](auto& fields) {
      fields.Varint(TrackEvent::kNameIid, event.name + 1);
      if (category != 0) fields.Varint(TrackEvent::kCategoryIids, category + 1);
      for (const Trace::Arg& arg : trace_->ArgsOf(event.args)) {
        WriteAnnotation(fields, arg.value, [&](auto& annotation) {
          annotation.Varint(Annotation::kNameIid, arg.key + 1);
        });
      }
    });
  }

  // An unfinished span gets an end too, or the next end on its track would be taken for it.
  void WriteEnd(std::uint64_t uuid, const Trace::Span& span, Marks marks) {
    WriteEvent(uuid, TrackEvent::kEnd, span.end_ns(), marks, [&](auto& fields) {
      if (!span.unfinished) return;
      fields.Message(TrackEvent::kAnnotations, [](auto& annotation) {
        annotation.Bytes(Annotation::kName, trace::kKindKey);
        annotation.Bytes(Annotation::kString, trace::kUnfinishedKind);
      });
    });
  }

  void WriteSample(std::uint64_t uuid, std::int64_t time_ns, const Trace::Value& value) {
    WriteEvent(uuid, TrackEvent::kCounter, time_ns, {}, [&](auto& fields) {
      std::visit(base::Overloaded{[&](auto number) {
                                    fields.Double(TrackEvent::kDoubleCounterValue,
                                                  static_cast<double>(number));
                                  },
                                  [&](std::int64_t whole_value) {
                                    fields.Varint(TrackEvent::kCounterValue, whole_value);
                                  },
                                  [](Trace::Text /*not a number*/) {}},
                 value);
    });
  }

  void WriteEvent(std::uint64_t uuid, TrackEvent::Type type, std::int64_t time_ns, Marks marks,
                  const auto& body) {
    WritePacket([&](auto& packet) {
      packet.Varint(Packet::kTimestamp, base_ns_ + time_ns);
      packet.Varint(Packet::kSequenceFlags, Packet::kNeedsStateFlag);
      packet.Message(Packet::kTrackEvent, [&](auto& fields) {
        fields.Varint(TrackEvent::kType, type);
        fields.Varint(TrackEvent::kTrackUuid, uuid);
        for (const FlowMarks::Mark& mark : marks) fields.Fixed64(mark.field, mark.id);
        body(fields);
      });
    });
  }

  void WriteAnnotation(auto& fields, const Trace::Value& value, const auto& write_name) {
    fields.Message(TrackEvent::kAnnotations, [&](auto& annotation) {
      write_name(annotation);
      std::visit(
          base::Overloaded{
              [&](std::int64_t number) { annotation.Varint(Annotation::kInt, number); },
              [&](std::uint64_t number) { annotation.Varint(Annotation::kUint, number); },
              [&](double number) { annotation.Double(Annotation::kDouble, number); },
              [&](bool truth) { annotation.Varint(Annotation::kBool, truth); },
              [&](Trace::Text text) { annotation.Bytes(Annotation::kString, texts_[text.id]); }},
          value);
    });
  }

  // A string's id in each of the three lists is one more than its id in the trace.
  void Intern(std::uint32_t list, StringId string) {
    const auto bit = static_cast<std::uint8_t>(1U << list);
    if ((interned_in_[string] & bit) != 0) return;
    interned_in_[string] |= bit;
    WritePacket([&](auto& packet) {
      packet.Message(Packet::kInternedData, [&](auto& data) {
        data.Message(list, [&](auto& entry) {
          entry.Varint(InternedData::kEntryIid, string + 1);
          entry.Bytes(InternedData::kEntryName, texts_[string]);
        });
      });
    });
  }

  const Trace* trace_;
  ThreadRows rows_;
  FlowMarks flows_;
  WireWriter out_;
  EncodedStrings texts_{trace_->strings, base::ToValidUtf8};
  std::vector<std::uint8_t> interned_in_ = std::vector<std::uint8_t>(trace_->strings.size());
  std::int64_t base_ns_ = std::max<std::int64_t>(trace_->start_unix_ns, 0);
  std::uint64_t last_uuid_ = std::uint64_t{2} << 32U;
};

}  // namespace

void WritePerfetto(const Trace& trace, base::Sink& sink) { PerfettoWriter(trace, sink).Write(); }

}  // namespace stepscope::internal::exporters
