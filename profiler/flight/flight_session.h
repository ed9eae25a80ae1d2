#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <thread>

#include "profiler/flight/ring_file.h"
#include "profiler/flight/saver.h"
#include "profiler/write/ring.h"
#include "recording/snapshot.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// Checks the options, and makes their paths absolute. Throws Error.
FlightRecorderOptions Checked(FlightRecorderOptions options);

/// One ring on the stage, with its file and its threads. There is one at a time.
class Flight {
 public:
  /// Takes checked options. Throws Error.
  Flight(const FlightRecorderOptions& options, bool is_forked_child);
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight();

  /// The last `last_ns`, or all.
  [[nodiscard]] Snapshot Copy(std::optional<std::int64_t> last_ns) const;

  /// Null if the triggers have no directory.
  [[nodiscard]] Saver* saver() noexcept { return saver_ ? &*saver_ : nullptr; }
  [[nodiscard]] const std::string& path() const noexcept { return file_.path; }

  /// For a forked child, which would keep the file locked after the parent's death.
  void CloseInheritedFile() noexcept { file_.descriptor = base::Descriptor(); }

 private:
  void Stop() noexcept;

  GpuOptions gpu_;
  RingFile file_;
  Ring* ring_ = nullptr;
  std::thread keeper_;
  std::optional<Saver> saver_;
};

}  // namespace stepscope::internal::profiler
