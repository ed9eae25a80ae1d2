#pragma once

#include <cstddef>
#include <memory>

#include "stepscope/api.h"
#include "stepscope/gpu_options.h"
#include "stepscope/trace.h"

namespace stepscope::internal::profiler {

class Reader;

/// Records on behalf of somebody outside the program, for as long as it lives. The program's own
/// Start() and Stop() work meanwhile as if it were not there.
class STEPSCOPE_API Capture {
 public:
  /// Throws Error, as unavailable during a session or another capture of this kind.
  static Capture ForTrace(int level, std::size_t max_bytes, const GpuOptions& gpu = {});

  /// Runs beside anything, and takes the level that is being recorded, if any is.
  static Capture ForMonitor(std::size_t max_bytes, const GpuOptions& gpu = {});

  Capture(Capture&& other) noexcept;
  Capture& operator=(Capture&&) = delete;
  ~Capture();

  /// Call it at most once.
  Trace Finish();

 private:
  explicit Capture(std::unique_ptr<Reader> reader);

  std::unique_ptr<Reader> reader_;
};

}  // namespace stepscope::internal::profiler
