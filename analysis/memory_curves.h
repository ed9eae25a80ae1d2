#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

struct MemoryCurve {
  struct Point {
    std::int64_t time_ns = 0;
    std::int64_t bytes = 0;
  };
  std::string name;
  std::vector<Point> points;  ///< By time; never empty.
};

/// The bytes in use in each allocator, and each counter whose name says that it is memory in bytes.
std::vector<MemoryCurve> MemoryCurves(const Trace& trace);

}  // namespace stepscope::internal::analysis
