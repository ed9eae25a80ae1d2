// Traces in any format, with all that a user may then do to them, and the server's requests.
#include <algorithm>
#include <array>

#include <stepscope/export.h>
#include <stepscope/html.h>
#include <stepscope/import.h>
#include <stepscope/profiler.h>

#include "proto/service_fields.h"
#include "service/monitor_wire.h"
#include "service/profiler_service.h"
#include "tests/fuzz/target.h"

namespace stepscope::fuzz {
namespace {

// What trace.h promises, and every exporter and analysis relies on.
void RequireSound(const Trace& trace) {
  const auto require_event = [&](const auto& event, std::int64_t time_ns) {
    Require(time_ns >= 0, "no time is negative");
    Require(event.name < trace.strings.size() && event.category < trace.categories.size() &&
                std::size_t{event.args.first} + event.args.count <= trace.args.size(),
            "an event's name, category and arguments exist");
  };
  const auto require_span = [&](const Trace::Span& span) {
    require_event(span, span.start_ns);
    Require(span.duration_ns >= 0 && span.end_ns() >= span.start_ns, "a span does not run back");
  };
  const auto require_track = [&](std::uint32_t track) {
    Require(track < trace.tracks.size(), "a track that is referred to exists");
  };
  for (const Trace::Track& track : trace.tracks) {
    Require(track.process < trace.processes.size(), "a track's process exists");
    Require(std::ranges::is_sorted(track.spans, {}, &Trace::Span::start_ns), "spans are in order");
    std::ranges::for_each(track.spans, require_span);
    for (const Trace::Instant& instant : track.instants) require_event(instant, instant.time_ns);
  }
  for (const Trace::AsyncSpan& async : trace.async_spans) {
    require_span(async.span);
    require_track(std::max(async.begin_track, async.end_track));
  }
  for (const Trace::Flow& flow : trace.flows)
    require_track(std::max(flow.from.track, flow.to.track));
  for (const Trace::Allocation& allocation : trace.allocations) require_track(allocation.track);
  for (const Trace::Counter& counter : trace.counters)
    Require(counter.process < trace.processes.size(), "a counter's process exists");
}

void Report(const Trace& trace) {
  for (const GroupBy group_by : {GroupBy::kName, GroupBy::kOpType, GroupBy::kCategory,
                                 GroupBy::kThread, GroupBy::kDevice, GroupBy::kLayer}) {
    const bool is_first = group_by == GroupBy::kName;
    const auto report = MakeReport(trace, {.group_by = group_by, .tree = is_first});
    if (!is_first) continue;
    RequireFitForTerminal(ToText(report));
    RequireJson(ToJson(report));
    ToCsv(report);
  }
}

void ExplainAndShow(const Trace& trace) {
  const Explanation explanation = Explain(trace);
  RequireFitForTerminal(ToText(explanation));
  RequireJson(ToJson(explanation));
  ToHtml(trace, MakeReport(trace), explanation);
}

void CompareWithItsStart(const Trace& trace) {
  Trace start = trace;
  CutTime(start, 0, (trace.duration_ns / 2) + 1);
  RequireSound(start);
  const MeasuredRun whole(trace, "whole");
  const Diff diff = Compare({MeasuredRun(start, "start"), whole}, {whole});
  RequireFitForTerminal(ToText(diff));
  RequireJson(ToJson(diff));
  ToMarkdown(diff);
}

void MergeAndCut(const Trace& trace) {
  Trace undated = trace;
  undated.start_unix_ns = 1;
  Trace merged = Merge({{.trace = trace, .label = "a"}, {.trace = undated, .label = "b"}});
  RequireSound(merged);
  Explain(merged);
  CutSteps(merged, 1, 5);
  RequireSound(merged);
}

void ConvertAndReadBack(const Trace& trace, TraceFormat format) {
  const std::string bytes = Serialize(trace, format);
  if (format == TraceFormat::kChromeJson) RequireJson(bytes);
  const auto has_spans = [](const Trace::Track& track) { return !track.spans.empty(); };
  if (std::ranges::none_of(trace.tracks, has_spans)) return;
  try {
    RequireSound(ParseTrace(bytes).trace);
  } catch (const Error& error) {
    Require(false, std::string("what we write can be read: ") + error.what());
  }
}

}  // namespace

void ReadTrace(std::string_view input) {
  const auto read = [&](bool details) {
    Trace trace = ParseTrace(input, {.details = details, .max_unpacked_bytes = 1U << 20U}).trace;
    RequireSound(trace);
    return trace;
  };
  AttemptOneOf(input, {[&] { Report(read(false)); }, [&] { ExplainAndShow(read(true)); },
                       [&] { CompareWithItsStart(read(true)); }, [&] { MergeAndCut(read(true)); },
                       [&] { ConvertAndReadBack(read(true), TraceFormat::kChromeJson); },
                       [&] { ConvertAndReadBack(read(true), TraceFormat::kXSpace); },
                       [&] { ConvertAndReadBack(read(true), TraceFormat::kTraceProto); },
                       [&] {
                         const Trace trace = read(true);
                         Serialize(trace, TraceFormat::kPerfetto);
                         Serialize(trace, TraceFormat::kPprof);
                         NotHeldBy(TraceFormat::kPerfetto, trace);
                       }});
}

// JSON is read in pieces of 64 KiB. A form feed stands for the spaces that bring the end of the
// first piece to a little after it.
void ReadJsonInPieces(std::string_view input) {
  constexpr std::size_t kNearlyAPiece = (std::size_t{64} << 10U) - 100;
  const std::size_t mark = input.find('\f');
  if (mark >= kNearlyAPiece) return ReadTrace(input);
  ReadTrace(std::string(input).replace(mark, 1, kNearlyAPiece - mark, ' '));
}

// A part's number picks the method. One past those is a reply to a monitor's client.
void AnswerRequests(std::string_view input) {
  namespace service = internal::proto::tf_service;
  constexpr std::array kMethods = {service::kGetSnapshot,     service::kProfile,
                                   service::kMonitor,         service::kTerminate,
                                   service::kStartContinuous, service::kStopContinuous};
  constexpr std::size_t kBytes = 1U << 20U;
  internal::service::ProfilerService server(
      {.max_capture_bytes = kBytes, .continuous_bytes = kBytes, .gpu = {.enabled = false}});
  internal::service::Interrupt no_waiting;
  no_waiting.Raise(internal::service::Interrupt::Reason::kWrapUp);
  ForEachPart(input, [&](std::uint32_t number, std::string_view part) {
    Step("step", number).Arg("part", part);
    Attempt([&] {
      if (number > kMethods.size()) {
        RequireFitForTerminal(ToText(internal::service::ParseFigures(part), true));
      } else {
        server.Answer(kMethods.at(number - 1), part, no_waiting);
      }
    });
  });
}

}  // namespace stepscope::fuzz
