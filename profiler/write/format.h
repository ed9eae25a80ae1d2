// Brings the recording format's names into the profiler, which uses them on nearly every line.
#pragma once

#include "recording/layout.h"

namespace stepscope::internal::profiler {

using namespace recording;

}  // namespace stepscope::internal::profiler
