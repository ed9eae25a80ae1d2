#include <cstdlib>
#include <exception>
#include <string_view>

#include "profiler/flight/environment.h"
#include "profiler/sources/gpu/gpu_source.h"

/// The driver calls this while it initialises, in a process that has CUDA_INJECTION64_PATH set.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() try {
  namespace profiler = stepscope::internal::profiler;
  // Bad variables were reported when the core library was loaded.
  const auto environment = profiler::ReadEnvironment(secure_getenv, [](std::string_view) {});
  stepscope::GpuOptions options = environment ? environment->options.gpu : stepscope::GpuOptions();
  options.enabled = true;
  profiler::AcquireGpuUntilExit(options);
  return 1;
} catch (const std::exception&) {
  return 0;  // There was no memory, and an exception must not reach the driver.
}
