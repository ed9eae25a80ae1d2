// The field numbers of the messages in TensorFlow's SavedModels and checkpoints.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::tf_saved {

struct SavedModel {
  static constexpr std::uint32_t kMetaGraphs = 2;
};

struct MetaGraph {
  static constexpr std::uint32_t kInfo = 1, kGraphDef = 2, kSaver = 3, kCollections = 4,
                                 kSignatures = 5, kObjectGraph = 7;
};

struct MetaInfo {
  static constexpr std::uint32_t kOpList = 2, kTags = 4;
};

struct Saver {
  static constexpr std::uint32_t kRestoreOp = 3;
};

struct Collection {
  static constexpr std::uint32_t kNodeList = 1, kBytesList = 2, kListValue = 1;
};

struct VariableDef {
  static constexpr std::uint32_t kName = 1;
};

struct ObjectGraph {
  static constexpr std::uint32_t kNodes = 1, kNodeVariable = 7;
};

struct SavedVariable {
  static constexpr std::uint32_t kTrainable = 3, kName = 6;
};

struct Signature {
  static constexpr std::uint32_t kInputs = 1, kOutputs = 2;
};

struct TensorInfo {
  static constexpr std::uint32_t kName = 1, kDtype = 2, kShape = 3;
};

struct BundleHeader {
  static constexpr std::uint32_t kShards = 1, kEndianness = 2, kVersion = 3;
};

struct Version {
  static constexpr std::uint32_t kProducer = 1, kMinConsumer = 2;
};

struct BundleEntry {
  static constexpr std::uint32_t kDtype = 1, kShape = 2, kShard = 3, kOffset = 4, kSize = 5,
                                 kChecksum = 6, kSlices = 7;
};

struct Slice {
  static constexpr std::uint32_t kExtent = 1, kExtentStart = 1, kExtentLength = 2;
};

}  // namespace stepscope::internal::proto::tf_saved
