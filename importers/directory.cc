#include "importers/directory.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include <fmt/core.h>
#include <re2/re2.h>

#include "base/errors.h"
#include "importers/duplicates.h"
#include "importers/formats.h"
#include "importers/log_directory.h"
#include "importers/passed_over.h"
#include "importers/recognize/recognize.h"
#include "importers/run_finder.h"
#include "recording/read_file.h"
#include "stepscope/error.h"

namespace stepscope::internal::importers {
namespace {

namespace fs = std::filesystem;
using Reason = PassedOver::Reason;

std::string CannotRead(const std::string& path) {
  return path == "-" ? "cannot read standard input" : "cannot read '" + path + "'";
}

ImportedTrace ReadWithRank(const std::string& path, const ReadOptions& options) {
  ImportedTrace imported = ReadTraceFile(path, options);
  imported.path = path;
  RecognizeRank(imported.trace, fs::path(path).filename().native());
  return imported;
}

enum class Looks : std::uint8_t { kLikeRecording, kLikeTrace, kLikeNothing };

// What the start of a file claims, which decides whether it is damaged or was never a trace.
Looks HowItLooks(const fs::path& path, const ReadOptions& options) {
  constexpr std::size_t kHeadBytes = std::size_t{64} << 10U;
  try {
    Input input = OpenFile(path, options);
    if (input.Peek(2).starts_with("\x1F\x8B")) input = Gunzip(std::move(input), options);
    const std::string_view head = input.Peek(kHeadBytes).substr(0, kHeadBytes);
    if (recording::LooksLikeRecording(head)) return Looks::kLikeRecording;
    const auto has = [&](std::string_view key) { return head.find(key) != std::string_view::npos; };
    const std::size_t first = head.find_first_not_of(" \t\r\n");
    const bool is_json =
        first != std::string_view::npos && (head[first] == '{' || head[first] == '[');
    return is_json && (has("\"traceEvents\"") || has("\"ph\"")) ? Looks::kLikeTrace
                                                                : Looks::kLikeNothing;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    return Looks::kLikeTrace;  // such as another user's recording, which we may not open
  }
}

// The path that a program was told to record to, given the name of one of the files that it made:
// PATH, PATH.1, PATH.<pid>, PATH.pid7 or PATH.<pid>.1.
std::string GivenName(const fs::path& path) {
  static const RE2 added(R"((\.(pid)?\d+)*(\.gz)?$)", RE2::Latin1);
  std::string name = path.filename();
  RE2::Replace(&name, added, "");
  return name;
}

class DirectoryReader {
 public:
  DirectoryReader(std::string directory, const ReadOptions& options)
      : directory_(std::move(directory)), options_(&options) {}

  DirectoryTraces Read(RunsToRead runs) && {
    const std::vector<fs::path> paths = ListFiles();  // `richest_formats_` borrows from these
    for (const fs::path& path : paths) NoteFormat(path);
    for (const fs::path& path : paths) Examine(path);
    // Where files do not show their runs, one that cannot be read may well be of the latest.
    if (first_error_ &&
        (is_tensorboard_run_ || std::ranges::none_of(sources_, &Provenance::shows_run)))
      throw Error(*first_error_);
    if (!is_tensorboard_run_) PassOverEarlierRuns(runs);

    std::vector<ImportedTrace> traces = ReadTheRest();
    if (traces.empty() && first_error_) throw Error(*first_error_);
    if (traces.empty()) {
      throw Error(ErrorCode::kNotFound,
                  fmt::format("'{}' holds no trace, and no plugins/profile/<run>/{}", directory_,
                              passed_over_.Joined()));
    }
    passed_over_.Tell(traces[0]);
    if (!doubt_.empty())
      traces[0].trace.notes.push_back(traces[0].passed_over.emplace_back(doubt_));
    return {.traces = std::move(traces), .is_tensorboard_run = is_tensorboard_run_};
  }

 private:
  struct File {
    fs::path path;
    std::optional<ImportedTrace> imported{};  // a plain recording is read only if it is wanted
    bool wanted = true;
  };

  std::vector<fs::path> ListFiles() {
    std::vector<fs::path> files = RegularFilesIn(directory_);
    std::vector<fs::path> runs = TensorBoardRunsBelow(directory_);
    is_tensorboard_run_ = !runs.empty();
    if (runs.empty()) return files;
    for (const fs::path& path : files) {
      // Event files are part of a log directory's layout.
      if (path.filename().native().find("tfevents") != std::string::npos) continue;
      const bool is_recording = HowItLooks(path, *options_) == Looks::kLikeRecording;
      PassOver(is_recording ? Reason::kRecordingOutsideRun : Reason::kOutsideRun, path);
    }
    for (std::size_t i = 0; i + 1 < runs.size(); ++i)
      passed_over_.Add(Reason::kOlderTensorBoardRun, runs[i].lexically_relative(directory_));
    return RegularFilesIn(runs.back());
  }

  // TensorFlow and JAX save one capture in several formats under one stem, and nothing in the files
  // says so. Ours say so themselves, and a recording may have any name.
  void NoteFormat(const fs::path& path) {
    const std::optional<TraceName> name = AsTraceName(path.native());
    if (!name || !name->is_certain || name->format == 0) return;
    std::size_t& richest = richest_formats_.try_emplace(name->stem, name->format).first->second;
    richest = std::min(richest, name->format);
  }

  [[nodiscard]] bool HasRicherTwin(const TraceName& name) const {
    const auto richest = richest_formats_.find(name.stem);
    return name.is_certain && richest != richest_formats_.end() && richest->second < name.format;
  }

  [[nodiscard]] bool ClaimsToBeTrace(const fs::path& path,
                                     const std::optional<TraceName>& name) const {
    return (name && name->is_certain) || HowItLooks(path, *options_) != Looks::kLikeNothing;
  }

  void Examine(const fs::path& path) {
    const std::optional<TraceName> name = AsTraceName(path.native());
    // A trace that is being saved has a hidden name until it is whole.
    if (path.filename().native().starts_with('.')) return PassOver(Reason::kHidden, path);
    try {
      if (const auto header = recording::PeekRecording(path)) {
        files_.push_back({.path = path});
        Provenance& source = sources_.emplace_back(ProvenanceOf(*header));
        if (const auto rank = RankInName(path.filename()); rank && source.ranks.empty())
          source.ranks = {*rank};
      } else if (name && HasRicherTwin(*name)) {
        PassOver(Reason::kPoorerFormat, path);
      } else if (!name && is_tensorboard_run_) {
        PassOver(Reason::kNoTrace, path);  // XProf's caches, which can pass for a damaged trace
      } else {
        Add(ReadWithRank(path, *options_), name);
      }
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      if (!ClaimsToBeTrace(path, name)) return PassOver(Reason::kNoTrace, path);
      // What is not named as a trace is never a reason to read nothing.
      NoteUnreadable(path, error, name.has_value());
    }
  }

  void Add(ImportedTrace imported, const std::optional<TraceName>& name) {
    const fs::path path = imported.path;
    const Trace& trace = imported.trace;
    // An empty list reads as a trace, and so may the start of any protobuf message.
    if (trace.tracks.empty() && trace.counters.empty() && !ClaimsToBeTrace(path, name))
      return PassOver(Reason::kNoTrace, path);
    // A session's timeline, which is usually beside them, has the same events.
    if (!name && (imported.format == "run_metadata" || imported.format == "step_stats"))
      return PassOver(Reason::kSessionStats, path);
    sources_.push_back(ProvenanceOf(imported));
    files_.push_back({.path = path, .imported = std::move(imported)});
  }

  void PassOverEarlierRuns(RunsToRead runs) {
    std::set<std::string> later_names;
    for (const std::vector<std::size_t>& run : FindRuns(sources_)) {
      std::set<std::string> names;
      for (const std::size_t file : run) names.insert(GivenName(files_[file].path));
      const auto is_reused = [&](const std::string& name) { return later_names.contains(name); };
      const bool is_earlier = runs == RunsToRead::kLatest ? !later_names.empty()
                                                          : std::ranges::any_of(names, is_reused);
      if (later_names.empty()) doubt_ = DoubtAbout(sources_, run);
      later_names.merge(names);
      if (!is_earlier) continue;
      for (const std::size_t file : run) {
        PassOver(Reason::kEarlierRun, files_[file].path);
        files_[file] = {.path = {}, .wanted = false};
      }
    }
  }

  std::vector<ImportedTrace> ReadTheRest() {
    std::vector<ImportedTrace> traces;
    for (File& file : files_) {
      if (!file.wanted) continue;
      try {
        traces.push_back(file.imported ? std::move(*file.imported)
                                       : ReadWithRank(file.path, *options_));
      } catch (const Error& error) {
        if (error.code() == ErrorCode::kCancelled) throw;
        NoteUnreadable(file.path, error, true);
      }
    }
    MakeWayForTriggeredFiles(traces);
    const std::vector<bool> duplicates = FindDuplicates(traces);
    std::vector<ImportedTrace> distinct;
    for (std::size_t i = 0; i < traces.size(); ++i) {
      if (duplicates[i]) {
        PassOver(Reason::kDuplicate, traces[i].path);
      } else {
        distinct.push_back(std::move(traces[i]));
      }
    }
    return distinct;
  }

  void PassOver(Reason reason, const fs::path& path) { passed_over_.Add(reason, path.filename()); }

  void NoteUnreadable(const fs::path& path, const Error& error, bool may_fail_the_read) {
    passed_over_.Add(Reason::kUnreadable,
                     fmt::format("{} ({})", path.filename().native(), error.what()));
    if (may_fail_the_read && !first_error_)
      first_error_.emplace(error.code(), CannotRead(path) + ": " + error.what());
  }

  std::string directory_;
  const ReadOptions* options_;
  bool is_tensorboard_run_ = false;
  std::map<std::string_view, std::size_t> richest_formats_;  // by stem
  std::vector<File> files_;
  std::vector<Provenance> sources_;  // one for each of `files_`
  PassedOver passed_over_;
  std::string doubt_;  // about the latest run
  std::optional<Error> first_error_;
};

}  // namespace

DirectoryTraces ReadDirectory(const std::string& directory, RunsToRead runs,
                              const ReadOptions& options) {
  try {
    return DirectoryReader(directory, options).Read(runs);
  } catch (const fs::filesystem_error& error) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("cannot search '{}': {}", directory, error.code().message()));
  }
}

ImportedTrace ReadNamedFile(const std::string& path, const ReadOptions& options) {
  return base::WithContext([&] { return CannotRead(path); },
                           [&] { return ReadWithRank(path, options); });
}

}  // namespace stepscope::internal::importers
