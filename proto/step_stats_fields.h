// The field numbers of TensorFlow's RunMetadata and StepStats.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::step_stats {

inline constexpr std::uint32_t kStepStatsInRunMetadata = 1;
inline constexpr std::uint32_t kDevicesInStepStats = 1;

struct Device {
  static constexpr std::uint32_t kName = 1, kNodes = 2, kThreadNames = 3;
};

struct Node {
  static constexpr std::uint32_t kName = 1, kStartMicros = 2, kDurationMicros = 5, kMemory = 6,
                                 kLabel = 8, kThreadId = 10, kStartNanos = 13, kDurationNanos = 16;
};

struct Memory {
  static constexpr std::uint32_t kAllocator = 1, kRecords = 6;
};

struct AllocationRecord {
  static constexpr std::uint32_t kMicros = 1, kBytes = 2;
};

}  // namespace stepscope::internal::proto::step_stats
