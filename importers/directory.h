// Which of a directory's files are read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/import.h"

namespace stepscope::internal::importers {

enum class RunsToRead : std::uint8_t {
  kLatest,
  kLatestOfEachPath,  ///< Runs that were given different names are all read.
};

struct DirectoryTraces {
  std::vector<ImportedTrace> traces;  ///< At least one, by name. The first tells what was not read.
  bool is_tensorboard_run = false;
};

/// Reads the latest TensorBoard run at any depth below `directory` or, if there is none, the traces
/// in the directory itself. Throws Error if there are neither.
DirectoryTraces ReadDirectory(const std::string& directory, RunsToRead runs,
                              const ReadOptions& options);

/// Reads one file or standard input, and takes a rank from its name if it states none. An Error
/// names the file.
ImportedTrace ReadNamedFile(const std::string& path, const ReadOptions& options);

}  // namespace stepscope::internal::importers
