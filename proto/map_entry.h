#pragma once

#include <cstdint>

namespace stepscope::internal::proto {

/// On the wire, a protobuf map is a repeated message of these two fields.
struct MapEntry {
  static constexpr std::uint32_t kKey = 1, kValue = 2;
};

}  // namespace stepscope::internal::proto
