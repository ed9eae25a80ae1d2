#pragma once

#include <vector>

#include "analysis/diff/run_figures.h"
#include "stepscope/diff.h"

namespace stepscope::internal::analysis {

/// The chance that a true ratio lies past one end of its interval.
inline constexpr double kTail = 0.05;

/// One series in each run that counts.
struct Sides {
  std::vector<const SeriesFigures*> base;
  std::vector<const SeriesFigures*> changed;
};

struct SpanChanges {
  std::vector<SpanDiff> spans;
  std::vector<SpanDiff> changes;
  std::vector<OneSidedSpan> appeared;
  std::vector<OneSidedSpan> vanished;

  /// The most by which one span grew, and shrank, beyond what the rest of the step did. The noise
  /// of a run reaches all spans, so it cannot do that.
  double local_growth_ns = 0;
  double local_saving_ns = 0;
};

TimeChange ChangeOf(const Estimate& estimate, double tail);

/// Compares every name. `step` is the change in step time, by the mean or else by the median.
SpanChanges CompareSpans(const Sides& sides, const TimeChange& step, bool by_mean,
                         const DiffOptions& options);

}  // namespace stepscope::internal::analysis
