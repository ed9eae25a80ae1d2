#include "analysis/json.h"

#include "analysis/explain/wording.h"
#include "analysis/figures.h"
#include "analysis/top.h"

namespace stepscope {
namespace internal::analysis {
namespace {

constexpr std::array kHowNames = {"longer", "more_often", "only_here", "other_arguments",
                                  "untraced"};

Json RankJson(const std::optional<std::int64_t>& rank) { return rank ? Json(*rank) : Json(); }

Json CauseJson(const Cause& cause) {
  return {{"name", cause.name},
          {"excess_us", base::Micros(cause.excess_ns)},
          {"how", kHowNames.at(static_cast<std::size_t>(cause.how))},
          {"description", cause.description},
          {"path", cause.path},
          {"thread", cause.thread},
          {"total_us", base::Micros(cause.total_ns)},
          {"typical_us", base::Micros(cause.typical_ns)},
          {"count", cause.count},
          {"typical_count", cause.typical_count}};
}

Json SlowStepJson(const SlowStep& step) {
  return {{"step", step.number},
          {"name", step.name},
          {"rank", RankJson(step.rank)},
          {"start_us", base::Micros(step.start_ns)},
          {"duration_us", base::Micros(step.duration_ns)},
          {"excess_us", base::Micros(step.excess_ns)},
          {"causes", JsonList(step.causes, CauseJson)},
          {"notes", step.notes}};
}

Json FindingJson(const Finding& finding) {
  return {{"kind", finding.kind}, {"message", finding.message}};
}

Json SeriesJson(const StepSeries& series) {
  Json breakdown;
  for (const BreakdownPart& part : kBreakdownParts)
    breakdown[std::string(part.key)] = base::Micros(series.breakdown.*part.nanos);
  return {{"name", series.name},
          {"steps", series.steps.size()},
          {"warm_up_steps", series.warm_up_steps},
          {"ranks", series.ranks},
          {"min_us", base::Micros(series.min_ns)},
          {"median_us", base::Micros(series.median_ns)},
          {"typical_us", base::Micros(series.typical_ns)},
          {"p90_us", base::Micros(series.p90_ns)},
          {"p99_us", base::Micros(series.p99_ns)},
          {"max_us", base::Micros(series.max_ns)},
          {"slow_limit_us", base::Micros(series.slow_limit_ns)},
          {"breakdown", std::move(breakdown)}};
}

}  // namespace

Json JsonOf(const Explanation& explanation, const ReportView& view) {
  const bool has_steps = explanation.source != StepSource::kNone && !explanation.series.empty();
  return {{"died", explanation.died},
          {"open", JsonList(explanation.open, OpenRowJson)},
          {"steps", has_steps ? explanation.series[0].steps.size() : 0},
          {"median_us", base::Micros(has_steps ? explanation.series[0].median_ns : 0)},
          {"step_source", NameOf(explanation.source)},
          {"healthy", explanation.healthy()},
          {"summary", Headline(explanation)},
          {"straggler_rank", RankJson(explanation.straggler_rank)},
          {"findings", JsonList(explanation.findings, FindingJson)},
          {"slow_step_count", explanation.slow_steps.size()},
          {"slow_steps", JsonList(Top(explanation.slow_steps, view.top), SlowStepJson)},
          {"series", JsonList(Top(explanation.series, view.top), SeriesJson)},
          {"warnings", explanation.warnings}};
}

}  // namespace internal::analysis

std::string ToJson(const Explanation& explanation, const ReportView& view) {
  return internal::analysis::Printed(internal::analysis::JsonOf(explanation, view));
}

}  // namespace stepscope
