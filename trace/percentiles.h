#pragma once

#include <cstdint>
#include <span>

#include "stepscope/api.h"

namespace stepscope::internal::trace {

/// The nearest-rank percentile: the smallest value that `percent` percent of `values` do not
/// exceed. It is always one of the values, or 0 if there are none. Reorders `values`.
STEPSCOPE_API std::int64_t Percentile(std::span<std::int64_t> values, unsigned percent);

}  // namespace stepscope::internal::trace
