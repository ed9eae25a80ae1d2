#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "stepscope/import.h"

namespace stepscope::internal::importers {

/// The files of a directory that were not read, by reason.
class PassedOver {
 public:
  enum class Reason : std::uint8_t {
    // These may hold events that the others lack, so whoever reads the others is warned.
    kUnreadable,
    kEarlierRun,
    kDuplicate,
    kOlderTensorBoardRun,
    kRecordingOutsideRun,
    // These take nothing from the trace.
    kOutsideRun,
    kPoorerFormat,
    kSessionStats,
    kHidden,
    kNoTrace,
  };

  void Add(Reason reason, std::string name) { names_[reason].push_back(std::move(name)); }

  /// Adds a sentence for each reason to `imported.passed_over`, and to its trace's notes if the
  /// reason calls for a warning.
  void Tell(ImportedTrace& imported) const;

  /// All those sentences as one, each after a "; ".
  [[nodiscard]] std::string Joined() const;

 private:
  std::map<Reason, std::vector<std::string>> names_;
};

}  // namespace stepscope::internal::importers
