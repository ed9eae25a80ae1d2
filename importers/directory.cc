#include "importers/directory.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "stepscope/error.h"

namespace stepscope::internal::importers {
namespace {

namespace fs = std::filesystem;

// A directory often holds one capture in several formats, under one stem, and only the best is
// read. Any JSON file could be a trace, so those are read only where nothing else is.
TraceFiles TracesIn(const fs::path& directory) {
  constexpr auto kEndingsByMerit = std::to_array<std::string_view>(
      {".xplane.pb", ".xplane.pb.gz", ".trace.json", ".trace.json.gz", ".trace.pb", ".trace",
       ".stepscope", ".json", ".json.gz"});
  std::set<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    if (entry.is_regular_file() && !entry.path().filename().native().starts_with('.'))
      files.insert(entry.path());
  }
  std::map<std::string, std::string> by_stem;
  std::vector<std::string> passed_over;
  bool has_sure_traces = false;
  for (const std::string_view ending : kEndingsByMerit) {
    const bool any_json = ending.starts_with(".json");
    std::erase_if(files, [&](const std::string& file) {
      if (!file.ends_with(ending)) return false;
      if (any_json && has_sure_traces) {
        passed_over.push_back(file);
      } else {
        by_stem.try_emplace(file.substr(0, file.size() - ending.size()), file);
      }
      has_sure_traces = has_sure_traces || !any_json;
      return true;
    });
  }
  TraceFiles traces;
  for (const auto& [stem, file] : by_stem) traces.paths.push_back(file);
  if (!passed_over.empty()) {
    traces.note = fmt::format("JSON files not named *.trace.json were not read ({}, such as {})",
                              passed_over.size(), passed_over[0]);
  }
  return traces;
}

TraceFiles Find(const std::string& directory) {
  std::vector<fs::path> runs;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(directory, fs::directory_options::skip_permission_denied)) {
    const fs::path parent = fs::absolute(entry.path()).lexically_normal().parent_path();
    if (parent.native().ends_with("/plugins/profile") && entry.is_directory() &&
        !TracesIn(entry.path()).paths.empty())
      runs.push_back(entry.path());
  }
  if (runs.empty()) return TracesIn(directory);
  // Runs are named for their time.
  const fs::path latest = std::ranges::max(
      runs, {}, [](const fs::path& run) { return std::pair(run.filename(), run); });
  return {.paths = TracesIn(latest).paths,
          .note = runs.size() == 1 ? ""
                                   : fmt::format("of {} runs, only the latest was read: {}",
                                                 runs.size(), latest.native())};
}

}  // namespace

TraceFiles FindTraceFiles(const std::string& directory) {
  try {
    TraceFiles files = Find(directory);
    if (!files.paths.empty()) return files;
  } catch (const fs::filesystem_error& error) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("cannot search '{}': {}", directory, error.code().message()));
  }
  throw Error(ErrorCode::kNotFound, fmt::format("'{}' holds no trace: no plugins/profile/<run>/, "
                                                "and no .xplane.pb, .json or .stepscope file",
                                                directory));
}

}  // namespace stepscope::internal::importers
