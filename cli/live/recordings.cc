#include "cli/live/recordings.h"

#include <cerrno>
#include <cstdlib>
#include <set>

#include <fmt/core.h>

#include "base/errors.h"
#include "recording/read_file.h"

namespace stepscope::internal::cli {
namespace {

namespace fs = std::filesystem;

// A symbolic link leads to a program's own file, which later runs may have set aside since. Its
// name starts with the pid.
Trace ReadRecording(const fs::path& path, std::set<fs::path>& already_read) {
  if (!fs::is_symlink(path)) return std::move(LoadTraces(path).at(0).trace);
  const std::string target = fs::read_symlink(path);
  for (int run = 0;; ++run) {
    const std::string candidate = run == 0 ? target : fmt::format("{}.{}", target, run);
    if (!fs::exists(candidate))
      throw Error(ErrorCode::kNotFound,
                  fmt::format("a run's recording in '{}' has been replaced by later ones", target));
    if (already_read.contains(candidate)) continue;
    Trace trace = std::move(LoadTraces(candidate).at(0).trace);
    if (!path.filename().native().starts_with(fmt::format("{}-", trace.processes.at(0).pid)))
      continue;
    already_read.insert(candidate);
    return trace;
  }
}

}  // namespace

fs::path MakeDirectoryForRecordings(const TraceOutputs& outputs) {
  std::error_code ignored;
  const bool is_special =
      fs::exists(outputs.path, ignored) && !fs::is_regular_file(outputs.path, ignored);
  fs::path parent = outputs.logdir;
  if (parent.empty())
    parent = is_special ? fs::temp_directory_path() : fs::absolute(outputs.path).parent_path();
  std::string path = fs::absolute(parent) / "stepscope-record-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    const int error_number = errno;
    throw base::SystemError("cannot create a directory in '" + parent.native() + "'", error_number);
  }
  return path;
}

void ShrinkEnded(const fs::path& directory, std::size_t ring_bytes) {
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; entry != end; entry.increment(error)) {
    const bool is_programs_own = entry->is_symlink(error) || entry->hard_link_count(error) != 1;
    if (is_programs_own || entry->file_size(error) < ring_bytes / 2) continue;
    try {
      recording::ShrinkEndedRecording(entry->path());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading it will tell
    }
  }
}

Recordings ReadRecordings(const fs::path& directory) {
  const std::set<fs::path> paths(fs::directory_iterator(directory), {});
  std::set<fs::path> already_read;
  Recordings recordings;
  for (const fs::path& path : paths) {
    if (path.extension() == ".unrecorded") {
      const std::string name = path.filename();
      recordings.lost.push_back(
          fmt::format("pid {} is left out: it could not start its flight recorder, and said why",
                      name.substr(0, name.find('-'))));
      continue;
    }
    try {
      Trace trace = ReadRecording(path, already_read);
      if (trace.tracks.empty() && trace.Warnings().empty()) continue;
      const std::string label = fmt::format("pid {}", trace.processes.at(0).pid);
      if (trace.processes[0].ending == Trace::Ending::kRunning)
        trace.notes.push_back(label + " was still running when the command ended");
      recordings.parts.push_back({.trace = std::move(trace), .label = label});
    } catch (const Error& error) {
      recordings.lost.push_back(fmt::format("a process's recording is left out: {}", error.what()));
    }
  }
  return recordings;
}

}  // namespace stepscope::internal::cli
