#include "stepscope/explain.h"

#include <algorithm>
#include <cmath>

#include "analysis/explain/findings.h"
#include "base/invalid_argument.h"

namespace stepscope {
namespace internal::analysis {

void AddFinding(const SeriesStudy& study, std::string_view kind, const std::string& message,
                Explanation& explanation) {
  const bool is_main = explanation.series.size() <= 1;
  explanation.findings.push_back(
      {.kind = std::string(kind),
       .message =
           is_main ? message : fmt::format("In '{}' steps: {}", study.summary().name, message)});
}

}  // namespace internal::analysis
namespace {

double TotalNanos(const StepSeries& series) {
  double total_ns = 0;
  for (const StepTime& step : series.steps) total_ns += static_cast<double>(step.duration_ns);
  return total_ns;
}

void AddSeries(internal::analysis::SeriesStudy& study, Explanation& explanation) {
  explanation.series.push_back(study.summary());
  for (const internal::analysis::SeriesStudy::Slow& slow : study.slow())
    explanation.slow_steps.push_back(slow.told);
  // What bounds steps that take next to none of the time does not matter.
  const bool matters = 20 * TotalNanos(study.summary()) >= TotalNanos(explanation.series[0]);
  FindStraggler(study, explanation);
  if (matters) FindBottlenecks(study, explanation);
  if (explanation.series.size() == 1) FindMemoryGrowth(study, explanation);
  FindPatterns(study, explanation);
}

}  // namespace

bool Explanation::healthy() const {
  return source != StepSource::kNone && !series.empty() && slow_steps.empty() &&
         std::ranges::all_of(findings, [](const Finding& finding) {
           return finding.kind == internal::analysis::kWarmUpFinding ||
                  finding.kind == internal::analysis::kDominantOpFinding;
         });
}

Explanation Explain(const Trace& trace, const ExplainOptions& options) {
  trace.Validate();
  if (options.slow_factor != 0 &&
      (!std::isfinite(options.slow_factor) || options.slow_factor <= 1)) {
    throw internal::base::InvalidArgument(
        "a slow step must take a finite multiple of the median, more than 1x, not {}x",
        options.slow_factor);
  }
  internal::analysis::Steps steps = internal::analysis::FindSteps(trace, options.step_name);
  if (steps.series.empty()) steps = internal::analysis::WholeTrace(trace);
  internal::analysis::ContentsReader reader(trace, steps);
  std::vector<internal::analysis::WorkerTimes> times = MeasureWorkers(reader, steps);

  Explanation explanation;
  explanation.source = steps.source;
  explanation.warnings = trace.Warnings();
  for (const internal::analysis::Series& series : steps.series) {
    if (series.workers.empty()) continue;
    internal::analysis::SeriesStudy study(reader, steps, series, times, options.slow_factor);
    AddSeries(study, explanation);
  }
  std::ranges::stable_sort(explanation.slow_steps, std::greater(), &SlowStep::excess_ns);
  FindEnding(trace, steps, explanation);
  return explanation;
}

}  // namespace stepscope
