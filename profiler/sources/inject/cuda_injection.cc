#include "profiler/sources/gpu/gpu_source.h"

/// The driver calls this while it initialises, in a process that has CUDA_INJECTION64_PATH set.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  stepscope::internal::profiler::AcquireGpuUntilExit();
  return 1;
}
