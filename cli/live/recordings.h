// The directory in which each process under `record` leaves its recording.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "stepscope/edit.h"

namespace stepscope::internal::cli {

/// A new one beside the trace, where it can be found if this process is killed too. Throws Error.
std::filesystem::path MakeDirectoryForRecordings(const TraceOutputs& outputs);

/// Gives back the unused space of the processes that have ended. Each reserves a whole ring, and a
/// job may start workers without end.
void ShrinkEnded(const std::filesystem::path& directory, std::size_t ring_bytes);

struct Recordings {
  std::vector<MergeInput> parts;  ///< Those that hold anything.
  /// A sentence for each that cannot be read, as when its process was killed while it made the
  /// file.
  std::vector<std::string> lost;
};

Recordings ReadRecordings(const std::filesystem::path& directory);

}  // namespace stepscope::internal::cli
