#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace stepscope::internal::analysis {

/// The middle value, or the mean of the two middle ones. 0 if there are none.
std::int64_t Median(std::vector<std::int64_t> values);

/// The standard deviation of the logarithms of `values`, told from the median distance to their
/// median, so that outliers do not widen it. For a small spread it is a fraction of the median.
double LogSpread(std::span<const std::int64_t> values);

/// The duration past which a step is slow. `factor` times the median, or, if that is 0, a limit
/// that noise like that of `durations_ns` is unlikely to reach in so many steps. The shortest step
/// is never past it.
std::int64_t SlowLimit(std::vector<std::int64_t> durations_ns, double factor = 0);

/// How many steps at the start are all past `limit_ns`.
std::size_t LeadingSlowSteps(std::span<const std::int64_t> durations_ns, std::int64_t limit_ns);

}  // namespace stepscope::internal::analysis
