// The worst step may be the one that never finished. This file reports a process that died, or a
// step that was already slow when the trace ended, and says what each thread was inside.
#include <algorithm>
#include <tuple>

#include "analysis/explain/findings.h"
#include "analysis/figures.h"
#include "analysis/report/sections.h"

namespace stepscope::internal::analysis {
namespace {

// Tells whether a process that matters ended in this way. In a merged trace, only one that took
// steps or was inside a span matters, because a pool ends its idle processes by killing them.
bool Ended(const Trace& trace, Trace::Ending how) {
  const auto is_unmerged = [&](const Trace::Process& process) {
    return process.ending == how && process.origin == 0;
  };
  const auto shows_work = [](const Trace::Span& span) {
    return span.unfinished || span.role == Trace::Role::kStep;
  };
  return std::ranges::any_of(trace.processes, is_unmerged) ||
         std::ranges::any_of(trace.tracks, [&](const Trace::Track& track) {
           return trace.processes[track.process].ending == how &&
                  std::ranges::any_of(track.spans, shows_work);
         });
}

// Returns the innermost open span on an unfinished step's thread, which may be the step itself.
const Trace::Span& Innermost(const Trace& trace, const Window& step) {
  const Trace::Span* innermost = step.span;
  for (const Trace::Span& span : trace.tracks[step.track].spans) {
    if (span.unfinished && span.start_ns >= innermost->start_ns) innermost = &span;
  }
  return *innermost;
}

}  // namespace

void FindEnding(const Trace& trace, const Steps& steps, Explanation& explanation) {
  explanation.died = Ended(trace, Trace::Ending::kDied);
  // The step to report is the longest unfinished one of the first series that has any.
  const Window* longest = nullptr;
  const Series* its_series = nullptr;
  for (const Series& series : steps.series) {
    for (const Window& step : series.unfinished) {
      if (longest == nullptr ||
          (its_series == &series && step.duration_ns() > longest->duration_ns()))
        std::tie(longest, its_series) = std::pair(&step, &series);
    }
  }
  std::string where;
  bool hangs = false;
  if (longest != nullptr) {
    const auto summary = std::ranges::find(explanation.series, its_series->name, &StepSeries::name);
    const Trace::Span& inner = Innermost(trace, *longest);
    where = fmt::format(" in {} {}, which had been open for {}", its_series->name, longest->number,
                        base::Time(longest->duration_ns()));
    if (summary != explanation.series.end()) {
      hangs = longest->duration_ns() > summary->slow_limit_ns;
      where += " (a typical one takes " + base::Time(summary->typical_ns) + ")";
    }
    if (&inner != longest->span)
      where += fmt::format(", the last {} of it in {}", base::Time(inner.duration_ns),
                           trace.strings[inner.name]);
  }

  std::vector<Finding>& findings = explanation.findings;
  if (explanation.died) {
    findings.insert(findings.begin(),
                    {.kind = "died",
                     .message = fmt::format("The process died {} into this trace{}. If it was "
                                            "killed, the system's log says whether for memory.",
                                            base::Time(trace.duration_ns), where)});
  } else if (hangs) {
    findings.insert(findings.begin(),
                    {.kind = "unfinished_step",
                     .message = "The trace ends" + where +
                                ". If the job hangs, look at what its threads were inside."});
  }
  if (explanation.died || hangs || Ended(trace, Trace::Ending::kRunning))
    explanation.open = OpenRows(trace, Selection(trace, {}));
}

}  // namespace stepscope::internal::analysis
