// The private side of Tensor, which tensor.cc implements.
#pragma once

#include <cstdint>
#include <memory>

#include "runtime/tensors/allocator.h"
#include "stepscope/tensor.h"

namespace stepscope::internal::runtime {

/// What the runtime may do with a tensor, and users may not.
struct TensorAccess {
  static Tensor Allocate(Allocator& allocator, const OpName& op_name, DType dtype,
                         const Shape& shape);
  static Tensor MakeHandle(Allocator& allocator, std::shared_ptr<Variable> variable);
  static Tensor MakeList(Allocator& allocator, std::shared_ptr<TensorList> list);

  /// Null if it was default-constructed or moved from.
  static Block* BlockOf(const Tensor& tensor) { return static_cast<Block*>(tensor.bytes_.get()); }
  static bool IsOnlyOwner(const Tensor& tensor) { return tensor.bytes_.IsOnlyOwner(); }
  static void Release(Tensor& tensor) { tensor.bytes_ = {}; }
  static std::int64_t BytesOf(const Tensor& tensor) {
    return BlockOf(tensor) == nullptr ? 0 : BlockOf(tensor)->bytes;
  }

 private:
  static Tensor MakeOpaque(Allocator& allocator, DType dtype);
};

/// Sets the elements of a tensor that is of the literal's type and shape.
void FillFromLiteral(const TensorLiteral& literal, Tensor& tensor);

}  // namespace stepscope::internal::runtime
