// What the system spent on each step, for the readers that ask for it.
#pragma once

#include <cstdint>

#include "stepscope/span.h"

namespace stepscope::internal::profiler {

enum class UsageReader : std::uint8_t { kSession = 1, kFlightRecorder = 2 };

void WantStepUsage(UsageReader reader, bool wanted) noexcept;

/// The calling thread's totals so far, or nothing if no reader wants them.
StepUsage ReadStepUsage() noexcept;

}  // namespace stepscope::internal::profiler
