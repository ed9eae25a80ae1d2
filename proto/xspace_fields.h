// The field numbers of TensorFlow's XSpace, for code that reads or writes it without libprotobuf.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::xspace {

struct Space {
  static constexpr std::uint32_t kPlanes = 1, kErrors = 2, kWarnings = 3, kHostnames = 4;
};

struct Plane {
  static constexpr std::uint32_t kId = 1, kName = 2, kLines = 3, kEventMetadata = 4,
                                 kStatMetadata = 5, kStats = 6;
};

struct Line {
  static constexpr std::uint32_t kId = 1, kName = 2, kTimestampNs = 3, kEvents = 4, kDisplayId = 10,
                                 kDisplayName = 11;
};

struct Event {
  static constexpr std::uint32_t kMetadataId = 1, kOffsetPs = 2, kDurationPs = 3, kStats = 4,
                                 kNumOccurrences = 5;
};

struct Stat {
  static constexpr std::uint32_t kMetadataId = 1, kDouble = 2, kUint64 = 3, kInt64 = 4, kString = 5,
                                 kBytes = 6, kRef = 7;
};

/// XEventMetadata. XStatMetadata has the same first two fields.
struct Metadata {
  static constexpr std::uint32_t kId = 1, kName = 2, kDisplayName = 4, kStats = 5;
};

}  // namespace stepscope::internal::proto::xspace
