// The field numbers of the parts of pprof's Profile that we write.
#pragma once

#include <cstdint>

namespace stepscope::internal::proto::pprof {

struct Profile {
  static constexpr std::uint32_t kSampleType = 1, kSample = 2, kLocation = 4, kFunction = 5,
                                 kStringTable = 6, kTimeNanos = 9, kDurationNanos = 10,
                                 kComment = 13;
};

struct ValueType {
  static constexpr std::uint32_t kType = 1, kUnit = 2;
};

struct Sample {
  static constexpr std::uint32_t kLocationId = 1, kValue = 2;
};

struct Location {
  static constexpr std::uint32_t kId = 1, kLine = 4, kFunctionIdInLine = 1, kNumberInLine = 2;
};

struct Function {
  static constexpr std::uint32_t kId = 1, kName = 2, kFile = 4;
};

}  // namespace stepscope::internal::proto::pprof
