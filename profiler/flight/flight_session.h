#pragma once

#include <optional>
#include <string>
#include <thread>

#include "profiler/control/source.h"
#include "profiler/flight/ring_file.h"
#include "profiler/flight/saver.h"
#include "profiler/write/ring.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// Checks the options, and makes their paths absolute. Throws Error.
FlightRecorderOptions Checked(FlightRecorderOptions options);

/// One run of the flight recorder: its ring, its file, its sources and its threads. There is one at
/// a time.
class FlightSession {
 public:
  /// Takes checked options. Throws Error.
  FlightSession(const FlightRecorderOptions& options, bool is_forked_child);
  FlightSession(const FlightSession&) = delete;
  FlightSession& operator=(const FlightSession&) = delete;
  ~FlightSession();

  /// Null if the triggers have no directory.
  [[nodiscard]] Saver* saver() noexcept { return saver_ ? &*saver_ : nullptr; }
  [[nodiscard]] const std::string& path() const noexcept { return file_.path; }

  /// For a forked child, which would keep the file locked after the parent's death.
  void CloseInheritedFile() noexcept { file_.descriptor = base::Descriptor(); }

 private:
  void Stop() noexcept;

  Sources sources_;
  RingFile file_;
  Ring* ring_ = nullptr;
  std::thread poller_;
  std::optional<Saver> saver_;
};

}  // namespace stepscope::internal::profiler
