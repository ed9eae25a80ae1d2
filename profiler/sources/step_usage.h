#pragma once

#include <memory>

#include "profiler/control/source.h"

namespace stepscope::internal::profiler {

/// Gives each step its CPU time, context switches and page faults as arguments.
std::unique_ptr<Source> MakeStepUsageSource();

}  // namespace stepscope::internal::profiler
