// Which files belong together.
#include <algorithm>
#include <filesystem>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "importers/directory.h"
#include "importers/run_finder.h"
#include "stepscope/import.h"

namespace stepscope {
namespace {

using internal::importers::Provenance;
using internal::importers::RunsToRead;

internal::importers::DirectoryTraces ReadPath(const std::string& path, RunsToRead runs,
                                              const ReadOptions& options) {
  if (std::error_code ignored; path != "-" && std::filesystem::is_directory(path, ignored))
    return internal::importers::ReadDirectory(path, runs, options);
  internal::importers::DirectoryTraces file;
  file.traces.push_back(internal::importers::ReadNamedFile(path, options));
  return file;
}

// For each file, the number of its run, counted in the order of the runs' first files. Recordings
// go by FindRuns(). An export is a capture, of which a process may make many: the first capture of
// each rank is one run, and the second another. A helper's file goes with its parent's.
std::vector<std::size_t> NumberRuns(const std::vector<Provenance>& files) {
  const std::vector<std::vector<std::size_t>> found = internal::importers::FindRuns(files);
  std::vector<std::size_t> found_run(files.size(), found.size());
  for (std::size_t run = 0; run < found.size(); ++run) {
    for (const std::size_t file : found[run]) found_run[file] = run;
  }
  const std::vector<std::optional<std::size_t>> parents = internal::importers::FindParents(files);
  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> captures;  // by found run and rank
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> by_capture;
  std::size_t runs = 0;
  const auto number_of = [&](std::size_t file) {
    if (!files[file].is_recording && files[file].ranks.empty()) return runs++;
    const std::size_t capture =
        files[file].is_recording ? 0 : captures[{found_run[file], *files[file].ranks.begin()}]++;
    const auto [entry, added] = by_capture.try_emplace({found_run[file], capture}, runs);
    return added ? runs++ : entry->second;
  };

  constexpr std::size_t kNone = SIZE_MAX;
  std::vector<std::size_t> numbers(files.size(), kNone);
  for (std::size_t file = 0; file < files.size(); ++file) {
    if (!parents[file]) numbers[file] = number_of(file);
  }
  std::vector<bool> visited(files.size());  // damaged files may be each other's parents
  for (std::size_t file = 0; file < files.size(); ++file) {
    std::vector<std::size_t> helpers;
    std::size_t at = file;
    for (; numbers[at] == kNone && !visited[at]; at = parents[at].value_or(at)) {
      visited[at] = true;
      helpers.push_back(at);
    }
    if (numbers[at] == kNone) numbers[at] = number_of(at);
    for (const std::size_t helper : helpers) numbers[helper] = numbers[at];
  }
  return numbers;
}

// Holds the files that may belong with others, until it is known that no more of those will come.
class PendingRuns {
 public:
  PendingRuns(Alignment alignment, const std::function<void(ImportedTrace&)>& visit)
      : alignment_(alignment), visit_(&visit) {}

  void Add(ImportedTrace imported) {
    Provenance file = internal::importers::ProvenanceOf(imported);
    if (file.ranks.empty() && !file.is_ours()) return (*visit_)(imported);
    std::filesystem::path directory = std::filesystem::absolute(imported.path).parent_path();
    if (directory != directory_ && !IsAnotherNode(file)) Flush();
    directory_ = std::move(directory);
    ranks_.insert(file.ranks.begin(), file.ranks.end());
    if (file.world_size) job_ = {file.job, file.attempt, file.world_size};
    files_.push_back(std::move(file));
    traces_.push_back(std::move(imported));
  }

  void Flush() {
    const std::vector<std::size_t> numbers = NumberRuns(std::exchange(files_, {}));
    std::map<std::size_t, std::vector<ImportedTrace>> runs;
    for (std::size_t i = 0; i < numbers.size(); ++i)
      runs[numbers[i]].push_back(std::move(traces_[i]));
    traces_.clear();
    ranks_.clear();
    job_ = {};
    for (auto& [number, traces] : runs) {
      ImportedTrace run = MergeImported(std::move(traces), alignment_);
      (*visit_)(run);
    }
  }

 private:
  // Each node of a job may have a directory of its own.
  [[nodiscard]] bool IsAnotherNode(const Provenance& file) const {
    return file.world_size && job_ == std::tie(file.job, file.attempt, file.world_size) &&
           std::ranges::none_of(file.ranks, [&](auto rank) { return ranks_.contains(rank); });
  }

  Alignment alignment_;
  const std::function<void(ImportedTrace&)>* visit_;
  std::vector<ImportedTrace> traces_;
  std::vector<Provenance> files_;  // one for each of `traces_`
  std::filesystem::path directory_;
  std::set<std::int64_t> ranks_;
  std::tuple<std::string, std::optional<std::int64_t>, std::optional<std::int64_t>> job_;
};

}  // namespace

std::vector<ImportedTrace> LoadTraces(const std::string& path, const ReadOptions& options) {
  return ReadPath(path, RunsToRead::kLatest, options).traces;
}

ImportedTrace MergeImported(std::vector<ImportedTrace> traces, Alignment alignment) {
  ImportedTrace merged;
  if (!traces.empty()) merged.path = traces[0].path;
  if (traces.size() > 1) merged.path += fmt::format(" and {} more", traces.size() - 1);
  std::vector<MergeInput> parts;
  std::vector<std::string> of_directories;  // notes that are about no one input
  for (ImportedTrace& imported : traces) {
    for (const std::string& sentence : imported.passed_over) {
      merged.passed_over.push_back(sentence);
      if (std::erase(imported.trace.notes, sentence) != 0) of_directories.push_back(sentence);
    }
    merged.format = parts.empty() || merged.format == imported.format ? imported.format : "mixed";
    const std::string label = std::filesystem::path(imported.path).filename();
    for (const std::string& sentence : imported.left_out)
      merged.left_out.push_back(fmt::format("{}: {}", label, sentence));
    parts.push_back({.trace = std::move(imported.trace), .label = label});
  }
  merged.trace = Merge(std::move(parts), alignment);
  std::ranges::move(of_directories, std::back_inserter(merged.trace.notes));
  return merged;
}

void ForEachRun(const std::vector<std::string>& paths, const ReadOptions& options,
                const std::function<void(ImportedTrace& run)>& visit, Alignment alignment) {
  PendingRuns pending(alignment, visit);
  for (const std::string& path : paths) {
    auto [traces, is_tensorboard_run] = ReadPath(path, RunsToRead::kLatestOfEachPath, options);
    if (is_tensorboard_run) {
      ImportedTrace hosts = MergeImported(std::move(traces), alignment);
      hosts.path = path;
      visit(hosts);
      continue;
    }
    for (ImportedTrace& imported : traces) pending.Add(std::move(imported));
  }
  pending.Flush();
}

}  // namespace stepscope
