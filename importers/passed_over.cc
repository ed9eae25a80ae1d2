#include "importers/passed_over.h"

#include <algorithm>
#include <string_view>

#include <fmt/format.h>

#include "base/readable.h"

namespace stepscope::internal::importers {
namespace {

std::string_view WordsFor(PassedOver::Reason reason) {
  using enum PassedOver::Reason;
  switch (reason) {
    case kUnreadable:
      return "that could not be read";
    case kEarlierRun:
      return "from before the latest run";
    case kDuplicate:
      return "whose capture is read from another file";
    case kOlderTensorBoardRun:
      return "older than the latest";
    case kRecordingOutsideRun:
      return "of the flight recorder, outside the TensorBoard run";
    case kOutsideRun:
      return "outside the TensorBoard run";
    case kPoorerFormat:
      return "beside one of the same name in a richer format";
    case kSessionStats:
      return "of RunMetadata or StepStats, which is read only when named";
    case kHidden:
      return "with a hidden name";
    case kNoTrace:
      break;
  }
  return "with no trace";
}

std::string SentenceFor(PassedOver::Reason reason, std::vector<std::string> names) {
  std::ranges::sort(names);
  const bool runs = reason == PassedOver::Reason::kOlderTensorBoardRun;
  return fmt::format("passed over {} {}: {}",
                     base::Counted(names.size(), runs ? "TensorBoard run" : "file"),
                     WordsFor(reason), fmt::join(names, ", "));
}

}  // namespace

void PassedOver::Tell(ImportedTrace& imported) const {
  for (const auto& [reason, names] : names_) {
    imported.passed_over.push_back(SentenceFor(reason, names));
    if (reason < Reason::kOutsideRun) imported.trace.notes.push_back(imported.passed_over.back());
  }
}

std::string PassedOver::Joined() const {
  std::string text;
  for (const auto& [reason, names] : names_) text.append("; ").append(SentenceFor(reason, names));
  return text;
}

}  // namespace stepscope::internal::importers
