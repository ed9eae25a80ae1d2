#include "profiler/sources/built_in.h"

#include "profiler/sources/gpu/gpu_source.h"
#include "profiler/sources/nvtx_source.h"
#include "profiler/sources/step_usage.h"

namespace stepscope::internal::profiler {

// The GPU comes last, because it is slow to start and the others should not wait for that.
Sources SourcesFor(const ProfilerOptions& options) {
  Sources sources;
  if (options.nvtx) sources.push_back(MakeNvtxSource());
  if (options.step_usage) sources.push_back(MakeStepUsageSource());
  if (options.gpu.enabled) sources.push_back(MakeGpuSource(options.gpu));
  return sources;
}

// A ring keeps the GPU's records whoever asked for them, so it must be able to flush them too.
Sources SourcesFor(const FlightRecorderOptions& options) {
  Sources sources =
      SourcesFor(ProfilerOptions{.step_usage = options.step_usage, .nvtx = options.nvtx});
  sources.push_back(MakeGpuSource(options.gpu));
  return sources;
}

}  // namespace stepscope::internal::profiler
