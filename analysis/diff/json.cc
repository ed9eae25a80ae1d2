#include "analysis/json.h"

#include "analysis/diff/wording.h"
#include "analysis/figures.h"
#include "analysis/top.h"

namespace stepscope {
namespace internal::analysis {
namespace {

Json ChangeJson(const TimeChange& time) {
  return {{"ratio", time.ratio},
          {"low", time.low},
          {"high", time.high},
          {"base_us", base::Micros(time.base_ns)},
          {"new_us", base::Micros(time.new_ns)},
          {"tested", time.tested},
          {"significant", time.significant()}};
}

Json SpanJson(const SpanDiff& span) {
  Json json = {{"name", span.name}};
  json.update(ChangeJson(span.time()));
  json.update({{"measure", span.by_self() ? "self" : "total"},
               {"within", span.within},
               {"op", span.op},
               {"total", ChangeJson(span.total)},
               {"self", ChangeJson(span.self)}});
  return json;
}

Json OneSidedJson(const OneSidedSpan& span) {
  return {{"name", span.name}, {"within", span.within}, {"total_us", base::Micros(span.total_ns)}};
}

Json RunJson(const RunTimes& run) {
  return {{"label", run.label},
          {"steps", run.steps_ns.size()},
          {"median_us", base::Micros(run.median_ns)},
          {"set_aside", run.set_aside}};
}

Json StepsJson(const Diff& diff, const StepDiff& steps) {
  Json json = {{"name", steps.name}, {"verdict", NameOf(steps.verdict)}};
  json.update(ChangeJson(steps.time));
  json.update({{"measure", steps.by_mean ? "mean" : "median"},
               {"more_runs", steps.more_runs},
               {"summary", Sentences(diff, steps)},
               {"base_runs", JsonList(steps.base_runs, RunJson)},
               {"new_runs", JsonList(steps.new_runs, RunJson)}});
  return json;
}

}  // namespace

Json JsonOf(const Diff& diff, const ReportView& view) {
  const auto steps_json = [&](const StepDiff& steps) { return StepsJson(diff, steps); };
  return {{"verdict", NameOf(diff.verdict())},
          {"more_runs", diff.steps[0].more_runs},
          {"threshold", diff.threshold},
          {"step_source", NameOf(diff.source)},
          {"steps", JsonList(Top(diff.steps, view.top), steps_json)},
          {"changes", JsonList(Top(diff.changes, view.top), SpanJson)},
          {"appeared", JsonList(Top(diff.appeared, view.top), OneSidedJson)},
          {"vanished", JsonList(Top(diff.vanished, view.top), OneSidedJson)},
          {"spans", JsonList(Top(diff.spans, view.top), SpanJson)},
          {"warnings", diff.warnings}};
}

}  // namespace internal::analysis

std::string ToJson(const Diff& diff, const ReportView& view) {
  return internal::analysis::Printed(internal::analysis::JsonOf(diff, view));
}

}  // namespace stepscope
