// The field numbers of the parts of Perfetto's trace format that we write.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::perfetto {

inline constexpr std::uint32_t kPacket = 1;

struct Packet {
  static constexpr std::uint32_t kTimestamp = 8, kSequenceId = 10, kTrackEvent = 11,
                                 kInternedData = 12, kSequenceFlags = 13, kTrackDescriptor = 60;
  static constexpr std::uint32_t kStateClearedFlag = 1, kNeedsStateFlag = 2;
};

struct TrackDescriptor {
  static constexpr std::uint32_t kUuid = 1, kName = 2, kProcess = 3, kThread = 4, kParentUuid = 5,
                                 kCounter = 8;
};

struct ProcessDescriptor {
  static constexpr std::uint32_t kPid = 1, kName = 6, kLabels = 8;
};

struct ThreadDescriptor {
  static constexpr std::uint32_t kPid = 1, kTid = 2, kName = 5;
};

struct TrackEvent {
  static constexpr std::uint32_t kCategoryIids = 3, kAnnotations = 4, kType = 9, kNameIid = 10,
                                 kTrackUuid = 11, kName = 23, kCounterValue = 30,
                                 kDoubleCounterValue = 44, kFlowIds = 47, kTerminatingFlowIds = 48;
  enum Type : std::uint8_t { kBegin = 1, kEnd = 2, kInstant = 3, kCounter = 4 };
};

struct Annotation {
  static constexpr std::uint32_t kNameIid = 1, kBool = 2, kUint = 3, kInt = 4, kDouble = 5,
                                 kString = 6, kName = 10;
};

/// Three lists of entries, each of an id and a name.
struct InternedData {
  static constexpr std::uint32_t kCategories = 1, kEventNames = 2, kAnnotationNames = 3;
  static constexpr std::uint32_t kEntryIid = 1, kEntryName = 2;
};

}  // namespace stepscope::internal::proto::perfetto
