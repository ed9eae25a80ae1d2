// Which files belong together.
#include <filesystem>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "base/errors.h"
#include "importers/directory.h"
#include "importers/formats.h"
#include "importers/recognize/recognize.h"
#include "stepscope/import.h"
#include "trace/parts.h"

namespace stepscope {
namespace {

using internal::trace::RankOf;

std::filesystem::path DirectoryOf(const ImportedTrace& imported) {
  return std::filesystem::absolute(imported.path).parent_path();
}

// Holds the ranks of one directory until it is known that no more will come.
class RankedRuns {
 public:
  RankedRuns(Alignment alignment, const std::function<void(ImportedTrace&)>& visit)
      : alignment_(alignment), visit_(&visit) {}

  void Add(ImportedTrace imported) {
    if (!runs_.empty() && DirectoryOf(imported) != DirectoryOf(runs_[0][0])) Flush();
    const std::size_t run = files_by_rank_[RankOf(imported.trace)]++;
    if (run == runs_.size()) runs_.emplace_back();
    runs_[run].push_back(std::move(imported));
  }

  void Flush() {
    files_by_rank_.clear();
    for (std::vector<ImportedTrace>& ranks : std::exchange(runs_, {})) {
      ImportedTrace run = MergeImported(std::move(ranks), alignment_);
      (*visit_)(run);
    }
  }

 private:
  Alignment alignment_;
  const std::function<void(ImportedTrace&)>* visit_;
  std::map<std::optional<std::int64_t>, std::size_t> files_by_rank_;
  std::vector<std::vector<ImportedTrace>> runs_;
};

}  // namespace

std::vector<ImportedTrace> LoadTraces(const std::string& path, const ReadOptions& options) {
  std::error_code ignored;
  const internal::importers::TraceFiles files =
      path != "-" && std::filesystem::is_directory(path, ignored)
          ? internal::importers::FindTraceFiles(path)
          : internal::importers::TraceFiles{.paths = {path}};
  std::vector<ImportedTrace> traces;
  for (const std::string& file : files.paths) {
    traces.push_back(internal::base::WithContext(
        [&] { return file == "-" ? "cannot read standard input" : "cannot read '" + file + "'"; },
        [&] { return internal::importers::ReadTraceFile(file, options); }));
    traces.back().path = file;
    internal::importers::RecognizeRank(traces.back().trace,
                                       std::filesystem::path(file).filename().native());
  }
  if (!files.note.empty()) traces[0].trace.notes.push_back(files.note);
  return traces;
}

ImportedTrace MergeImported(std::vector<ImportedTrace> traces, Alignment alignment) {
  ImportedTrace merged;
  if (!traces.empty()) merged.path = traces[0].path;
  if (traces.size() > 1) merged.path += fmt::format(" and {} more", traces.size() - 1);
  std::vector<MergeInput> parts;
  for (ImportedTrace& imported : traces) {
    merged.format = parts.empty() || merged.format == imported.format ? imported.format : "mixed";
    const std::string label = std::filesystem::path(imported.path).filename();
    for (const std::string& sentence : imported.left_out)
      merged.left_out.push_back(fmt::format("{}: {}", label, sentence));
    parts.push_back({.trace = std::move(imported.trace), .label = label});
  }
  merged.trace = Merge(std::move(parts), alignment);
  return merged;
}

void ForEachRun(const std::vector<std::string>& paths, const ReadOptions& options,
                const std::function<void(ImportedTrace& run)>& visit, Alignment alignment) {
  RankedRuns ranked(alignment, visit);
  for (const std::string& path : paths) {
    std::vector<ImportedTrace> traces = LoadTraces(path, options);
    if (DirectoryOf(traces[0]).parent_path().string().ends_with("plugins/profile") &&
        traces[0].path != path) {
      ImportedTrace hosts = MergeImported(std::move(traces), alignment);
      hosts.path = path;
      visit(hosts);
      continue;
    }
    for (ImportedTrace& imported : traces) {
      if (RankOf(imported.trace)) {
        ranked.Add(std::move(imported));
      } else {
        visit(imported);
      }
    }
  }
  ranked.Flush();
}

}  // namespace stepscope
