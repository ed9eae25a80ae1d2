#pragma once

#include <cstdint>
#include <string_view>

#include "stepscope/api.h"

namespace stepscope::internal::monitoring {

struct ProcessUsage {
  std::int64_t threads = 0;
  std::int64_t virtual_bytes = 0;
  std::int64_t resident_bytes = 0;
};

/// Of all threads, ended ones included.
STEPSCOPE_API double ProcessCpuSeconds();

/// Throws Error where there is no /proc.
STEPSCOPE_API ProcessUsage ReadProcessUsage();

/// Reads the text of /proc/self/stat.
ProcessUsage ParseProcessStat(std::string_view stat, std::int64_t page_bytes);

}  // namespace stepscope::internal::monitoring
