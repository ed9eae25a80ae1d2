// Lets a product do the element-wise ops that follow it, while its results are still in the cache.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "runtime/kernels/numeric.h"
#include "stepscope/kernel.h"

namespace stepscope::internal::runtime {

/// What `node` does to a product that arrives as this input, if that is something to fuse.
std::optional<Finish> FinishFor(const CheckedNode& node, std::size_t input);

/// The ops that follow one execution of a product. Their operands' shapes are known only now, so
/// the kernel does as many of the first as it can, and the rest run by themselves.
struct Fusion {
  struct Op {
    const CheckedNode* node;
    Finish finish;
    const Tensor* operand;  ///< Null for an activation.
  };

  std::array<Op, kMaxFusedOps> ops;
  std::size_t count = 0;
  std::size_t done = 0;
};

/// For a kernel that is about to write all of output 0 to `out`, and that promises to apply this.
/// It is for float and double, and has no steps for integers.
template <typename T>
Finishing<T> TakeOnFusedOps(KernelContext& context, const T* out);

}  // namespace stepscope::internal::runtime
