// The field numbers of TensorFlow's TensorShapeProto.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto {

struct TensorShapeFields {
  static constexpr std::uint32_t kDim = 2, kUnknownRank = 3, kSizeInDim = 1;
};

}  // namespace stepscope::internal::proto
