// Reading other tools' traces, and our own.
//
// A format is recognised by content, gzipped or not: Chrome JSON, XSpace, TensorFlow's older Trace
// message, RunMetadata, StepStats and the flight recorder's files. Input that is cut short gives
// its complete events, and a note in the trace. Anything else that cannot be read throws Error,
// with the cause and the byte offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/edit.h"
#include "stepscope/error.h"
#include "stepscope/trace.h"

namespace stepscope {

struct ReadOptions {
  /// If false, only what a report needs is kept: no flows or counters, and few arguments.
  bool details = true;

  /// How deep JSON may nest.
  std::size_t max_nesting = 1000;

  /// How long one JSON string may be.
  std::size_t max_string_bytes = std::size_t{64} << 20U;

  /// How much gzipped input may unpack to. If unset, that is 64 GiB; and past 256 MiB, also no more
  /// than 500 times its packed size.
  std::optional<std::uint64_t> max_unpacked_bytes{};

  /// Called often while a file is read. `total_bytes` is 0 if it is not known.
  std::function<void(const std::string& path, std::uint64_t done_bytes, std::uint64_t total_bytes)>
      progress{};
};

struct ImportedTrace {
  Trace trace;
  /// "chrome_json", "xspace", "tf_trace", "run_metadata", "step_stats" or "stepscope".
  std::string format;
  std::string path{};
  std::vector<std::string>
      left_out{};  ///< A sentence for each thing that a Trace has no place for.

  /// Sentences that name each file of a directory that was not read, and say why, and one if those
  /// that were read may not be of one run. Those that weaken the trace are among its notes too.
  std::vector<std::string> passed_over{};
};

STEPSCOPE_API ImportedTrace ParseTrace(std::string_view bytes, const ReadOptions& options = {});

/// Reads a file, standard input ("-") or a directory. Of a TensorBoard log directory it reads each
/// host's file in the latest run. Of any other it reads each trace, whatever its name, but not
/// those that are of earlier runs or repeat another; the first result's `passed_over` names the
/// rest. A trace that states no rank takes the one in its file's name, as in rank3.json.
STEPSCOPE_API std::vector<ImportedTrace> LoadTraces(const std::string& path,
                                                    const ReadOptions& options = {});

/// One trace, as Merge() makes it. Its format is "mixed" if theirs differ.
STEPSCOPE_API ImportedTrace MergeImported(std::vector<ImportedTrace> traces,
                                          Alignment alignment = Alignment::kClock);

/// Reads traces of several runs of a job, and visits each run. A TensorBoard log directory is one
/// run, and so are the recordings of a job's ranks and their children. Of other files with ranks,
/// the first of each rank make one run, and then the second ones. Any other file is a run of its
/// own. In a directory, the earlier runs that were recorded to one path are passed over.
STEPSCOPE_API void ForEachRun(const std::vector<std::string>& paths, const ReadOptions& options,
                              const std::function<void(ImportedTrace& run)>& visit,
                              Alignment alignment = Alignment::kClock);

}  // namespace stepscope
