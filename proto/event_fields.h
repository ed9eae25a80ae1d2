// The field numbers of the messages in TensorBoard's event files.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::tf_event {

struct Event {
  static constexpr std::uint32_t kWallTime = 1, kStep = 2, kFileVersion = 3, kGraphDef = 4,
                                 kSummary = 5, kTaggedRunMetadata = 8;
};

struct TaggedRunMetadata {
  static constexpr std::uint32_t kTag = 1, kBytes = 2;
};

struct Summary {
  static constexpr std::uint32_t kValue = 1;
};

struct Value {
  static constexpr std::uint32_t kTag = 1, kSimpleValue = 2, kHistogram = 5, kTensor = 8,
                                 kMetadata = 9;
};

struct Metadata {
  static constexpr std::uint32_t kPluginData = 1;
};

struct Plugin {
  static constexpr std::uint32_t kName = 1;
};

struct Tensor {
  static constexpr std::uint32_t kDtype = 1, kStringValue = 8;
  static constexpr std::int32_t kStringType = 7;
};

struct Histogram {
  static constexpr std::uint32_t kMin = 1, kMax = 2, kNum = 3, kSum = 4, kSumSquares = 5,
                                 kBucketLimit = 6, kBucket = 7;
};

}  // namespace stepscope::internal::proto::tf_event
