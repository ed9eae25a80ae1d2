// The process's one GPU collector, as the rest of the profiler sees it. It writes into whichever
// recording is running. Nothing here throws or fails: what goes wrong is told in the recording's
// device status, and once on stderr. Any thread may call these, except from a CUPTI callback.
#pragma once

#include <string_view>

#include "stepscope/api.h"
#include "stepscope/gpu_options.h"

namespace stepscope::internal::profiler {

/// Starts the collector, or shares it. Each call needs one of ReleaseGpu().
void AcquireGpu(const GpuOptions& options) noexcept;

/// These two return a line to add to the device status of what is read next, or nothing.
///
/// The first waits for queued work as `options` say, and has all that is finished written; the last
/// user's call also stops the collector. The second only has it written, if the collector is
/// running.
std::string_view ReleaseGpu(const GpuOptions& options) noexcept;
std::string_view FlushGpu() noexcept;

/// Clears the device status, unless somebody is using the collector.
void ForgetUnusedGpuStatus();

bool IsGpuHeldUntilExit() noexcept;

/// For the driver's injection: starts the environment's flight recorder, and the collector until
/// exit.
STEPSCOPE_API void AcquireGpuUntilExit() noexcept;

/// Whether the process has loaded NVIDIA's driver.
STEPSCOPE_API bool UsesCuda() noexcept;

}  // namespace stepscope::internal::profiler
