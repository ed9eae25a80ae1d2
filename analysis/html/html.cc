// Chooses what each page holds. The limits keep the page of a very large trace to a few megabytes.
#include "stepscope/html.h"

#include <algorithm>
#include <numeric>

#include "analysis/diff/wording.h"
#include "analysis/explain/wording.h"
#include "analysis/figures.h"
#include "analysis/fit_name.h"
#include "analysis/html/page.h"
#include "analysis/memory_curves.h"
#include "analysis/steps/shared_names.h"
#include "analysis/top.h"
#include "trace/call_tree.h"
#include "trace/parts.h"

namespace stepscope {
namespace {

using internal::analysis::Json;
using internal::analysis::Page;
using internal::base::Micros;

constexpr std::size_t kMostRows = 1000;
constexpr std::size_t kMostSlowSteps = 300;
constexpr std::size_t kMostSteps = 40'000;
constexpr std::size_t kMostFrames = 10'000;
constexpr std::size_t kMostFrameNameBytes = 160;
constexpr std::size_t kMostCurves = 6;
constexpr std::size_t kMostPointsEachCurve = 1500;

// Of many, it keeps the slowest of each stretch, as the chart would draw.
Json StepTimes(const StepSeries& series, std::size_t most, Page& page) {
  Json numbers = Json::array();
  Json durations = Json::array();
  Json starts = Json::array();
  Json kinds = Json::array();
  for (const std::size_t i :
       internal::analysis::Peaks(series.steps, most, &StepTime::duration_ns)) {
    const StepTime& step = series.steps[i];
    const bool slow = step.duration_ns > series.slow_limit_ns;
    numbers.push_back(step.number);
    durations.push_back(Micros(step.duration_ns));
    starts.push_back(slow ? Json(Micros(step.start_ns)) : Json(0));  // which finds its explanation
    kinds.push_back(i < series.warm_up_steps ? "w" : (slow ? "s" : "u"));
  }
  page.NoteShown(numbers.size(), series.steps.size(),
                 "steps of " + series.name + ": the slowest of each stretch");
  return {
      {"numbers", numbers}, {"durations_us", durations}, {"starts_us", starts}, {"kinds", kinds}};
}

void AddExplanation(const Explanation& explanation, Page& page) {
  page["explain"] = internal::analysis::JsonOf(explanation, {.top = kMostSlowSteps});
  page.NoteShown(kMostSlowSteps, explanation.slow_steps.size(), "slow steps' causes: the worst");
  page.NoteShown(kMostSlowSteps, explanation.series.size(), "step names");
  page["source_note"] = internal::analysis::SourceNote(explanation);
  const std::span<const StepSeries> series =
      internal::analysis::Top(explanation.series, kMostSlowSteps);
  for (const StepSeries& each : series)
    page["step_times"].push_back(StepTimes(each, kMostSteps / series.size(), page));
  for (const internal::analysis::BreakdownPart& part : internal::analysis::kBreakdownParts)
    page["breakdown_parts"].push_back(
        {{"key", part.key}, {"label", part.label}, {"adds_up", part.adds_up}});
}

void AddReport(const Report& report, Page& page) {
  page["report"] = internal::analysis::JsonOf(report, {.top = kMostRows});
  Json& open = page["report"]["open"];
  while (open.size() > kMostRows) open.erase(open.size() - 1);
  page["report"].erase("tree");
  page.NoteShown(kMostRows, report.rows.size(), "rows of spans: the largest");
  page.NoteShown(kMostRows, report.layers.size(), "layers: the largest");
  page.NoteShown(kMostRows, report.devices.size(), "devices: the busiest");
  page.NoteShown(kMostRows, report.kernels.size(), "kernels: the largest");
  page.NoteShown(kMostRows, report.async_spans.size(), "async spans: the largest");
  page.NoteShown(kMostRows, report.memory.size(), "allocators: the largest");
  page.NoteShown(kMostRows, report.open.size(), "spans that were open at the end");
}

// All steps make one frame, even where each has its number in its name.
std::vector<StringId> FrameNames(const Trace& trace, StringTable& names) {
  const internal::analysis::Steps steps = internal::analysis::FindSteps(trace, {});
  const internal::analysis::SharedNames shared(trace, steps);
  std::vector<StringId> ids(trace.strings.size());
  for (StringId id = 0; id < ids.size(); ++id) ids[id] = names.Intern(shared[shared.IdOf(id)]);
  for (const internal::analysis::Series& series : steps.series) {
    for (const internal::analysis::WorkerSteps& worker : series.workers) {
      for (const internal::analysis::Window& step : worker.steps) {
        if (step.span != nullptr) ids[step.span->name] = names.Intern(series.name);
      }
    }
  }
  return ids;
}

void AddFlameGraph(const Trace& trace, Page& page) {
  StringTable all_names;
  std::vector<internal::trace::CallNode> nodes =
      internal::trace::BuildCallTree(trace, {}, FrameNames(trace, all_names));
  // An unfinished span has no total, yet must be as wide as what is inside it.
  std::vector<std::int64_t> inside_ns(nodes.size());
  for (std::size_t i = nodes.size(); i-- > 0;) {
    nodes[i].total_ns = std::max(nodes[i].total_ns, inside_ns[i]);
    if (i != 0) internal::trace::AddSaturating(inside_ns[nodes[i].parent], nodes[i].total_ns);
  }
  std::vector<std::size_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return nodes[i].total_ns; });
  std::erase_if(order, [&](std::size_t i) { return nodes[i].total_ns == 0; });
  page.NoteShown(kMostFrames, order.size(), "frames of the flame graph: the widest");

  StringTable names;
  std::vector<std::size_t> place(nodes.size());
  Json frames = Json::array();
  for (const std::size_t i : internal::analysis::Top(order, kMostFrames)) {
    const internal::trace::CallNode& node = nodes[i];
    const std::string_view name = i == 0 ? "all threads" : all_names[node.name];
    place[i] = frames.size();
    frames.push_back({place[node.parent],
                      names.Intern(internal::analysis::Shortened(name, kMostFrameNameBytes)),
                      Micros(node.total_ns), Micros(node.self_ns), node.count});
  }
  page["flame"] = {{"names", Json::array()}, {"nodes", std::move(frames)}};
  for (StringId id = 0; id < names.size(); ++id) page["flame"]["names"].push_back(names[id]);
}

void AddMemory(const Trace& trace, Page& page) {
  using Point = internal::analysis::MemoryCurve::Point;
  std::vector<Json> curves;
  for (const internal::analysis::MemoryCurve& curve : internal::analysis::MemoryCurves(trace)) {
    std::vector<std::size_t> kept =
        internal::analysis::Peaks(curve.points, kMostPointsEachCurve / 2, &Point::bytes);
    std::ranges::copy(internal::analysis::Peaks(curve.points, kMostPointsEachCurve / 2,
                                                [](Point p) { return -p.bytes; }),
                      std::back_inserter(kept));
    kept.push_back(curve.points.size() - 1);
    std::ranges::sort(kept);
    kept.erase(std::ranges::unique(kept).begin(), kept.end());
    Json& json = curves.emplace_back(
        Json{{"name", curve.name},
             {"peak_bytes", std::ranges::max(curve.points, {}, &Point::bytes).bytes}});
    for (const std::size_t i : kept)
      json["points"].push_back({Micros(curve.points[i].time_ns), curve.points[i].bytes});
  }
  std::ranges::stable_sort(curves, std::greater(), [](const Json& curve) {
    return curve["peak_bytes"].get<std::int64_t>();
  });
  page.NoteShown(kMostCurves, curves.size(), "memory curves: the highest");
  curves.resize(std::min(curves.size(), kMostCurves));
  page["memory"] = curves;
  page["duration_us"] = Micros(trace.duration_ns);
}

// Evenly spaced, so that the dots show the distribution.
Json SampledSteps(const std::vector<RunTimes>& runs) {
  constexpr std::size_t kMostDotsEachRun = 200;
  Json side = Json::array();
  for (const RunTimes& run : runs) {
    Json& dots = side.emplace_back(Json::array());
    const std::size_t count = std::min(run.steps_ns.size(), kMostDotsEachRun);
    for (std::size_t i = 0; i < count; ++i)
      dots.push_back(Micros(run.steps_ns[i * run.steps_ns.size() / count]));
  }
  return side;
}

}  // namespace

std::string ToHtml(const Trace& trace, const Report& report, const Explanation& explanation,
                   std::string_view title) {
  Page page(title);
  AddExplanation(explanation, page);
  AddReport(report, page);
  AddFlameGraph(trace, page);
  AddMemory(trace, page);
  return std::move(page).ToHtml();
}

std::string ToHtml(const Diff& diff, std::string_view title) {
  Page page(title);
  page["diff"] = internal::analysis::JsonOf(diff, {.top = kMostRows});
  page.NoteShown(kMostRows, diff.steps.size(), "step names");
  page.NoteShown(kMostRows, diff.changes.size(), "changes: those that explain most");
  page.NoteShown(kMostRows, diff.spans.size(), "span names: the largest");
  page.NoteShown(kMostRows, diff.appeared.size(), "spans that appeared: the largest");
  page.NoteShown(kMostRows, diff.vanished.size(), "spans that vanished: the largest");
  page["run_times"] = {{"base", SampledSteps(diff.steps[0].base_runs)},
                       {"new", SampledSteps(diff.steps[0].new_runs)}};
  for (const SpanDiff& span : internal::analysis::Top(diff.changes, kMostRows))
    page["remarks"].push_back(internal::analysis::Remarks(span));
  return std::move(page).ToHtml();
}

}  // namespace stepscope
