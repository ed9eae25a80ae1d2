#include "trace/percentiles.h"

#include <algorithm>

namespace stepscope::internal::trace {

std::int64_t Percentile(std::span<std::int64_t> values, unsigned percent) {
  if (values.empty()) return 0;
  const std::size_t rank =
      std::clamp<std::size_t>(((values.size() * percent) + 99) / 100, 1, values.size());
  const auto nth = values.begin() + static_cast<std::ptrdiff_t>(rank - 1);
  std::ranges::nth_element(values, nth);
  return *nth;
}

}  // namespace stepscope::internal::trace
