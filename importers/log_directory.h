// The layout of a TensorBoard log directory, and the endings by which its tools know a trace.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace stepscope::internal::importers {

/// A file's name, split before an ending that traces have.
struct TraceName {
  std::string_view stem;
  std::size_t format = 0;   ///< The same if only ".gz" differs. The richest format is 0.
  bool is_certain = false;  ///< No other kind of file ends so. A plain ".json" is not certain.
};

std::optional<TraceName> AsTraceName(std::string_view name);

/// By name, with links followed. Like the next, it throws std::filesystem::filesystem_error.
std::vector<std::filesystem::path> RegularFilesIn(const std::filesystem::path& directory);

/// Each `plugins/profile/<run>` at any depth that holds a trace, with the latest last.
std::vector<std::filesystem::path> TensorBoardRunsBelow(const std::filesystem::path& directory);

}  // namespace stepscope::internal::importers
