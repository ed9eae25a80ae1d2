// Kernels that make tensors and move their elements about. Most never look at an element's value.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/strided.h"
#include "runtime/tensors/tensor_access.h"

namespace stepscope::internal::runtime {
namespace {

void Const(KernelContext& context) {
  context.SetOutput(0, context.State([&] {
    const TensorLiteral& literal = context.Attr("value").AsTensor();
    auto tensor = std::make_shared<Tensor>(context.AllocateTemporary(literal.dtype, literal.shape));
    FillFromLiteral(literal, *tensor);
    return tensor;
  }));
}

void Placeholder(KernelContext& /*context*/) {
  throw base::InvalidArgument("it has a value only when it is fed");
}

void PassOn(KernelContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i) context.SetOutput(i, context.input(i));
}

void Reshape(KernelContext& context) {
  context.SetOutput(0, context.input(0).Reshaped(context.OutputShape(0)));
}

void Shapes(KernelContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i)
    SetIntegers(context, i, context.InputShape(i));
}

void Size(KernelContext& context) { SetIntegers(context, 0, {context.input(0).size()}); }
void Rank(KernelContext& context) { SetIntegers(context, 0, {context.InputShape(0).rank()}); }

// Allocates output 0, with `value` everywhere.
void* FillWith(KernelContext& context, const Tensor& value) {
  void* const out = context.AllocateOutputBytes(0);
  CopyBox(context, {ElementCount(context.OutputShape(0))}, value, {0, {0}}, out, {0, {1}});
  return out;
}

void Fill(KernelContext& context) { FillWith(context, context.input(1)); }
void ZerosLike(KernelContext& context) { AllocateZeros(context, 0); }

void OnesLike(KernelContext& context) {
  graph::AllTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    std::ranges::fill(context.AllocateOutput<T>(0), T{1});
  });
}

template <typename T>
std::int64_t RangeLength(T start, T limit, T delta) {
  if (delta == 0 || !(delta > 0 ? start <= limit : start >= limit)) {
    throw base::InvalidArgument("steps of {} do not lead from {} to {}", delta, start, limit);
  }
  using Wide = std::conditional_t<std::is_integral_v<T>, long double, T>;
  const Wide length = std::ceil(
      std::abs((static_cast<Wide>(limit) - static_cast<Wide>(start)) / static_cast<Wide>(delta)));
  if (!(length < static_cast<Wide>(0x1p62))) {
    throw Error(ErrorCode::kResourceExhausted, "the range is too long for any memory");
  }
  return static_cast<std::int64_t>(length);
}

void Range(KernelContext& context) {
  graph::NumberTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const T start = *InputData<T>(context, 0);
    const T delta = *InputData<T>(context, 2);
    context.SetOutputShape(0, {RangeLength(start, *InputData<T>(context, 1), delta)});
    std::int64_t i = 0;
    for (T& value : context.AllocateOutput<T>(0)) value = start + (static_cast<T>(i++) * delta);
  });
}

std::vector<std::int64_t> IndicesIn(const Tensor& tensor) {
  std::vector<std::int64_t> indices;
  graph::IndexTypes::Dispatch(tensor.dtype(), [&]<typename T>(T /*zero*/) {
    indices.assign(tensor.values<T>().begin(), tensor.values<T>().end());
  });
  return indices;
}

void OneHot(KernelContext& context) {
  char* const out = static_cast<char*>(FillWith(context, context.input(3)));
  const Shape& shape = context.OutputShape(0);
  const AxisSplit split(shape, graph::CheckedAxis(context.Attr("axis").AsInt(), shape.rank()));
  const std::string_view on = context.input(2).bytes();
  const std::vector<std::int64_t> indices = IndicesIn(context.input(0));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] < 0 || indices[i] >= split.size) continue;
    const std::int64_t at = split.LineStart(i) + (indices[i] * split.inner);
    on.copy(out + (at * on.size()), on.size());
  }
}

// Lays the first `count` inputs side by side along an axis of output 0.
void Join(KernelContext& context, std::size_t count, std::int64_t axis) {
  void* const out = context.AllocateOutputBytes(0);
  const AxisSplit whole(context.OutputShape(0),
                        graph::CheckedAxis(axis, context.OutputShape(0).rank()));
  if (whole.outer == 0) return;
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::int64_t width = context.input(i).size() / whole.outer;
    CopyBox(context, {whole.outer, width}, context.input(i), {0, {width, 1}}, out,
            {offset, {whole.size * whole.inner, 1}});
    offset += width;
  }
}

void Concat(KernelContext& context) {
  Join(context, context.input_count() - 1, context.Integer(context.input_count() - 1));
}

void Pack(KernelContext& context) {
  Join(context, context.input_count(), context.Attr("axis").AsInt());
}

// Deals an input out to the outputs, along an axis.
void Cut(KernelContext& context, const Tensor& input, std::int64_t axis) {
  const AxisSplit whole(input.shape(), graph::CheckedAxis(axis, input.shape().rank()));
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    const std::int64_t width =
        whole.outer == 0 ? 0 : ElementCount(context.OutputShape(i)) / whole.outer;
    CopyBox(context, {whole.outer, width}, input, {offset, {whole.size * whole.inner, 1}},
            context.AllocateOutputBytes(i), {0, {width, 1}});
    offset += width;
  }
}

void Unpack(KernelContext& context) {
  Cut(context, context.input(0), context.Attr("axis").AsInt());
}
void Split(KernelContext& context) { Cut(context, context.input(1), context.Integer(0)); }
void SplitV(KernelContext& context) { Cut(context, context.input(0), context.Integer(2)); }

void ConcatOffset(KernelContext& context) {
  const Shape first = context.Integers(1);
  const std::int64_t axis = graph::CheckedAxis(context.Integer(0), first.rank());
  Shape offset = Shape::Filled(first.size(), 0);
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    const Shape shape = context.Integers(i + 1);
    if (shape.Without(axis) != first.Without(axis)) {
      throw base::InvalidArgument("cannot join {} and {} along axis {}", ToString(first),
                                  ToString(shape), axis);
    }
    SetIntegers(context, i, offset);
    offset[axis] += shape[axis];
  }
}

// Where the elements from `starts` on, at `steps`, lie in a tensor of `shape`.
Strided BoxIn(const Shape& shape, const Shape& starts, const Shape& steps) {
  Strided box{.offset = 0, .strides = RowMajorStrides(shape)};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    box.offset += starts[axis] * box.strides[axis];
    box.strides[axis] *= steps[axis];
  }
  return box;
}

void SetBox(KernelContext& context, const Shape& sizes, const Strided& from) {
  const Tensor& input = context.input(0);
  const bool is_whole = sizes == input.shape() && from.strides == RowMajorStrides(sizes);
  context.SetOutput(
      0,
      (is_whole ? input : Gathered(context, sizes, input, from)).Reshaped(context.OutputShape(0)));
}

void Slice(KernelContext& context) {
  const Shape& shape = context.InputShape(0);
  SetBox(context, context.OutputShape(0),
         BoxIn(shape, context.Integers(1), Shape::Filled(shape.size(), 1)));
}

void StridedSlice(KernelContext& context) {
  const graph::SliceGeometry slice = graph::StridedSliceOf(context, context.InputShape(0));
  SetBox(context, slice.counts, BoxIn(context.InputShape(0), slice.starts, slice.steps));
}

void StridedSliceGrad(KernelContext& context) {
  void* const out = AllocateZeros(context, 0);
  const graph::SliceGeometry slice = graph::StridedSliceOf(context, context.OutputShape(0));
  CopyBox(context, slice.counts, context.input(4), {0, RowMajorStrides(slice.counts)}, out,
          BoxIn(context.OutputShape(0), slice.starts, slice.steps));
}

void Reverse(KernelContext& context) {
  const Shape& shape = context.InputShape(0);
  const Shape reversed = graph::ChosenAxes(context);
  Shape starts;
  Shape steps;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    starts.push_back(reversed[axis] == 0 ? 0 : shape[axis] - 1);
    steps.push_back(reversed[axis] == 0 ? 1 : -1);
  }
  SetBox(context, shape, BoxIn(shape, starts, steps));
}

void Tile(KernelContext& context) {
  void* const out = context.AllocateOutputBytes(0);
  if (ElementCount(context.OutputShape(0)) == 0) return;
  const Shape& shape = context.InputShape(0);
  const Shape multiples = context.Integers(1);
  const Shape input_strides = RowMajorStrides(shape);
  Shape sizes;
  Shape strides;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    sizes.Append(Shape{multiples[axis], shape[axis]});
    strides.Append(Shape{0, input_strides[axis]});
  }
  CopyBox(context, sizes, context.input(0), {0, strides}, out, {0, RowMajorStrides(sizes)});
}

void Transpose(KernelContext& context) {
  Shape order = context.Integers(1);
  for (std::int64_t& axis : order) axis = graph::CheckedAxis(axis, order.rank());
  context.SetOutput(0, Transposed(context, context.input(0), order));
}

void InvertPermutation(KernelContext& context) {
  const std::vector<std::int64_t> order = IndicesIn(context.input(0));
  Shape inverse = Shape::Filled(order.size(), -1);
  for (std::int64_t i = 0; i < inverse.rank(); ++i) {
    if (order[i] < 0 || order[i] >= inverse.rank() || inverse[order[i]] != -1) {
      throw base::InvalidArgument("this is no permutation: {} is out of range or repeated",
                                  order[i]);
    }
    inverse[order[i]] = i;
  }
  SetIntegers(context, 0, inverse);
}

void Pad(KernelContext& context) {
  void* const out =
      context.input_count() == 3 ? FillWith(context, context.input(2)) : AllocateZeros(context, 0);
  const Shape& shape = context.InputShape(0);
  const Shape pads = context.Integers(1);
  Shape starts;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) starts.push_back(pads[2 * axis]);
  CopyBox(context, shape, context.input(0), {0, RowMajorStrides(shape)}, out,
          BoxIn(context.OutputShape(0), starts, Shape::Filled(shape.size(), 1)));
}

void Band(KernelContext& context) {
  char* const out = static_cast<char*>(AllocateZeros(context, 0));
  const Tensor& input = context.input(0);
  const std::int64_t rows = input.shape()[input.shape().size() - 2];
  const std::int64_t columns = input.shape().back();
  const std::int64_t below = context.Integer(1) < 0 ? rows : std::min(context.Integer(1), rows);
  const std::int64_t above =
      context.Integer(2) < 0 ? columns : std::min(context.Integer(2), columns);
  const std::size_t width = ElementBytes(input.dtype());
  for (std::int64_t line = 0; line * columns < input.size(); ++line) {
    const std::int64_t first = std::clamp<std::int64_t>((line % rows) - below, 0, columns);
    const std::int64_t last = std::min((line % rows) + above + 1, columns);
    const std::size_t start = ((line * columns) + first) * width;
    input.bytes().copy(out + start, (last - first) * width, start);
  }
}

void BroadcastTo(KernelContext& context) {
  const Shape& shape = context.OutputShape(0);
  SetBox(context, shape, {0, BroadcastStrides(context.InputShape(0), shape.size())});
}

// The elements of whole, uncropped images in the order of their batched form, and where in them the
// images without margins lie.
struct BlockLayout {
  BlockLayout(const KernelContext& context, const Shape& batched, const Shape& images)
      : whole(batched) {
    const Shape blocks = context.Integers(1);
    const Shape margins = context.Integers(2);
    Shape starts = Shape::Filled(whole.size(), 0);
    whole[0] = images[0];
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      whole[i + 1] *= blocks[i];
      starts[i + 1] = margins[2 * i];
    }
    inside = BoxIn(whole, starts, Shape::Filled(whole.size(), 1));
    sizes = blocks;
    sizes.Append(Shape{images[0]}).Append(batched.From(1));
    order.strides = inside.strides.Slice(1, blocks.size() + 1).Append(inside.strides);
    for (std::size_t i = 0; i < blocks.size(); ++i)
      order.strides[blocks.size() + 1 + i] *= blocks[i];
  }

  Shape whole;
  Strided inside{};
  Shape sizes;
  Strided order{};
};

void SpaceToBatch(KernelContext& context) {
  void* const out = context.AllocateOutputBytes(0);
  if (ElementCount(context.OutputShape(0)) == 0) return;
  const Shape& shape = context.InputShape(0);
  const BlockLayout layout(context, context.OutputShape(0), shape);
  Tensor padded = context.AllocateTemporary(ResultType(context), layout.whole);
  std::memset(padded.mutable_data(), 0, padded.bytes().size());
  CopyBox(context, shape, context.input(0), {0, RowMajorStrides(shape)}, padded.mutable_data(),
          layout.inside);
  CopyBox(context, layout.sizes, padded, layout.order, out, {0, RowMajorStrides(layout.sizes)});
}

void BatchToSpace(KernelContext& context) {
  const BlockLayout layout(context, context.InputShape(0), context.OutputShape(0));
  Tensor whole = context.AllocateTemporary(ResultType(context), layout.whole);
  CopyBox(context, layout.sizes, context.input(0), {0, RowMajorStrides(layout.sizes)},
          whole.mutable_data(), layout.order);
  context.SetOutput(0, Gathered(context, context.OutputShape(0), whole, layout.inside));
}

void BroadcastArgs(KernelContext& context) {
  SetIntegers(context, 0, graph::Broadcast(context.Integers(0), context.Integers(1)));
}

void BroadcastGradientArgs(KernelContext& context) {
  for (std::size_t i = 0; i < 2; ++i) {
    const Shape axes = graph::BroadcastAxes(context.Integers(i), context.Integers(1 - i));
    context.SetOutputShape(i, {axes.rank()});
    SetIntegers(context, i, axes);
  }
}

void GatherRows(KernelContext& context) { Gather(context, context.input(0), 0, 0); }

void GatherAlongAxis(KernelContext& context) {
  Gather(context, context.input(0), context.Integer(2), context.Attr("batch_dims").AsInt());
}

void DynamicStitch(KernelContext& context) {
  const std::size_t count = context.input_count() / 2;
  Shape shape = context.OutputShape(0);
  shape[0] = 0;
  for (std::size_t i = 0; i < count; ++i) {
    for (const std::int64_t index : context.input(i).values<std::int32_t>()) {
      if (index < 0) throw base::InvalidArgument("index {} is out of range", index);
      shape[0] = std::max(shape[0], index + 1);
    }
  }
  context.SetOutputShape(0, shape);
  char* const out = static_cast<char*>(AllocateZeros(context, 0));
  const std::size_t row = ElementCount(shape.From(1)) * ElementBytes(ResultType(context));
  for (std::size_t i = 0; i < count; ++i) {
    std::size_t taken = 0;
    for (const std::int64_t index : context.input(i).values<std::int32_t>()) {
      taken += context.input(count + i).bytes().copy(out + (index * row), row, taken);
    }
  }
}

constexpr BuiltInKernel kArrayKernels[] = {
    {"Const", Const, "dtype", graph::AllTypes::kMembers, KernelCost::kTrivial},
    Trivial("Placeholder", Placeholder),
    Trivial("PlaceholderWithDefault", PassOn),
    Trivial("Identity", PassOn),
    Trivial("IdentityN", PassOn),
    Trivial("Snapshot", PassOn),
    Trivial("StopGradient", PassOn),
    Trivial("PreventGradient", PassOn),
    Trivial("EnsureShape", PassOn),
    Trivial("NoOp", PassOn),
    Trivial("Reshape", Reshape),
    Trivial("ExpandDims", Reshape),
    Trivial("Squeeze", Reshape),
    Trivial("Shape", Shapes),
    Trivial("ShapeN", Shapes),
    Trivial("Size", Size),
    Trivial("Rank", Rank),
    Trivial("ConcatOffset", ConcatOffset),
    Trivial("BroadcastArgs", BroadcastArgs),
    Trivial("BroadcastGradientArgs", BroadcastGradientArgs),
    For<graph::AllTypes>("Fill", Fill),
    For<graph::AllTypes>("ZerosLike", ZerosLike),
    For<graph::AllTypes>("OnesLike", OnesLike),
    For<graph::NumberTypes>("Range", Range, "Tidx"),
    For<graph::AllTypes>("OneHot", OneHot),
    For<graph::AllTypes>("ConcatV2", Concat),
    For<graph::AllTypes>("Pack", Pack),
    For<graph::AllTypes>("Unpack", Unpack),
    For<graph::AllTypes>("Split", Split),
    For<graph::AllTypes>("SplitV", SplitV),
    For<graph::AllTypes>("Slice", Slice),
    For<graph::AllTypes>("StridedSlice", StridedSlice),
    For<graph::AllTypes>("StridedSliceGrad", StridedSliceGrad),
    For<graph::AllTypes>("ReverseV2", Reverse),
    For<graph::AllTypes>("Tile", Tile),
    For<graph::AllTypes>("Transpose", Transpose),
    For<graph::IndexTypes>("InvertPermutation", InvertPermutation),
    For<graph::AllTypes>("Pad", Pad),
    For<graph::AllTypes>("PadV2", Pad),
    For<graph::AllTypes>("MatrixBandPart", Band),
    For<graph::AllTypes>("BroadcastTo", BroadcastTo),
    For<graph::AllTypes>("SpaceToBatchND", SpaceToBatch),
    For<graph::AllTypes>("BatchToSpaceND", BatchToSpace),
    For<graph::AllTypes>("Gather", GatherRows, "Tparams"),
    For<graph::AllTypes>("GatherV2", GatherAlongAxis, "Tparams"),
    For<graph::AllTypes>("DynamicStitch", DynamicStitch),
};

}  // namespace

void SetIntegers(KernelContext& context, std::size_t output, const Shape& values) {
  graph::IndexTypes::Dispatch(context.node().outputs()[output].dtype, [&]<typename T>(T /*zero*/) {
    T* out = context.AllocateOutput<T>(output).data();
    for (const std::int64_t value : values) {
      if (static_cast<T>(value) != value)
        throw base::InvalidArgument("{} does not fit in int32", value);
      *out++ = static_cast<T>(value);
    }
  });
}

void Gather(KernelContext& context, const Tensor& params, std::int64_t axis,
            std::int64_t batch_rank) {
  const graph::GatherAxes axes =
      graph::GatherAxesOf(params.shape(), context.InputShape(1), axis, batch_rank);
  context.SetOutputShape(0, axes.result);
  char* out = static_cast<char*>(context.AllocateOutputBytes(0));
  if (ElementCount(axes.result) == 0) return;
  const AxisSplit split(params.shape(), axes.axis);
  const std::vector<std::int64_t> indices = IndicesIn(context.input(1));
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= split.size) {
      throw base::InvalidArgument("index {} is out of range for axis {} of {}", index, axes.axis,
                                  ToString(params.shape()));
    }
  }
  const std::int64_t batches = ElementCount(params.shape().Slice(0, axes.batch_rank));
  const std::int64_t per_batch = std::ssize(indices) / batches;
  const std::size_t row = split.inner * ElementBytes(params.dtype());
  const char* const in = params.bytes().data();
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    const std::int64_t batch = outer / (split.outer / batches);
    for (const std::int64_t index : std::span(indices).subspan(batch * per_batch, per_batch)) {
      std::memcpy(out, in + (((outer * split.size) + index) * row), row);
      out += row;
    }
  }
}

std::span<const BuiltInKernel> ArrayKernels() { return kArrayKernels; }

}  // namespace stepscope::internal::runtime
