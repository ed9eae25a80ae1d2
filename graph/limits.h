// The most that a graph may ask for. A few bytes of one can otherwise stand for any amount.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "stepscope/error.h"
#include "stepscope/tensor_type.h"

namespace stepscope::internal::graph {

inline constexpr std::int64_t kMaxRank = 254;
/// Of one tensor.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 48U;
/// The most tensors in a list of inputs or outputs, and the most elements in a `const` input.
inline constexpr std::int64_t kMaxListLength = 1 << 20;

/// How deep and for how many nodes calls are spelled out, by an analysis or in a SavedModel.
inline constexpr std::size_t kMaxSpelledCallDepth = 64;
inline constexpr std::size_t kMaxSpelledCallNodes = 500'000;

/// Throws Error if there are over kMaxRank sizes.
inline void CheckRank(const Shape& shape) {
  if (shape.rank() <= kMaxRank) return;
  throw Error(ErrorCode::kInvalidArgument, "a tensor has at most " + std::to_string(kMaxRank) +
                                               " axes, not " + std::to_string(shape.size()));
}

/// One number gives a node any count of outputs, and each takes memory. So the nodes of one graph
/// that have more than a few may have only kMaxListLength between them.
class OutputAllowance {
 public:
  static constexpr std::size_t kFew = 8;

  [[nodiscard]] bool Admits(std::size_t outputs) const {
    return outputs <= kFew || outputs <= left_;
  }

  /// Throws Error unless it admits them.
  void Take(std::size_t outputs) {
    if (!Admits(outputs)) {
      throw Error(ErrorCode::kResourceExhausted, "a graph's long lists of outputs may have only " +
                                                     std::to_string(kMaxListLength) +
                                                     " tensors in all");
    }
    if (outputs > kFew) left_ -= outputs;
  }

 private:
  std::size_t left_ = kMaxListLength;
};

}  // namespace stepscope::internal::graph
