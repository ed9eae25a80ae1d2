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
  Breakdown parts;
  std::int64_t device_busy_ns = 0;
  std::int64_t launch_ns = 0;  ///< The host's, in calls that launch kernels.
  double kernels = 0;
  std::int64_t median_kernel_ns = 0;

  /// The largest of each kind. An op's is its self time, and of a device's if there is one.
  Named input;
  Named communication;
  Named op;
  std::int64_t all_ops_ns = 0;
  std::size_t op_names = 0;
};

TimeUse MeasureTimeUse(ContentsReader& reader, const WorkerSteps& owner,
                       std::span<const Window> windows, bool has_device);

/// The parts, scaled so that they add up to `duration_ns`.
Breakdown ScaledTo(const TimeUse& use, std::int64_t duration_ns);

}  // namespace stepscope::internal::analysis
