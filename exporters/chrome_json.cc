#include "exporters/chrome_json.h"

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/overloaded.h"
#include "base/text.h"
#include "exporters/encoded_strings.h"
#include "exporters/json_writer.h"
#include "exporters/thread_rows.h"
#include "trace/conventions.h"
#include "trace/nesting.h"
#include "trace/process_fields.h"

namespace stepscope::internal::exporters {
namespace {

using Row = ThreadRows::Row;

class ChromeJsonWriter {
 public:
  ChromeJsonWriter(const Trace& trace, base::Sink& sink)
      : trace_(&trace), rows_(trace), out_(sink) {}

  void Write() {
    WriteHeader();
    WriteNames();
    WriteWarnings();
    for (const Row& row : rows_.rows()) WriteRow(row);
    WriteAsyncSpans();
    WriteFlows();
    WriteCounters();
    WriteAllocations();
    out_.Raw("\n]}\n").Flush();
  }

 private:
  // Viewers parse times as doubles, in which a Unix time has no room for nanoseconds. So times
  // count from the trace's start, which is given under the key that PyTorch uses.
  void WriteHeader() {
    out_.Raw(R"({"displayTimeUnit":"ns","baseTimeNanoseconds":)").Integer(trace_->start_unix_ns);
    out_.Raw(R"(,"stepscope":{"host":)").String(trace_->host);
    out_.Raw(R"(,"duration_ns":)").Integer(trace_->duration_ns);
    out_.Raw(R"(,"dropped":)").Integer(trace_->loss.dropped()).Raw(R"(,"loss":{)");
    std::string_view comma;
    for (const trace::LossField& field : trace::kLossFields) {
      out_.Raw(std::exchange(comma, ",")).String(field.name).Raw(":");
      out_.Integer(trace_->loss.*field.count);
    }
    out_.Raw(R"(},"metadata":{)");
    comma = {};
    for (const auto& [key, value] : trace_->metadata) {
      out_.Raw(std::exchange(comma, ",")).String(key).Raw(":").String(value);
    }
    out_.Raw(R"(},"notes":[)");
    comma = {};
    for (const std::string& note : trace_->notes) out_.Raw(std::exchange(comma, ",")).String(note);
    out_.Raw(R"(]},"traceEvents":[)");
  }

  // Viewers pass over the arguments other than the name.
  void WriteNames() {
    for (std::uint32_t index = 0; index < trace_->processes.size(); ++index) {
      const Trace::Process& process = trace_->processes[index];
      Begin("M", R"("process_name")", rows_.ProcessId(index), 0);
      out_.Raw(R"(,"args":{"name":)").String(trace_->NameOf(process));
      for (const trace::ProcessField& field : trace::IdentityFields(*trace_, process))
        WriteField(field);
      if (const auto device = trace::DeviceField(process)) WriteField(*device);
      if (process.pid > 0 && process.pid != rows_.ProcessId(index))
        WriteField({trace::kPidKey, process.pid});
      WriteArgs(process.properties, ",");
      out_.Raw("}}");
    }
    for (const Row& row : rows_.rows()) {
      Begin("M", R"("thread_name")", row);
      out_.Raw(R"(,"args":{"name":)").String(row.name);
      out_.Raw(trace_->tracks[row.track].derived ? R"(,"stepscope_derived":true}})" : "}}");
    }
  }

  void WriteField(const trace::ProcessField& field) {
    out_.Raw(",").String(field.key).Raw(":");
    std::visit(base::Overloaded{[this](std::int64_t number) { out_.Integer(number); },
                                [this](std::string_view text) { out_.String(text); }},
               field.value);
  }

  // As global instants, so that whoever looks at the timeline sees them.
  void WriteWarnings() {
    for (const std::string& warning : trace_->Warnings()) {
      Begin("i", base::ToJsonString(warning), trace_->processes.empty() ? 0 : rows_.ProcessId(0),
            0);
      Time(0).Raw(R"(,"s":"g")");
      Category(0, trace::kWarningCategory).Raw("}");
    }
  }

  void WriteRow(const Row& row) {
    const Trace::Track& track = trace_->tracks[row.track];
    rows_.ForEachSpan(row, [&](std::size_t index) {
      const Trace::Span& span = track.spans[index];
      Begin(span.unfinished ? "B" : "X", quoted_[span.name], row);
      Time(span.start_ns);
      if (!span.unfinished) out_.Raw(R"(,"dur":)").Micros(span.duration_ns);
      Category(span.category, span.role == Trace::Role::kStep ? trace::kStepCategory : "");
      End(span.args, span.unfinished);
    });
    if (row.overlap != 0) return;
    for (const Trace::Instant& instant : track.instants) {
      Begin("i", quoted_[instant.name], row);
      Time(instant.time_ns).Raw(R"(,"s":"t")");
      Category(instant.category, "");
      End(instant.args);
    }
  }

  void WriteAsyncSpans() {
    for (std::size_t i = 0; i < trace_->async_spans.size(); ++i) {
      const Trace::AsyncSpan& async = trace_->async_spans[i];
      const auto begin = [&](std::string_view phase, std::uint32_t track, std::int64_t time_ns) {
        Begin(phase, quoted_[async.span.name], rows_.MainRow(track));
        Category(async.span.category, "async");
        Time(time_ns).Raw(R"(,"id2":{"local":")").Integer(i + 1).Raw("\"}");
      };
      begin("b", async.begin_track, async.span.start_ns);
      End(async.span.args, async.span.unfinished);
      if (async.span.unfinished) continue;
      begin("e", async.end_track, async.span.end_ns());
      End({});
    }
  }

  // Perfetto ties a flow to the event that began last on the row, even if that has ended, and
  // points it at whichever of its two events began later. So each end is written where its span
  // begins, and a flow into a span that was already waiting gets an instant to arrive at.
  void WriteFlows() {
    const std::vector<trace::BoundFlow> bound = trace::BindFlows(*trace_);
    for (std::size_t i = 0; i < bound.size(); ++i) {
      const Trace::Flow& flow = trace_->flows[i];
      if (!bound[i].drawable) continue;
      std::int64_t earliest_ns = 0;
      const auto write = [&](std::string_view phase, Trace::Flow::End end,
                             trace::FlowBinding event) {
        const Row* row = &rows_.MainRow(end.track);
        if (event.kind == trace::FlowBinding::Kind::kSpan) {
          row = &rows_.RowOfSpan(end.track, event.index);
          if (event.start_ns >= earliest_ns) {
            end.time_ns = event.start_ns;
          } else {
            Begin("i", quoted_[flow.name], *row);
            Time(end.time_ns).Raw(R"(,"s":"t")");
            Category(0, trace::kArrivalCategory).Raw("}");
          }
        }
        earliest_ns = end.time_ns;
        Begin(phase, quoted_[flow.name], *row);
        Time(end.time_ns).Raw(R"(,"cat":"flow","bp":"e","id":)").Integer(i + 1).Raw("}");
      };
      write("s", flow.from, bound[i].from);
      write("f", flow.to, bound[i].to);
    }
  }

  void WriteCounters() {
    for (const Trace::Counter& counter : trace_->counters) {
      for (const Trace::Counter::Sample& sample : counter.samples) {
        Begin("C", quoted_[counter.name], rows_.ProcessId(counter.process), 0);
        Time(sample.time_ns).Raw(R"(,"args":{)");
        out_.Raw(counter.series == 0 ? R"("value")" : quoted_[counter.series]).Raw(":");
        WriteValue(sample.value);
        out_.Raw("}}");
      }
    }
  }

  // Each is an instant with the details, and a point on its allocator's curve.
  void WriteAllocations() {
    for (const Trace::Allocation& event : trace_->allocations) {
      const Row& row = rows_.MainRow(event.track);
      if (event.source == Trace::Allocation::Source::kAllocation)
        WriteAllocationInstant(event, row);
      Begin("C", quoted_[event.allocator], row);
      Category(0, trace::kMemoryCategory);
      Time(event.time_ns).Raw(R"(,"args":{"bytes in use":)").Integer(event.bytes_in_use).Raw("}}");
    }
  }

  void WriteAllocationInstant(const Trace::Allocation& event, const Row& row) {
    Begin("i",
          base::ToJsonString(event.freed ? trace::kDeallocationEvent : trace::kAllocationEvent),
          row);
    Category(0, trace::kMemoryCategory);
    Time(event.time_ns).Raw(R"(,"s":"t","args":{)");
    std::string_view comma;
    trace::ForEachAllocationArg(event, [&](std::string_view key, const Trace::Value& value) {
      out_.Raw(std::exchange(comma, ",")).Raw("\"").Raw(key).Raw("\":");
      WriteValue(value);
    });
    out_.Raw("}}");
  }

  void Begin(std::string_view phase, std::string_view quoted_name, const Row& row) {
    Begin(phase, quoted_name, rows_.ProcessId(trace_->tracks[row.track].process), row.id);
  }

  void Begin(std::string_view phase, std::string_view quoted_name, std::uint32_t pid,
             std::uint32_t tid) {
    out_.Raw(std::exchange(event_separator_, ",\n")).Raw(R"({"ph":")").Raw(phase);
    // What repeats from line to line comes first, as one run for gzip to find.
    out_.Raw(R"(","pid":)").Integer(pid).Raw(R"(,"tid":)").Integer(tid);
    out_.Raw(R"(,"name":)").Raw(quoted_name);
  }

  JsonWriter& Time(std::int64_t time_ns) { return out_.Raw(R"(,"ts":)").Micros(time_ns); }

  JsonWriter& Category(Trace::CategoryId category, std::string_view or_else) {
    if (category != 0) return out_.Raw(R"(,"cat":)").Raw(quoted_[trace_->categories[category]]);
    return or_else.empty() ? out_ : out_.Raw(R"(,"cat":")").Raw(or_else).Raw("\"");
  }

  void End(Trace::ArgRange args, bool unfinished = false) {
    if (args.count != 0 || unfinished) {
      out_.Raw(R"(,"args":{)");
      if (unfinished) out_.String(trace::kKindKey).Raw(":").String(trace::kUnfinishedKind);
      WriteArgs(args, unfinished ? "," : "");
      out_.Raw("}");
    }
    out_.Raw("}");
  }

  void WriteArgs(Trace::ArgRange args, std::string_view comma) {
    for (const Trace::Arg& arg : trace_->ArgsOf(args)) {
      out_.Raw(std::exchange(comma, ",")).Raw(quoted_[arg.key]).Raw(":");
      WriteValue(arg.value);
    }
  }

  void WriteValue(const Trace::Value& value) {
    std::visit(base::Overloaded{
                   [this](std::int64_t integer) { out_.Integer(integer); },
                   [this](std::uint64_t integer) {
                     // Perfetto would show one past the signed range as negative.
                     const std::string_view quote =
                         std::in_range<std::int64_t>(integer) ? "" : "\"";
                     out_.Raw(quote).Integer(integer).Raw(quote);
                   },
                   [this](double number) { out_.Double(number); },
                   [this](bool truth) { out_.Raw(truth ? "true" : "false"); },
                   [this](Trace::Text text) {
                     out_.Raw(text.is_json ? trace_->strings[text.id] : quoted_[text.id]);
                   },
               },
               value);
  }

  const Trace* trace_;
  ThreadRows rows_;
  JsonWriter out_;
  EncodedStrings quoted_{trace_->strings, base::ToJsonString};
  std::string_view event_separator_ = "\n";
};

}  // namespace

void WriteChromeJson(const Trace& trace, base::Sink& sink) {
  ChromeJsonWriter(trace, sink).Write();
}

}  // namespace stepscope::internal::exporters
