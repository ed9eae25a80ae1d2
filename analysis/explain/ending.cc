#include <algorithm>
#include <set>

#include "analysis/explain/findings.h"
#include "analysis/figures.h"
#include "analysis/report/sections.h"
#include "trace/conventions.h"

namespace stepscope::internal::analysis {
namespace {

// Of processes that were merged, only one that took steps or was inside a span matters: a pool ends
// its idle workers by killing them.
bool Ended(const Trace& trace, std::string_view how) {
  std::set<std::string> labels = {""};
  for (const Trace::Track& track : trace.tracks) {
    const auto matters = [](const Trace::Span& span) {
      return span.unfinished || span.role == Trace::Role::kStep;
    };
    const std::string process = trace.NameOf(trace.processes[track.process]);
    if (std::ranges::any_of(track.spans, matters))
      labels.insert(process.substr(0, process.find(": ")) + ": ");
  }
  return std::ranges::any_of(trace.metadata, [&](const auto& entry) {
    return entry.second == how && entry.first.ends_with(trace::kEndingKey) &&
           labels.contains(entry.first.substr(0, entry.first.size() - trace::kEndingKey.size()));
  });
}

// The innermost open span on a step's thread.
const Trace::Span& Innermost(const Trace& trace, const Window& step) {
  const Trace::Span* innermost = step.span;
  for (const Trace::Span& span : trace.tracks[step.track].spans) {
    if (span.unfinished && span.start_ns >= innermost->start_ns) innermost = &span;
  }
  return *innermost;
}

}  // namespace

void FindEnding(const Trace& trace, const Steps& steps, Explanation& explanation) {
  explanation.died = Ended(trace, "died");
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
  if (explanation.died || hangs || Ended(trace, "running"))
    explanation.open = OpenRows(trace, Selection(trace, {}));
}

}  // namespace stepscope::internal::analysis
