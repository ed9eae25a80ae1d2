#pragma once

#include <cstddef>

namespace stepscope::test {

inline constexpr std::size_t kMiB = std::size_t{1} << 20U;

}  // namespace stepscope::test
