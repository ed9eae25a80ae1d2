#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/report.h"
#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

/// The names and tracks that a report's patterns choose.
struct Selection {
  /// Throws Error for a pattern that is not valid.
  Selection(const Trace& trace, const ReportOptions& options);

  /// "process/thread (tid)".
  [[nodiscard]] std::string TrackLabel(const Trace& trace, const Trace::Track& track) const;

  std::vector<std::string> process_labels;  ///< Each name, with the pid if another has it too.
  std::vector<bool> names;                  ///< By StringId.
  std::vector<bool> tracks;                 ///< By index.
};

}  // namespace stepscope::internal::analysis
