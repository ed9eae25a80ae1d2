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

using Slow = SeriesStudy::Slow;

// "step 7", "steps 7 and 9" or "steps 7, 9, 12 and 4 more".
std::string StepList(const std::vector<std::int64_t>& numbers) {
  constexpr std::size_t kShown = 4;
  if (numbers.size() == 1) return fmt::format("step {}", numbers[0]);
  const std::span all(numbers);
  return numbers.size() <= kShown
             ? fmt::format("steps {} and {}", fmt::join(all.first(all.size() - 1), ", "),
                           all.back())
             : fmt::format("steps {} and {} more", fmt::join(all.first(kShown - 1), ", "),
                           all.size() - kShown + 1);
}

void FindWarmUp(SeriesStudy& study, Explanation& explanation) {
  if (study.warm_up().empty()) return;
  std::vector<std::int64_t> numbers;
  std::int64_t excess_ns = 0;
  for (const Slow& slow : study.warm_up()) {
    numbers.push_back(slow.told.number);
    trace::AddSaturating(excess_ns, slow.told.excess_ns);
  }
  const Slow& worst = *std::ranges::max_element(
      study.warm_up(), {}, [](const Slow& slow) { return slow.told.excess_ns; });
  AddFinding(study, kWarmUpFinding,
             fmt::format("Warm-up: at the start, {} took {} more than typical, most of all in {}. "
                         "That is set apart from the slow steps; skip it when you time the job.",
                         StepList(numbers), base::Time(excess_ns), ListOf(worst.told.causes)),
             explanation);
}

// The distance that most neighbours keep, give or take `tolerance` of it.
std::optional<std::int64_t> Beat(const std::vector<std::int64_t>& places, double tolerance) {
  std::vector<std::int64_t> distances;
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (__builtin_sub_overflow(places[i], places[i - 1], &distances.emplace_back()))
      return std::nullopt;
  }
  const std::int64_t beat = Median(distances);
  const auto keeps_it = [&](std::int64_t distance) {
    return std::abs(Fraction(distance, beat) - 1) <= tolerance;
  };
  const bool regular = 4 * std::ranges::count_if(distances, keeps_it) >= 3 * std::ssize(distances);
  return distances.size() >= 2 && regular ? std::optional(beat) : std::nullopt;
}

struct Recurrence {
  std::vector<std::int64_t> numbers;
  std::vector<std::int64_t> starts_ns;
  std::int64_t excess_ns = 0;

  void Add(std::int64_t number, std::int64_t start_ns, std::int64_t its_excess_ns) {
    numbers.push_back(number);
    starts_ns.push_back(start_ns);
    trace::AddSaturating(excess_ns, its_excess_ns);
  }

  // "every 10 steps", "every 30.0 s", or empty.
  [[nodiscard]] std::string Period(std::int64_t step_ns) const {
    const std::optional<std::int64_t> steps = Beat(numbers, 0);
    if (steps) return *steps > 1 ? fmt::format("every {} steps", *steps) : "";
    const std::optional<std::int64_t> nanos = Beat(starts_ns, 0.05);
    return nanos && numbers.size() >= 4 && *nanos / 4 > step_ns ? "every " + base::Time(*nanos)
                                                                : "";
  }
};

void FindPeriods(SeriesStudy& study, Explanation& explanation) {
  std::map<std::string, Recurrence> by_cause;
  for (const Slow& slow : study.slow()) {
    if (slow.told.causes.empty()) continue;
    by_cause[PlaceOf(slow.told.causes[0])].Add(slow.told.number, slow.told.start_ns,
                                               slow.told.excess_ns);
  }
  for (const auto& [place, recurrence] : by_cause) {
    const std::string period = recurrence.Period(study.summary().typical_ns);
    if (period.empty()) continue;
    AddFinding(
        study, "periodic",
        fmt::format("A slow step comes {}, in {}: {} lost {} in all. Do that work less "
                    "often, or on another thread.",
                    period, place, StepList(recurrence.numbers), base::Time(recurrence.excess_ns)),
        explanation);
  }
}

// The median hides a slowdown that reaches most steps.
void FindDrift(SeriesStudy& study, Explanation& explanation) {
  constexpr std::size_t kFewestToCompare = 5;
  constexpr double kLeastFactor = 1.4;
  const std::span<const Window> all = study.series().workers[study.subject()].steps;
  const std::span<const Window> steps = all.subspan(std::min(study.warm_up().size(), all.size()));
  const std::size_t quarter = steps.size() / 4;
  if (quarter < kFewestToCompare) return;
  const std::vector<Window> early(steps.first(quarter).begin(), steps.first(quarter).end());
  const std::vector<Window> late(steps.last(quarter).begin(), steps.last(quarter).end());
  std::vector<std::int64_t> early_times = DurationsOf(early);
  std::vector<std::int64_t> late_times = DurationsOf(late);
  const std::int64_t early_ns = Median(early_times);
  const std::int64_t late_ns = Median(late_times);
  // Where steps merely vary, many early ones are as slow as many late ones.
  const double noise = std::hypot(LogSpread(early_times), LogSpread(late_times)) /
                       std::sqrt(static_cast<double>(quarter));
  if (Fraction(late_ns, early_ns) < std::max(kLeastFactor, std::exp(5 * noise)) ||
      trace::Percentile(late_times, 25) <= trace::Percentile(early_times, 75))
    return;

  const std::vector<Cause> causes =
      study.TypicalOf(study.subject(), early)
          .CausesOf(study.TypicalOf(study.subject(), late).tree(), late_ns - early_ns);
  AddFinding(study, "slowdown",
             fmt::format("Steps get slower as the run goes on: {} until step {}, and {} from step "
                         "{}. The growth is in {}. Look there for something that accumulates, or "
                         "for what changed in between.",
                         base::Time(early_ns), early.back().number, base::Time(late_ns),
                         late[0].number, ListOf(causes)),
             explanation);
}

void FindStallsBetweenSteps(SeriesStudy& study, Explanation& explanation) {
  const std::int64_t step_ns = study.summary().typical_ns;
  const std::vector<Window> gaps = study.Gaps(study.subject());
  const std::int64_t typical_ns = Median(DurationsOf(gaps));
  const std::int64_t limit_ns =
      std::max(SlowLimit(DurationsOf(gaps)), typical_ns + study.summary().slow_limit_ns - step_ns);
  Recurrence stalls;
  const Window* worst = nullptr;
  // The first gap belongs to the warm-up: there the profiler starts, and the first loss is printed.
  for (const Window& gap : std::span(gaps).subspan(std::min<std::size_t>(gaps.size(), 1))) {
    if (gap.duration_ns() <= limit_ns) continue;
    stalls.Add(gap.number, gap.start_ns, gap.duration_ns() - typical_ns);
    if (worst == nullptr || gap.duration_ns() > worst->duration_ns()) worst = &gap;
  }
  if (worst == nullptr) return;
  const std::vector<Cause> causes =
      study.TypicalGap(study.subject())
          .CausesOf(study.TreeOf(study.subject(), *worst), worst->duration_ns() - typical_ns);
  // Where steps do not follow each other closely, a pause is only time with nothing to do.
  if (causes.empty() || (causes[0].how == Cause::How::kUntraced && typical_ns > step_ns / 4))
    return;
  const std::string period = stalls.Period(step_ns);
  AddFinding(
      study, "between_steps",
      fmt::format("The job lost {} between steps, before {}{}. The longest pause, before "
                  "step {}, was in {}. Put a span around what runs there if it has none, and "
                  "do it less often or on another thread.",
                  base::Time(stalls.excess_ns), StepList(stalls.numbers),
                  period.empty() ? "" : " (" + period + ")", worst->number, ListOf(causes)),
      explanation);
}

void FindRecompilation(SeriesStudy& study, Explanation& explanation) {
  const StepSeries& summary = study.summary();
  Recurrence compiles;
  for (std::size_t step = std::max<std::size_t>(summary.warm_up_steps, 1);
       step < summary.steps.size(); ++step) {
    const std::int64_t ns = study.CompilationIn(step);
    if (ns > summary.typical_ns / 5)
      compiles.Add(summary.steps[step].number, summary.steps[step].start_ns, ns);
  }
  if (compiles.numbers.empty()) return;
  AddFinding(study, "recompilation",
             fmt::format("Recompilation: after the start, {} spent {} compiling. A new input shape "
                         "or a changing Python value makes a framework compile again: pad or "
                         "bucket the shapes, and pass such values as tensors.",
                         StepList(compiles.numbers), base::Time(compiles.excess_ns)),
             explanation);
}

}  // namespace

void FindPatterns(SeriesStudy& study, Explanation& explanation) {
  FindRecompilation(study, explanation);
  FindPeriods(study, explanation);
  FindDrift(study, explanation);
  FindStallsBetweenSteps(study, explanation);
  FindWarmUp(study, explanation);
}

}  // namespace stepscope::internal::analysis
