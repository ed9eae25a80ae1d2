// Decides whether NVTX's ranges are recorded. The calls themselves go to the library in inject/,
// which NVTX loads by itself.
#pragma once

#include <memory>

#include "stepscope/api.h"

namespace stepscope::internal::profiler {

class Source;

std::unique_ptr<Source> MakeNvtxSource();

/// Whether a range or mark that begins now is to be recorded. Like any first event, this may start
/// the environment's flight recorder.
STEPSCOPE_API bool IsRecordingNvtx() noexcept;

}  // namespace stepscope::internal::profiler
