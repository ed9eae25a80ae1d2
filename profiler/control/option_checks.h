// The ranges that all ways of recording share. `what` names the option in the Error.
#pragma once

#include <cstddef>
#include <string>

#include "stepscope/error.h"
#include "stepscope/gpu_options.h"

namespace stepscope::internal::profiler {

inline void CheckLevel(int level, const std::string& what) {
  if (level >= 1 && level <= 3) return;
  throw Error(ErrorCode::kInvalidArgument,
              what + " must be 1, 2 or 3, not " + std::to_string(level));
}

inline void CheckRecordingBytes(std::size_t bytes, const std::string& what) {
  if (bytes >= std::size_t{1} << 20U && bytes <= std::size_t{256} << 30U) return;
  throw Error(ErrorCode::kInvalidArgument,
              what + " must be from 1 MiB to 256 GiB, not " + std::to_string(bytes) + " bytes");
}

inline void CheckGpuOptions(const GpuOptions& gpu) {
  CheckRecordingBytes(gpu.max_buffer_bytes, "gpu.max_buffer_bytes");
  if (gpu.grace.count() < 0 || gpu.grace > std::chrono::minutes(1)) {
    throw Error(ErrorCode::kInvalidArgument, "gpu.grace must be from 0 to a minute");
  }
}

}  // namespace stepscope::internal::profiler
