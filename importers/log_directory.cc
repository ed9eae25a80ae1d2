#include "importers/log_directory.h"

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

namespace stepscope::internal::importers {

std::optional<TraceName> AsTraceName(std::string_view name) {
  constexpr auto kRichestFirst = std::to_array<std::string_view>(
      {".stepscope", ".xplane.pb", ".trace.json", ".trace.pb", ".trace", ".json"});
  constexpr std::string_view kPacked = ".gz";
  if (name.ends_with(kPacked)) name.remove_suffix(kPacked.size());
  for (std::size_t format = 0; format < kRichestFirst.size(); ++format) {
    const std::string_view ending = kRichestFirst.at(format);
    if (!name.ends_with(ending)) continue;
    return TraceName{.stem = name.substr(0, name.size() - ending.size()),
                     .format = format,
                     .is_certain = ending != ".json"};
  }
  return std::nullopt;
}

std::vector<std::filesystem::path> RegularFilesIn(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    if (std::error_code ignored; entry.is_regular_file(ignored)) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::filesystem::path> TensorBoardRunsBelow(const std::filesystem::path& directory) {
  namespace fs = std::filesystem;
  const auto is_trace = [](const fs::path& file) {
    const fs::path name = file.filename();
    return !name.native().starts_with('.') && AsTraceName(name.native());
  };
  std::vector<fs::path> runs;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(directory, fs::directory_options::skip_permission_denied)) {
    const fs::path parent = fs::absolute(entry.path()).lexically_normal().parent_path();
    if (parent.native().ends_with("/plugins/profile") && entry.is_directory() &&
        std::ranges::any_of(RegularFilesIn(entry.path()), is_trace))
      runs.push_back(entry.path());
  }
  // Runs are named for their time.
  std::ranges::sort(runs, {}, [](const fs::path& run) { return std::pair(run.filename(), run); });
  return runs;
}

}  // namespace stepscope::internal::importers
