// Threads and devices work at the same time, so their spans add up to more than a step. This file
// breaks a step down so that each moment counts once, and measures what the search for bottlenecks
// needs.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "analysis/steps/contents.h"
#include "stepscope/explain.h"

namespace stepscope::internal::analysis {

/// What some windows spend their time on. Every figure is a mean for one window.
struct TimeUse {
  struct Named {
    std::string name;
    std::int64_t ns = 0;
  };

  std::int64_t duration_ns = 0;
  Breakdown parts;  ///< Its first six members add up to `duration_ns`.
  std::int64_t device_busy_ns = 0;
  std::int64_t launch_ns = 0;  ///< The host spends this in calls that launch kernels.
  double kernels = 0;
  std::int64_t median_kernel_ns = 0;

  /// These are the names with the most time of their kind. Ops are measured by self time, and if
  /// the worker has a device, only the device's ops count.
  Named input;
  Named communication;
  Named op;
  std::int64_t all_ops_ns = 0;
  std::size_t op_names = 0;  ///< So many different ops ran in all the windows.
};

/// Reads each of `windows`. The result is all zeros if there are none.
TimeUse MeasureTimeUse(ContentsReader& reader, const WorkerSteps& owner,
                       std::span<const Window> windows, bool has_device);

/// Returns the parts, scaled so that they add up to `duration_ns`.
Breakdown ScaledTo(const TimeUse& use, std::int64_t duration_ns);

}  // namespace stepscope::internal::analysis
