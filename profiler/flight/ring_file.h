#pragma once

#include <string>

#include "base/descriptor.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// After a file's name, numbers up to this are earlier runs, and higher ones are pids.
inline constexpr int kMostKeptRuns = 100;

/// The file of a ring: new, of mode 0600, with all its space reserved. It is locked for as long as
/// the descriptor lives, which is how others tell that its process is running.
struct RingFile {
  std::string path;
  base::Descriptor descriptor;
};

/// Sets earlier runs' files aside and creates the next, as FlightRecorderOptions describes. Throws
/// Error.
RingFile CreateRingFile(const FlightRecorderOptions& options, bool is_forked_child);

}  // namespace stepscope::internal::profiler
