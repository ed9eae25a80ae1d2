// Step times have a long tail, and the stalls that we look for are in it. A mean or a standard
// deviation would grow with those stalls and hide them, so these statistics are built on medians.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace stepscope::internal::analysis {

/// Returns the middle value, the mean of the two middle ones, or 0 if there are none.
std::int64_t Median(std::vector<std::int64_t> values);

/// Estimates the standard deviation of the logarithms of `values` from their median absolute
/// deviation, so that outliers do not widen it. A result of 0.05 means that they vary by about 5%.
double LogSpread(std::span<const std::int64_t> values);

/// Returns the duration past which a step is slow. That is `factor` times the median or, if
/// `factor` is 0, a limit that the noise in `durations_ns` is unlikely to reach in so many steps.
/// The shortest step is never past it, so at least one step is not slow.
std::int64_t SlowLimit(std::vector<std::int64_t> durations_ns, double factor = 0);

/// Counts the steps at the start that are all past `limit_ns`.
std::size_t LeadingSlowSteps(std::span<const std::int64_t> durations_ns, std::int64_t limit_ns);

}  // namespace stepscope::internal::analysis
