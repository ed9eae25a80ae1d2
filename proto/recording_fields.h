// The field numbers of a recording's metadata. docs/recording-format.md has the schema.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::metadata {

struct Root {
  static constexpr std::uint32_t kProcessId = 1, kParentPid = 2, kJob = 3, kAttempt = 4, kRank = 5,
                                 kWorldSize = 6, kTrigger = 7, kSources = 8, kIsIncomplete = 9,
                                 kStartUnixNs = 10;
};

struct Source {
  static constexpr std::uint32_t kId = 1, kNotes = 2, kNoteIfUnclosed = 3, kAttributes = 4,
                                 kDevices = 5;
};

struct Device {
  static constexpr std::uint32_t kNumber = 1, kAttributes = 2;
};

struct Attribute {
  static constexpr std::uint32_t kKey = 1, kInteger = 2, kDouble = 3, kText = 4;
};

}  // namespace stepscope::internal::proto::metadata
