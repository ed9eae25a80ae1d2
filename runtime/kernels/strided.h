// Walks over tensors whose elements lie at any strides. Strides and offsets count elements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>

#include "stepscope/kernel.h"

namespace stepscope::internal::runtime {

Shape RowMajorStrides(const Shape& shape);

/// The strides that repeat a tensor of `shape` to fill one of `rank` axes.
Shape BroadcastStrides(const Shape& shape, std::size_t rank);

/// A shape as the elements before an axis, along it, and after it.
struct AxisSplit {
  AxisSplit(const Shape& shape, std::size_t axis)
      : outer(ElementCount(shape.Slice(0, axis))),
        size(shape[axis]),
        inner(ElementCount(shape.From(axis + 1))) {}

  /// Where one of the `outer * inner` lines along the axis starts.
  [[nodiscard]] std::int64_t LineStart(std::int64_t line) const {
    return (line / inner * size * inner) + (line % inner);
  }

  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;
};

/// Visits the positions of a box in row-major order, in up to four tensors at once, in rows that
/// are as long as the strides allow.
class RowWalk {
 public:
  using Offsets = std::array<std::int64_t, 4>;
  using Visit = std::function<void(const Offsets& starts, std::int64_t length)>;

  /// `strides` has those of each tensor.
  RowWalk(const Shape& sizes, std::initializer_list<Shape> strides);

  [[nodiscard]] std::int64_t size() const { return size_; }

  /// From one element of a row to the next.
  [[nodiscard]] std::int64_t step(std::size_t tensor) const { return strides_[tensor][0]; }

  /// The positions from `first` up to `last`.
  void ForEachRow(std::int64_t first, std::int64_t last, const Visit& visit) const;

  /// All positions, on several threads if that pays.
  void ForEachRow(KernelContext& context, const Visit& visit) const;

 private:
  std::int64_t size_ = 1;
  Shape sizes_;  // innermost first, as the strides are
  std::array<Shape, 4> strides_;
};

struct Strided {
  std::int64_t offset;
  Shape strides;
};

/// Copies a box of elements from `source` to memory of the same type. No two may go to one place.
void CopyBox(KernelContext& context, const Shape& sizes, const Tensor& source, const Strided& from,
             void* destination, const Strided& to);

/// A new tensor that holds a box of `source`'s elements.
Tensor Gathered(KernelContext& context, const Shape& sizes, const Tensor& source,
                const Strided& from);

/// With axis `order[i]` as its axis i. It shares the elements if they need not move.
Tensor Transposed(KernelContext& context, const Tensor& source, const Shape& order);

/// Allocates an output, and fills it with zeros.
void* AllocateZeros(KernelContext& context, std::size_t output);

}  // namespace stepscope::internal::runtime
