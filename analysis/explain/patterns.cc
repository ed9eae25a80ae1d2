// A list of slow steps hides what they have in common. This file looks along the whole run for a
// warm-up, a period, a gradual slowdown, stalls between the steps, and repeated compilation.
#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "analysis/explain/findings.h"
#include "analysis/explain/wording.h"
#include "analysis/figures.h"
#include "analysis/steps/statistics.h"
#include "trace/parts.h"
#include "trace/percentiles.h"

namespace stepscope::internal::analysis {
namespace {

using Outlier = SeriesAnalysis::Outlier;

// Returns "step 7", "steps 7 and 9" or "steps 7, 9, 12 and 4 more". There must be a number.
std::string StepList(const std::vector<std::int64_t>& numbers) {
  constexpr std::size_t kShown = 4;  // these are enough to show a period
  if (numbers.size() == 1) return fmt::format("step {}", numbers[0]);
  const std::span all(numbers);
  return numbers.size() <= kShown
             ? fmt::format("steps {} and {}", fmt::join(all.first(all.size() - 1), ", "),
                           all.back())
             : fmt::format("steps {} and {} more", fmt::join(all.first(kShown - 1), ", "),
                           all.size() - kShown + 1);
}

void FindWarmUp(SeriesAnalysis& analyzed, Explanation& explanation) {
  if (analyzed.warm_up().empty()) return;
  std::vector<std::int64_t> numbers;
  std::int64_t excess_ns = 0;
  for (const Outlier& slow : analyzed.warm_up()) {
    numbers.push_back(slow.result.number);
    trace::AddSaturating(excess_ns, slow.result.excess_ns);
  }
  const Outlier& worst = *std::ranges::max_element(
      analyzed.warm_up(), {}, [](const Outlier& slow) { return slow.result.excess_ns; });
  AddFinding(analyzed, kWarmUpFinding,
             fmt::format("Warm-up: at the start, {} took {} more than typical, most of all in {}. "
                         "That is set apart from the slow steps; skip it when you time the job.",
                         StepList(numbers), base::Time(excess_ns), ListOf(worst.result.causes)),
             explanation);
}

// Returns the median interval between neighbouring `places`, if most intervals are within the
// fraction `tolerance` of it.
std::optional<std::int64_t> CommonInterval(const std::vector<std::int64_t>& places,
                                           double tolerance) {
  // A missed or an extra stall spoils an interval or two, so a quarter of them may be off.
  constexpr std::ptrdiff_t kLeastPercent = 75;
  constexpr std::size_t kFewestIntervals = 2;
  std::vector<std::int64_t> distances;
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (__builtin_sub_overflow(places[i], places[i - 1], &distances.emplace_back()))
      return std::nullopt;
  }
  const std::int64_t interval = Median(distances);
  const auto keeps_it = [&](std::int64_t distance) {
    return std::abs(Fraction(distance, interval) - 1) <= tolerance;
  };
  const bool regular =
      100 * std::ranges::count_if(distances, keeps_it) >= kLeastPercent * std::ssize(distances);
  return distances.size() >= kFewestIntervals && regular ? std::optional(interval) : std::nullopt;
}

// The steps in which one thing happened, in order, and the time that it cost in all.
struct Recurrence {
  std::vector<std::int64_t> numbers;
  std::vector<std::int64_t> starts_ns;
  std::int64_t excess_ns = 0;

  void Add(std::int64_t number, std::int64_t start_ns, std::int64_t its_excess_ns) {
    numbers.push_back(number);
    starts_ns.push_back(start_ns);
    trace::AddSaturating(excess_ns, its_excess_ns);
  }

  // Returns "every 10 steps" or "every 30.0 s", or nothing if there is no period. A run of adjacent
  // steps is one long stall, and no period.
  [[nodiscard]] std::string Period(std::int64_t step_ns) const {
    // Work on a timer waits for a step to notice it, so its intervals vary a little. With that
    // tolerance chance does more, so there must be more stalls, and several steps between two.
    constexpr double kTimerTolerance = 0.05;
    constexpr std::size_t kFewestTimed = 4;
    constexpr std::int64_t kLeastStepsApart = 4;
    const std::optional<std::int64_t> steps = CommonInterval(numbers, 0);
    if (steps) return *steps > 1 ? fmt::format("every {} steps", *steps) : "";
    const std::optional<std::int64_t> nanos = CommonInterval(starts_ns, kTimerTolerance);
    return nanos && numbers.size() >= kFewestTimed && *nanos / kLeastStepsApart > step_ns
               ? "every " + base::Time(*nanos)
               : "";
  }
};

void FindPeriods(SeriesAnalysis& analyzed, Explanation& explanation) {
  std::map<std::string, Recurrence> by_cause;
  for (const Outlier& slow : analyzed.slow()) {
    if (slow.result.causes.empty()) continue;
    by_cause[PlaceOf(slow.result.causes[0])].Add(slow.result.number, slow.result.start_ns,
                                                 slow.result.excess_ns);
  }
  for (const auto& [place, recurrence] : by_cause) {
    const std::string period = recurrence.Period(analyzed.summary().typical_ns);
    if (period.empty()) continue;
    AddFinding(
        analyzed, "periodic",
        fmt::format("A slow step comes {}, in {}: {} lost {} in all. Do that work less "
                    "often, or on another thread.",
                    period, place, StepList(recurrence.numbers), base::Time(recurrence.excess_ns)),
        explanation);
  }
}

// A slowdown that reaches most steps raises the median, so no step counts as slow. This compares
// the first quarter of the run with the last instead.
void FindDrift(SeriesAnalysis& analyzed, Explanation& explanation) {
  // Each quarter needs enough steps for a median that one or two odd ones do not move.
  constexpr std::size_t kFewestToCompare = 5;
  // The growth must be as large as that of a slow step, and far beyond the medians' own error.
  constexpr double kLeastFactor = 1.4;
  constexpr double kStandardErrors = 5;
  // Where steps merely vary, the quartiles of the early and the late ones overlap.
  constexpr unsigned kLowerQuartile = 25;
  constexpr unsigned kUpperQuartile = 75;
  const std::span<const Window> all = analyzed.series().workers[analyzed.focus_peer()].steps;
  const std::span<const Window> steps =
      all.subspan(std::min(analyzed.warm_up().size(), all.size()));
  const std::size_t quarter = steps.size() / 4;
  if (quarter < kFewestToCompare) return;
  const std::vector<Window> early(steps.first(quarter).begin(), steps.first(quarter).end());
  const std::vector<Window> late(steps.last(quarter).begin(), steps.last(quarter).end());
  std::vector<std::int64_t> early_times = DurationsOf(early);
  std::vector<std::int64_t> late_times = DurationsOf(late);
  const std::int64_t early_ns = Median(early_times);
  const std::int64_t late_ns = Median(late_times);
  const double noise = std::hypot(LogSpread(early_times), LogSpread(late_times)) /
                       std::sqrt(static_cast<double>(quarter));
  if (Fraction(late_ns, early_ns) < std::max(kLeastFactor, std::exp(kStandardErrors * noise)) ||
      trace::Percentile(late_times, kLowerQuartile) <=
          trace::Percentile(early_times, kUpperQuartile))
    return;

  const std::vector<Cause> causes =
      analyzed.TypicalOf(analyzed.focus_peer(), early)
          .CausesOf(analyzed.TypicalOf(analyzed.focus_peer(), late).tree(), late_ns - early_ns);
  AddFinding(analyzed, "slowdown",
             fmt::format("Steps get slower as the run goes on: {} until step {}, and {} from step "
                         "{}. The growth is in {}. Look there for something that accumulates, or "
                         "for what changed in between.",
                         base::Time(early_ns), early.back().number, base::Time(late_ns),
                         late[0].number, ListOf(causes)),
             explanation);
}

// A gap is a stall if it is slow beside the other gaps, and by enough to have made a step slow.
void FindStallsBetweenSteps(SeriesAnalysis& analyzed, Explanation& explanation) {
  const std::int64_t step_ns = analyzed.summary().typical_ns;
  const std::vector<Window> gaps = analyzed.Gaps(analyzed.focus_peer());
  const std::int64_t typical_ns = Median(DurationsOf(gaps));
  const std::int64_t limit_ns = std::max(SlowLimit(DurationsOf(gaps)),
                                         typical_ns + analyzed.summary().slow_limit_ns - step_ns);
  Recurrence stalls;
  const Window* worst = nullptr;
  // The first gap belongs to the warm-up: there the profiler starts, and the first loss is printed.
  for (const Window& gap : std::span(gaps).subspan(std::min<std::size_t>(gaps.size(), 1))) {
    if (gap.duration_ns() <= limit_ns) continue;
    stalls.Add(gap.number, gap.start_ns, gap.duration_ns() - typical_ns);
    if (worst == nullptr || gap.duration_ns() > worst->duration_ns()) worst = &gap;
  }
  if (worst == nullptr) return;
  const std::vector<Cause> causes = analyzed.TypicalGap(analyzed.focus_peer())
                                        .CausesOf(analyzed.TreeOf(analyzed.focus_peer(), *worst),
                                                  worst->duration_ns() - typical_ns);
  // Where a typical gap is over a quarter of a step, the steps are no tight loop, and a pause in no
  // span is only time with nothing to do.
  constexpr std::int64_t kTightLoopDivisor = 4;
  if (causes.empty() ||
      (causes[0].how == Cause::How::kUntraced && typical_ns > step_ns / kTightLoopDivisor))
    return;
  const std::string period = stalls.Period(step_ns);
  AddFinding(
      analyzed, "between_steps",
      fmt::format("The job lost {} between steps, before {}{}. The longest pause, before "
                  "step {}, was in {}. Put a span around what runs there if it has none, and "
                  "do it less often or on another thread.",
                  base::Time(stalls.excess_ns), StepList(stalls.numbers),
                  period.empty() ? "" : " (" + period + ")", worst->number, ListOf(causes)),
      explanation);
}

// The first step and the warm-up are expected to compile, so only later steps count.
void FindRecompilation(SeriesAnalysis& analyzed, Explanation& explanation) {
  // Under a fifth of a step may be only a look-up in the compiler's cache.
  constexpr std::int64_t kStepDivisor = 5;
  const StepSeries& summary = analyzed.summary();
  Recurrence compiles;
  for (std::size_t step = std::max<std::size_t>(summary.warm_up_steps, 1);
       step < summary.steps.size(); ++step) {
    const std::int64_t ns = analyzed.CompilationIn(step);
    if (ns > summary.typical_ns / kStepDivisor)
      compiles.Add(summary.steps[step].number, summary.steps[step].start_ns, ns);
  }
  if (compiles.numbers.empty()) return;
  AddFinding(analyzed, "recompilation",
             fmt::format("Recompilation: after the start, {} spent {} compiling. A new input shape "
                         "or a changing Python value makes a framework compile again: pad or "
                         "bucket the shapes, and pass such values as tensors.",
                         StepList(compiles.numbers), base::Time(compiles.excess_ns)),
             explanation);
}

}  // namespace

void FindPatterns(SeriesAnalysis& analyzed, Explanation& explanation) {
  FindRecompilation(analyzed, explanation);
  FindPeriods(analyzed, explanation);
  FindDrift(analyzed, explanation);
  FindStallsBetweenSteps(analyzed, explanation);
  FindWarmUp(analyzed, explanation);
}

}  // namespace stepscope::internal::analysis
