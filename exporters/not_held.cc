// What each format has no place for. docs/formats.md has the same as a table.
#include <algorithm>
#include <string>
#include <vector>

#include "exporters/pprof_writer.h"
#include "stepscope/export.h"
#include "trace/call_tree.h"
#include "trace/nesting.h"
#include "trace/parts.h"

namespace stepscope {
namespace {

class Sentences {
 public:
  void Add(bool applies, const std::string& sentence) {
    if (applies) list_.push_back(sentence);
  }
  void LeftOut(std::size_t count, const std::string& what) {
    Add(count != 0,
        "this format cannot hold " + what + "; " + std::to_string(count) + " were left out");
  }
  std::vector<std::string> Take() { return std::move(list_); }

 private:
  std::vector<std::string> list_;
};

void ForPprof(const Trace& trace, Sentences& out) {
  std::size_t derived = 0;
  std::size_t instants = 0;
  std::size_t unfinished = 0;
  for (const Trace::Track& track : trace.tracks) {
    derived += track.derived ? track.spans.size() : 0;
    instants += track.instants.size();
  }
  internal::trace::ForEachSpan(
      trace, [&](const Trace::Span& span) { unfinished += span.unfinished ? 1 : 0; });
  out.Add(
      true,
      "pprof holds the self time of each stack of spans, and no timeline, threads or arguments");
  out.Add(std::ranges::any_of(trace.processes,
                              [&](const Trace::Process& process) {
                                return process.rank || process.job != 0 ||
                                       process.ending != Trace::Ending::kUnknown;
                              }),
          "pprof sums all processes, so their jobs, ranks and endings are only in its comments");
  out.LeftOut(derived, "spans that only sum up others");
  out.LeftOut(unfinished, "unfinished spans");
  out.LeftOut(trace.async_spans.size(), "async spans");
  out.LeftOut(instants, "instants");
  out.LeftOut(trace.counters.size(), "counters");
  out.LeftOut(trace.flows.size(), "flows");
  out.LeftOut(trace.allocations.size(), "allocation events");
  out.Add(
      std::ranges::max(internal::trace::BuildCallTree(trace), {}, &internal::trace::CallNode::depth)
              .depth > internal::exporters::kMaxPprofDepth,
      "stacks deeper than " + std::to_string(internal::exporters::kMaxPprofDepth) +
          " spans were folded");
}

}  // namespace

std::vector<std::string> NotHeldBy(TraceFormat format, const Trace& trace) {
  trace.Validate();
  Sentences out;
  switch (format) {
    case TraceFormat::kPerfetto:
      out.Add(!trace.flows.empty(), "this format cannot hold the names of flows");
      [[fallthrough]];
    case TraceFormat::kChromeJson:
    case TraceFormat::kChromeJsonGzip:
      out.LeftOut(
          static_cast<std::size_t>(std::ranges::count(internal::trace::BindFlows(trace), false,
                                                      &internal::trace::BoundFlow::drawable)),
          "flows that arrive before they leave");
      break;
    case TraceFormat::kXSpace:
      out.Add(
          !trace.flows.empty(),
          "XSpace links the spans at a flow's ends, but cannot hold its name or its exact times");
      out.Add(
          std::ranges::count_if(trace.processes,
                                [](const Trace::Process& process) {
                                  return process.device == Trace::Device::kHost;
                                }) > 1,
          "an XSpace has one host plane, so only stepscope tells its processes apart; for XProf, "
          "a log directory has a file for each host or rank");
      break;
    case TraceFormat::kTraceProto:
      out.Add(true,
              "the Trace message holds arguments only as text, and neither the date nor "
              "which tracks are derived");
      out.LeftOut(trace.flows.size(), "flows");
      break;
    case TraceFormat::kPprof:
      ForPprof(trace, out);
      break;
  }
  return out.Take();
}

}  // namespace stepscope
