// A leak ends a job hours after it began, but shows in a short trace as memory that is a little
// higher after each step. What is in use when a step ends must rise through each third of the run.
// A cache that fills once, or a peak inside a step, does not do that.
#include <algorithm>

#include "analysis/explain/findings.h"
#include "analysis/figures.h"
#include "analysis/memory_curves.h"
#include "analysis/steps/statistics.h"

namespace stepscope::internal::analysis {
namespace {

// Returns the last value at or before a time, or the first value if there is none.
std::int64_t BytesAt(const MemoryCurve& curve, std::int64_t time_ns) {
  const auto after =
      std::ranges::upper_bound(curve.points, time_ns, {}, &MemoryCurve::Point::time_ns);
  return (after == curve.points.begin() ? after : after - 1)->bytes;
}

}  // namespace

void FindMemoryGrowth(const SeriesAnalysis& analyzed, Explanation& explanation) {
  // Growth matters from a twentieth of the early level. Under 64 KiB it is only bookkeeping, and 64
  // MiB matters however much the job holds.
  constexpr std::int64_t kLevelDivisor = 20;
  constexpr std::int64_t kLeastBytes = 64 << 10;
  constexpr std::int64_t kBytesThatAlwaysMatter = 64 << 20;
  // Each half of the run must hold a fifth of the growth, or else it was a single jump.
  constexpr std::int64_t kHalfDivisor = 5;
  // A third's level is the median of a few of its steps, which bounds the cost of each curve.
  constexpr std::size_t kFewestEachThird = 2;
  constexpr std::size_t kSamplesEachThird = 15;
  const std::span<const StepTime> steps =
      std::span(analyzed.summary().steps).subspan(analyzed.summary().warm_up_steps);
  const std::size_t third = steps.size() / 3;
  if (third < kFewestEachThird) return;
  const auto end_of = [&](std::size_t step) {
    return steps[step].start_ns + steps[step].duration_ns;
  };

  for (const MemoryCurve& curve : MemoryCurves(analyzed.trace())) {
    const auto level = [&](std::size_t first) {
      std::vector<std::int64_t> bytes;
      for (std::size_t i = 0; i < third; i += (third / kSamplesEachThird) + 1)
        bytes.push_back(BytesAt(curve, end_of(first + i)));
      return Median(std::move(bytes));
    };
    const std::size_t last = steps.size() - third;
    const std::int64_t early = level(0);
    const std::int64_t middle = level(last / 2);
    const std::int64_t growth = level(last) - early;
    if (growth < std::clamp(early / kLevelDivisor, kLeastBytes, kBytesThatAlwaysMatter) ||
        middle - early < growth / kHalfDivisor ||
        middle - early > growth / kHalfDivisor * (kHalfDivisor - 1))
      continue;
    AddFinding(analyzed, "memory_growth",
               fmt::format("Memory grows: {} holds {} more after each step, from {} after step {} "
                           "to {} after step {}, {} later. Look for tensors or results that are "
                           "kept from step to step.",
                           curve.name, base::FormatBytes(growth / static_cast<std::int64_t>(last)),
                           base::FormatBytes(BytesAt(curve, end_of(0))), steps[0].number,
                           base::FormatBytes(BytesAt(curve, end_of(steps.size() - 1))),
                           steps.back().number, base::Time(end_of(steps.size() - 1) - end_of(0))),
               explanation);
  }
}

}  // namespace stepscope::internal::analysis
