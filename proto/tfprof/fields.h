// The field numbers of tfprof's messages, and of the parts of others that only it reads. Numbers
// from 1000 up are our own; other readers pass over them.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::tfprof {

struct NodeStats {
  static constexpr std::uint32_t kOpEndMicros = 4, kOutput = 7, kMemoryStats = 12;
};

struct AllocatorUse {
  static constexpr std::uint32_t kTotal = 2, kPeak = 3, kLive = 4, kInUse = 5;
};

struct MemoryStats {
  static constexpr std::uint32_t kTemp = 1, kPersistent = 3;
};

struct NodeOutput {
  static constexpr std::uint32_t kSlot = 1, kDescription = 3, kShapeInDescription = 2,
                                 kAllocationInDescription = 4;
};

struct OutputAllocation {
  static constexpr std::uint32_t kRequested = 1, kAllocated = 2, kAddress = 6;
};

struct Attr {
  static constexpr std::uint32_t kString = 2, kType = 6;
};

struct OpLog {
  static constexpr std::uint32_t kEntries = 1, kStrings = 2;
};

struct OpLogEntry {
  static constexpr std::uint32_t kName = 1, kFloatOps = 2, kTypes = 3, kCode = 4;
};

struct Code {
  static constexpr std::uint32_t kFrames = 1;
};

/// Logs from before TensorFlow 1.4 have the strings themselves, and later ones their ids.
struct CodeFrame {
  static constexpr std::uint32_t kFile = 1, kLine = 2, kFunction = 3, kFileId = 6, kFunctionId = 7;
};

struct ProfileFile {
  static constexpr std::uint32_t kNodes = 1, kHasStacks = 2, kSteps = 3, kStrings = 4,
                                 kMissesStreams = 5, kNotes = 1000, kParameterNotes = 1001,
                                 kFlopNotes = 1002;
};

struct SavedNode {
  static constexpr std::uint32_t kName = 1, kInputs = 2, kShape = 4, kTypes = 5, kDevice = 6,
                                 kHostDevice = 7, kFloatOps = 8, kOp = 9, kCode = 10, kAttrs = 11,
                                 kSteps = 12, kId = 13, kOutputOfSource = 14, kOutputShapes = 15,
                                 kBytes = 1000, kUncounted = 1001, kOutputOfInput = 1002;
};

struct SavedStep {
  static constexpr std::uint32_t kRunCount = 1, kStart = 2, kEnd = 3, kAcceleratorTimes = 4,
                                 kCpuTimes = 5, kDevices = 6, kMemory = 7, kAllocations = 11;
};

/// Of an ExecTime's tuples, and of a tuple's integers.
inline constexpr std::uint32_t kItems = 1;

struct SavedMemory {
  static constexpr std::uint32_t kMicros = 1, kHostTemp = 2, kHostPersistent = 3,
                                 kAcceleratorTemp = 4, kAcceleratorPersistent = 5, kRequested = 6,
                                 kPeak = 7, kResidual = 8, kOutput = 9, kInUse = 10, kOutputs = 11,
                                 kBytesInOutput = 1, kAddressInOutput = 2;
};

/// A figure's own and total field in GraphNodeProto, and the same in MultiGraphNodeProto.
struct ResultFields {
  std::uint32_t own, total, multi_own, multi_total;
};

struct Result {
  static constexpr std::uint32_t kName = 1, kDevices = 10, kChildren = 12, kInputShapes = 16,
                                 kRunCount = 21, kTotalRunCount = 22, kTotalDefinitionCount = 23,
                                 kNodesInMulti = 10, kChildrenInMulti = 11;
  static constexpr ResultFields kParameters{4, 8, 4, 8}, kFloatOps{13, 14, 5, 9},
      kMicros{2, 6, 2, 6}, kAcceleratorMicros{17, 19, 12, 14}, kCpuMicros{18, 20, 13, 15},
      kRequested{3, 7, 3, 7}, kPeak{24, 27, 16, 19}, kResidual{25, 28, 17, 20},
      kOutput{26, 29, 18, 21};
};

struct Advice {
  static constexpr std::uint32_t kCheckers = 1, kReportsInChecker = 2;
};

}  // namespace stepscope::internal::proto::tfprof
