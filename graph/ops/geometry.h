// Arithmetic on shapes that shape functions and kernels share. Sizes may be kUnknownSize, and
// everything here throws Error for what does not fit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

std::int64_t AddSizes(std::int64_t a, std::int64_t b);
std::int64_t MultiplySizes(std::int64_t a, std::int64_t b);
std::int64_t ProductOf(const Shape& sizes);

inline bool MayBeEqual(std::int64_t a, std::int64_t b) {
  return a == b || a == kUnknownSize || b == kUnknownSize;
}

/// Null unless all of them are known. It borrows `shape`.
inline const Shape* KnownSizes(const PartialShape& shape) {
  return shape.sizes && std::ranges::count(*shape.sizes, kUnknownSize) == 0 ? &*shape.sizes
                                                                            : nullptr;
}
inline bool IsComplete(const PartialShape& shape) { return KnownSizes(shape) != nullptr; }

/// All that is known of two shapes that must be equal.
Shape Merge(const Shape& a, const Shape& b);

/// As NumPy broadcasts.
STEPSCOPE_API Shape Broadcast(const Shape& a, const Shape& b);
STEPSCOPE_API bool CanBroadcast(const Shape& a, const Shape& b);
/// The axes of their result along which `own` is repeated. None if the two are the same.
STEPSCOPE_API Shape BroadcastAxes(const Shape& own, const Shape& other);

/// The shape of an input, which must have this rank, or at least it.
const Shape& InputOfRank(const ShapeContext& context, std::size_t input, std::int64_t rank);
const Shape& InputOfRankAtLeast(const ShapeContext& context, std::size_t input, std::int64_t rank);

/// The elements of an input that must hold a shape.
Shape SizesIn(const ShapeContext& context, std::size_t input);

/// A negative axis counts from the end.
STEPSCOPE_API std::int64_t CheckedAxis(std::int64_t axis, std::int64_t rank);

/// 1 for each axis of input 0 that input 1 names, and 0 for the others.
STEPSCOPE_API Shape ChosenAxes(const ShapeContext& context);

/// What a strided slice takes along each axis of its input, and the shape that it gives that.
struct SliceGeometry {
  Shape starts;
  Shape steps;
  Shape counts;
  Shape result;
};

/// From inputs 1 to 3 and the masks.
STEPSCOPE_API SliceGeometry StridedSliceOf(const ShapeContext& context, const Shape& input);

/// A gather's axes, counted from the front, and the shape of its result.
struct GatherAxes {
  std::int64_t batch_rank;
  std::int64_t axis;
  Shape result;
};

STEPSCOPE_API GatherAxes GatherAxesOf(const Shape& params, const Shape& indices, std::int64_t axis,
                                      std::int64_t batch_rank);

/// The axis that an op's "data_format" gives to channels.
STEPSCOPE_API std::int64_t ChannelAxis(const ShapeContext& context, std::int64_t rank);

/// A window that slides over a batch of images.
struct Window {
  struct Axis {
    std::int64_t input;
    std::int64_t output;
    std::int64_t size;
    std::int64_t stride;
    std::int64_t dilation;
    std::int64_t padding;  ///< Before the first element.
  };

  /// The shape of the result, in the op's data format.
  [[nodiscard]] Shape Result(std::int64_t depth) const {
    return channels_first ? Shape{batch, depth, rows.output, columns.output}
                          : Shape{batch, rows.output, columns.output, depth};
  }

  bool channels_first;
  std::int64_t batch;
  std::int64_t channels;
  Axis rows;
  Axis columns;
};

/// From the op's strides, dilations, padding and data format.
STEPSCOPE_API Window ConvolutionWindow(const ShapeContext& context, const Shape& images,
                                       const Shape& filter);
STEPSCOPE_API Window PoolingWindow(const ShapeContext& context, const Shape& images);

/// How many channels a MaxPool takes as one, if its window lies across them alone; otherwise 1.
STEPSCOPE_API std::int64_t ChannelWindow(const ShapeContext& context);

/// An Einsum equation with its labels numbered, and each axis of an ellipsis labelled too.
struct EinsumGeometry {
  std::vector<Shape> inputs;  ///< The label of each axis.
  Shape output;
  Shape sizes;  ///< Of each label.
};

STEPSCOPE_API EinsumGeometry EinsumOf(const ShapeContext& context);

}  // namespace stepscope::internal::graph
