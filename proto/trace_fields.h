// The field numbers of TensorFlow's older Trace message.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::tf_trace {

struct Root {
  static constexpr std::uint32_t kDevices = 1, kEvents = 4;
};

struct Device {
  static constexpr std::uint32_t kName = 1, kId = 2, kResources = 3;
};

struct Resource {
  static constexpr std::uint32_t kName = 1, kId = 2;
};

struct Event {
  static constexpr std::uint32_t kDeviceId = 1, kResourceId = 2, kName = 3, kTimestampPs = 9,
                                 kDurationPs = 10, kArgs = 11;
};

}  // namespace stepscope::internal::proto::tf_trace
