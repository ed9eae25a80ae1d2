// Ops that make tensors and move their elements about.
#include <algorithm>
#include <utility>

#include "base/invalid_argument.h"
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

void SetAllOutputs(ShapeContext& context, const Shape& shape) {
  for (std::size_t i = 0; i < context.output_count(); ++i) context.SetOutputShape(i, shape);
}

void ConstShape(ShapeContext& context) {
  const TensorLiteral& value = context.Attr("value").AsTensor();
  if (value.dtype != context.node().outputs()[0].dtype) {
    throw base::InvalidArgument("its value is {}, not {}", ToString(value.dtype),
                                ToString(context.node().outputs()[0].dtype));
  }
  if (!value.shape.empty() && std::ranges::min(value.shape) < 0) {
    throw base::InvalidArgument("its value has shape {}", ToString(value.shape));
  }
  context.SetOutputShape(0, value.shape);
}

void EachUnchanged(ShapeContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.SetOutputShape(i, context.InputShape(i));
  }
}

void EnsuredShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  context.SetOutputShape(0, Merge(input, context.Attr("shape").AsShape().sizes.value_or(input)));
}

void ReshapeShape(ShapeContext& context) {
  if (!context.InputShape(1).empty()) InputOfRank(context, 1, 1);
  const Shape& input = context.InputShape(0);
  Shape wanted = context.Integers(1);
  const auto refuse = [&] {
    return base::InvalidArgument("cannot reshape {} to {}", ToString(input), ToString(wanted));
  };
  if (std::ranges::count(wanted, -1) > 1 || (!wanted.empty() && std::ranges::min(wanted) < -1)) {
    throw refuse();
  }
  if (auto* const open = std::ranges::find(wanted, -1); open != wanted.end()) {
    // With a 0 among the wanted sizes, the open one follows from the sizes that are not 0.
    const bool skip_zeros = std::ranges::count(wanted, 0) > 0;
    std::int64_t total = 1;
    std::int64_t rest = 1;
    for (const std::int64_t size : input)
      total = MultiplySizes(total, skip_zeros && size == 0 ? 1 : size);
    for (const std::int64_t size : wanted)
      rest = MultiplySizes(rest, std::max<std::int64_t>(size, 1));
    if (total != kUnknownSize && !skip_zeros && total % rest != 0) throw refuse();
    if (total != kUnknownSize) *open = total / rest;
  }
  if (!MayBeEqual(ProductOf(input), ProductOf(wanted))) throw refuse();
  context.SetOutputShape(0, wanted);
}

void ExpandDimsShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  context.SetOutputShape(0,
                         input.WithInserted(CheckedAxis(context.Integer(1), input.rank() + 1), 1));
}

void SqueezeShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  Shape axes = context.Attr("squeeze_dims").AsInts();
  if (axes.empty() && std::ranges::count(input, kUnknownSize) > 0) return;
  for (std::int64_t& axis : axes) axis = CheckedAxis(axis, input.rank());
  Shape output;
  for (std::int64_t axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : std::ranges::count(axes, axis) == 0) {
      output.push_back(input[axis]);
    } else if (!MayBeEqual(input[axis], 1)) {
      throw base::InvalidArgument("cannot squeeze axis {} of {}", axis, ToString(input));
    }
  }
  context.SetOutputShape(0, output);
}

void ShapesShape(ShapeContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.SetOutputShape(i, {context.InputShape(i).rank()});
  }
}

void FillShape(ShapeContext& context) {
  if (context.InputShape(1) != Shape{1}) InputOfRank(context, 1, 0);
  context.SetOutputShape(0, SizesIn(context, 0));
}

// The kernel works out the length, from elements that may not be integers.
void RangeShape(ShapeContext& context) {
  for (std::size_t i = 0; i < 3; ++i) {
    if (context.InputShape(i) != Shape{1}) InputOfRank(context, i, 0);
  }
  context.SetOutputShape(0, {kUnknownSize});
}

void OneHotShape(ShapeContext& context) {
  for (std::size_t i = 1; i < 4; ++i) InputOfRank(context, i, 0);
  const Shape& indices = context.InputShape(0);
  const std::int64_t axis = context.Attr("axis").AsInt();
  if (axis < -1) throw base::InvalidArgument("its axis must be -1 or more, not {}", axis);
  context.SetOutputShape(
      0, indices.WithInserted(CheckedAxis(axis, indices.rank() + 1), SizesIn(context, 1)[0]));
}

void ConcatShape(ShapeContext& context) {
  const std::size_t count = context.input_count() - 1;
  const Shape& first = context.InputShape(0);
  const std::int64_t axis = CheckedAxis(context.Integer(count), first.rank());
  Shape others = first.Without(axis);
  std::int64_t total = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Shape& next = context.InputShape(i);
    if (next.size() != first.size() ||
        !std::ranges::equal(next.Without(axis), others, MayBeEqual)) {
      throw base::InvalidArgument("cannot join {} and {} along axis {}", ToString(first),
                                  ToString(next), axis);
    }
    others = Merge(others, next.Without(axis));
    total = AddSizes(total, next[axis]);
  }
  context.SetOutputShape(0, others.WithInserted(axis, total));
}

void ConcatOffsetShape(ShapeContext& context) {
  Shape shape = InputOfRank(context, 1, 1);
  for (std::size_t i = 2; i < context.input_count(); ++i)
    shape = Merge(shape, context.InputShape(i));
  SetAllOutputs(context, shape);
}

void PackShape(ShapeContext& context) {
  Shape shape = context.InputShape(0);
  for (std::size_t i = 1; i < context.input_count(); ++i)
    shape = Merge(shape, context.InputShape(i));
  const std::int64_t axis = CheckedAxis(context.Attr("axis").AsInt(), shape.rank() + 1);
  context.SetOutputShape(0, shape.WithInserted(axis, context.Attr("N").AsInt()));
}

void UnpackShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  const std::int64_t axis = CheckedAxis(context.Attr("axis").AsInt(), input.rank());
  if (!MayBeEqual(input[axis], context.Attr("num").AsInt())) {
    throw base::InvalidArgument("axis {} of {} is not of size {}", axis, ToString(input),
                                context.output_count());
  }
  SetAllOutputs(context, input.Without(axis));
}

void SplitShape(ShapeContext& context) {
  Shape shape = context.InputShape(1);
  const std::int64_t axis = CheckedAxis(context.Integer(0), shape.rank());
  const std::int64_t pieces = context.Attr("num_split").AsInt();
  if (shape[axis] != kUnknownSize) {
    if (shape[axis] % pieces != 0) {
      throw base::InvalidArgument("cannot split axis {} of {} in {}", axis, ToString(shape),
                                  pieces);
    }
    shape[axis] /= pieces;
  }
  SetAllOutputs(context, shape);
}

Shape SplitSizes(const ShapeContext& context, std::int64_t whole) {
  Shape sizes = context.Integers(1);
  if (sizes.size() != context.output_count() || std::ranges::count(sizes, -1) > 1 ||
      std::ranges::min(sizes) < -1) {
    throw base::InvalidArgument("it needs {} sizes, of which one may be -1",
                                context.output_count());
  }
  std::int64_t sum = 0;
  for (const std::int64_t size : sizes) sum = AddSizes(sum, std::max<std::int64_t>(size, 0));
  if (whole == kUnknownSize) return sizes;
  auto* const rest = std::ranges::find(sizes, -1);
  if (rest == sizes.end() ? sum != whole : sum > whole) {
    throw base::InvalidArgument("sizes {} do not add up to {}", ToString(sizes), whole);
  }
  if (rest != sizes.end()) *rest = whole - sum;
  return sizes;
}

void SplitVShape(ShapeContext& context) {
  Shape shape = context.InputShape(0);
  const std::int64_t axis = CheckedAxis(context.Integer(2), shape.rank());
  const Shape sizes = SplitSizes(context, shape[axis]);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    shape[axis] = sizes[i];
    context.SetOutputShape(i, shape);
  }
}

void SliceShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  const Shape begins = context.Integers(1);
  Shape sizes = context.Integers(2);
  bool fits = begins.size() == input.size() && sizes.size() == input.size();
  for (std::size_t axis = 0; fits && axis < input.size(); ++axis) {
    fits = begins[axis] >= 0 && sizes[axis] >= -1;
    if (!fits || input[axis] == kUnknownSize) continue;
    const std::int64_t rest = input[axis] - begins[axis];
    fits = rest >= 0 && sizes[axis] <= rest;
    if (sizes[axis] == -1) sizes[axis] = rest;
  }
  if (!fits) {
    throw base::InvalidArgument("a slice of {} from {} is out of range for {}",
                                ToString(context.Integers(2)), ToString(begins), ToString(input));
  }
  context.SetOutputShape(0, sizes);
}

void StridedSliceShape(ShapeContext& context) {
  context.SetOutputShape(0, StridedSliceOf(context, context.InputShape(0)).result);
}

void StridedSliceGradShape(ShapeContext& context) {
  const Shape whole = SizesIn(context, 0);
  Merge(StridedSliceOf(context, whole).result, context.InputShape(4));
  context.SetOutputShape(0, whole);
}

void TileShape(ShapeContext& context) {
  Shape shape = context.InputShape(0);
  Merge(InputOfRank(context, 1, 1), {shape.rank()});
  const Shape multiples = SizesIn(context, 1);
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = MultiplySizes(shape[i], multiples[i]);
  context.SetOutputShape(0, shape);
}

void TransposeShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  Merge(InputOfRank(context, 1, 1), {input.rank()});
  ChosenAxes(context);
  Shape output;
  for (const std::int64_t axis : context.Integers(1)) {
    output.push_back(input[CheckedAxis(axis, input.rank())]);
  }
  context.SetOutputShape(0, output);
}

void VectorShape(ShapeContext& context) { context.SetOutputShape(0, InputOfRank(context, 0, 1)); }

void ReverseShape(ShapeContext& context) {
  ChosenAxes(context);
  UnchangedShape(context);
}

void PadShape(ShapeContext& context) {
  Shape shape = context.InputShape(0);
  Merge(context.InputShape(1), {shape.rank(), 2});
  if (context.input_count() == 3) InputOfRank(context, 2, 0);
  const Shape pads = context.Integers(1);
  for (std::size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] < 0) throw base::InvalidArgument("a padding cannot be {}", pads[i]);
    shape[i / 2] = AddSizes(shape[i / 2], pads[i]);
  }
  context.SetOutputShape(0, shape);
}

void BandShape(ShapeContext& context) {
  InputOfRank(context, 1, 0);
  InputOfRank(context, 2, 0);
  context.SetOutputShape(0, InputOfRankAtLeast(context, 0, 2));
}

void BroadcastToShape(ShapeContext& context) {
  const Shape wanted = SizesIn(context, 1);
  if (!std::ranges::equal(Broadcast(context.InputShape(0), wanted), wanted, MayBeEqual)) {
    throw base::InvalidArgument("cannot broadcast {} to {}", ToString(context.InputShape(0)),
                                ToString(wanted));
  }
  context.SetOutputShape(0, wanted);
}

void BroadcastArgsShape(ShapeContext& context) {
  context.SetOutputShape(0, {Broadcast(SizesIn(context, 0), SizesIn(context, 1)).rank()});
}

// The sizes of the blocks, and of the margins before and after each of their axes.
std::pair<Shape, Shape> BlocksAndMargins(const ShapeContext& context) {
  InputOfRank(context, 1, 1);
  const Shape blocks = SizesIn(context, 1);
  InputOfRankAtLeast(context, 0, blocks.rank() + 1);
  Merge(context.InputShape(2), {blocks.rank(), 2});
  const Shape margins = context.Integers(2);
  if (blocks.empty() || std::ranges::min(blocks) < 1 || std::ranges::min(margins) < 0) {
    throw base::InvalidArgument("its blocks must be 1 or more, and its margins 0 or more");
  }
  return {blocks, margins};
}

std::int64_t DividedEvenly(std::int64_t size, std::int64_t divisor) {
  if (size == kUnknownSize) return size;
  if (size % divisor != 0)
    throw base::InvalidArgument("a size of {} cannot be divided by {}", size, divisor);
  return size / divisor;
}

void SpaceToBatchShape(ShapeContext& context) {
  const auto [blocks, pads] = BlocksAndMargins(context);
  Shape shape = context.InputShape(0);
  shape[0] = MultiplySizes(shape[0], ProductOf(blocks));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    shape[i + 1] =
        DividedEvenly(AddSizes(shape[i + 1], AddSizes(pads[2 * i], pads[(2 * i) + 1])), blocks[i]);
  }
  context.SetOutputShape(0, shape);
}

void BatchToSpaceShape(ShapeContext& context) {
  const auto [blocks, crops] = BlocksAndMargins(context);
  Shape shape = context.InputShape(0);
  shape[0] = DividedEvenly(shape[0], ProductOf(blocks));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const std::int64_t whole = MultiplySizes(shape[i + 1], blocks[i]);
    const std::int64_t cropped = AddSizes(crops[2 * i], crops[(2 * i) + 1]);
    if (whole == kUnknownSize) continue;
    if (cropped > whole)
      throw base::InvalidArgument("cannot crop {} from a size of {}", cropped, whole);
    shape[i + 1] = whole - cropped;
  }
  context.SetOutputShape(0, shape);
}

void GradientArgsShape(ShapeContext& context) {
  Broadcast(SizesIn(context, 0), SizesIn(context, 1));
  SetAllOutputs(context, {kUnknownSize});
}

void GatherShape(ShapeContext& context) {
  const Shape& params = InputOfRankAtLeast(context, 0, 1);
  const Shape& indices = context.InputShape(1);
  const bool has_axis = context.input_count() == 3;
  const GatherAxes axes = GatherAxesOf(params, indices, has_axis ? context.Integer(2) : 0,
                                       has_axis ? context.Attr("batch_dims").AsInt() : 0);
  context.SetOutputShape(0, axes.result);
}

void StitchShape(ShapeContext& context) {
  const std::size_t count = context.input_count() / 2;
  Shape row;
  for (std::size_t i = 0; i < count; ++i) {
    const Shape& indices = context.InputShape(i);
    const Shape& data = InputOfRankAtLeast(context, count + i, indices.rank());
    Merge(data.Slice(0, indices.size()), indices);
    row = i == 0 ? data.From(indices.size()) : Merge(row, data.From(indices.size()));
  }
  context.SetOutputShape(0, row.WithInserted(0, kUnknownSize));
}

constexpr OpSpec kArrayOps[] = {
    {"Const() -> (output: dtype) where value: tensor", "A constant.", ConstShape},
    {"Placeholder() -> (output: dtype) where shape: shape = ?", "A tensor that each run must feed.",
     ShapeFromAttr},
    {"PlaceholderWithDefault(input: dtype) -> (output: dtype) where shape: shape",
     "Its input, unless the run feeds it.", ShapeFromAttr},
    {"Identity(input: T) -> (output: T)", "Its input.", UnchangedShape},
    {"IdentityN(input: T) -> (output: T) where T: list(type) >= 1", "Its inputs.", EachUnchanged},
    {"Snapshot(input: T) -> (output: T)", "Its input, as it is now.", UnchangedShape},
    {"StopGradient(input: T) -> (output: T)", "Its input, which gradients take as constant.",
     UnchangedShape},
    {"PreventGradient(input: T) -> (output: T) where message: string = ''",
     "Its input, through which no gradient may be taken.", UnchangedShape},
    {"EnsureShape(input: T) -> (output: T) where shape: shape",
     "Its input, which must be of this shape.", EnsuredShape},
    {"Reshape(tensor: T, const shape: Tshape) -> (output: T) where Tshape: index = int32",
     "The same elements in another shape, of which one size may be -1.", ReshapeShape},
    {"ExpandDims(input: T, const dim: Tdim) -> (output: T) where Tdim: index = int32",
     "Adds an axis of size 1.", ExpandDimsShape},
    {"Squeeze(input: T) -> (output: T) where squeeze_dims: list(int) >= 0 = []",
     "Drops these axes of size 1, or all of them.", SqueezeShape},
    {"Shape(input: T) -> (output: out_type) where out_type: index = int32", "A tensor's sizes.",
     ShapesShape},
    {"ShapeN(input: N * T) -> (output: N * out_type) where out_type: index = int32",
     "The sizes of each tensor.", ShapesShape},
    {"Size(input: T) -> (output: out_type) where out_type: index = int32",
     "How many elements a tensor has.", ScalarShape},
    {"Rank(input: T) -> (output: int32)", "How many axes a tensor has.", ScalarShape},
    {"Fill(const dims: index_type, value: T) -> (output: T) where index_type: index = int32",
     "A tensor with one value everywhere.", FillShape},
    {"ZerosLike(x: T) -> (y: T)", "Zeros, in the shape of x.", UnchangedShape},
    {"OnesLike(x: T) -> (y: T)", "Ones, in the shape of x.", UnchangedShape},
    {"Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx) where Tidx: type = int32",
     "Evenly spaced numbers that stop short of the limit.", RangeShape},
    {"OneHot(indices: TI, const depth: int32, on_value: T, off_value: T) -> (output: T) "
     "where axis: int = -1, TI: type = int64",
     "Marks each index along a new axis.", OneHotShape},
    {"ConcatV2(values: N * T, const axis: Tidx) -> (output: T) where N: int >= 2, Tidx: index = "
     "int32",
     "Joins tensors along an axis.", ConcatShape},
    {"ConcatOffset(const concat_dim: int32, const shape: N * shape_type) -> (offset: N * "
     "shape_type) "
     "where N: int >= 2, shape_type: index = int32",
     "Where tensors of these shapes start once they are joined.", ConcatOffsetShape},
    {"Pack(values: N * T) -> (output: T) where axis: int = 0", "Stacks tensors along a new axis.",
     PackShape},
    {"Unpack(value: T) -> (output: num * T) where num: int >= 0, axis: int = 0",
     "A tensor for each position along an axis.", UnpackShape},
    {"Split(const split_dim: int32, value: T) -> (output: num_split * T)",
     "Cuts an axis into equal pieces.", SplitShape},
    {"SplitV(value: T, const size_splits: Tlen, const split_dim: int32) -> (output: num_split * T) "
     "where Tlen: index = int64",
     "Cuts an axis into pieces of these sizes.", SplitVShape},
    {"Slice(input: T, const begin: Index, const size: Index) -> (output: T) where Index: index",
     "A box of elements; a size of -1 takes all the rest.", SliceShape},
    {"StridedSlice(input: T, const begin: Index, const end: Index, const strides: Index) "
     "-> (output: T) where Index: index, begin_mask: int = 0, end_mask: int = 0, "
     "ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0",
     "Indexes and slices as NumPy does.", StridedSliceShape},
    {"StridedSliceGrad(const shape: Index, const begin: Index, const end: Index, "
     "const strides: Index, dy: T) -> (output: T) where Index: index, begin_mask: int = 0, "
     "end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0",
     "Zeros, with dy where the slice lies.", StridedSliceGradShape},
    {"Tile(input: T, const multiples: Tmultiples) -> (output: T) where Tmultiples: index = int32",
     "Repeats a tensor along each axis.", TileShape},
    {"Transpose(x: T, const perm: Tperm) -> (y: T) where Tperm: index = int32",
     "Puts the axes in another order.", TransposeShape},
    {"InvertPermutation(x: T) -> (y: T) where T: index = int32",
     "The permutation that undoes this one.", VectorShape},
    {"ReverseV2(tensor: T, const axis: Tidx) -> (output: T) where Tidx: index = int32",
     "Reverses these axes.", ReverseShape},
    {"Pad(input: T, const paddings: Tpaddings) -> (output: T) where Tpaddings: index = int32",
     "Adds zeros before and after each axis.", PadShape},
    {"PadV2(input: T, const paddings: Tpaddings, constant_values: T) -> (output: T) "
     "where Tpaddings: index = int32",
     "Adds a value before and after each axis.", PadShape},
    {"MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T) "
     "where Tindex: index = int64",
     "Zeros, but for this many diagonals below and above the main one; negative for all.",
     BandShape},
    {"BroadcastTo(input: T, const shape: Tidx) -> (output: T) where Tidx: index = int32",
     "Repeats a tensor to fill a shape.", BroadcastToShape},
    {"SpaceToBatchND(input: T, const block_shape: Tblock_shape, const paddings: Tpaddings) "
     "-> (output: T) where Tblock_shape: index = int32, Tpaddings: index = int32",
     "Pads, and makes a batch of each position in a block. This is how some convolutions dilate.",
     SpaceToBatchShape},
    {"BatchToSpaceND(input: T, const block_shape: Tblock_shape, const crops: Tcrops) "
     "-> (output: T) where Tblock_shape: index = int32, Tcrops: index = int32",
     "Undoes SpaceToBatchND.", BatchToSpaceShape},
    {"BroadcastArgs(const s0: T, const s1: T) -> (r0: T) where T: index = int32",
     "The shape that two shapes broadcast to.", BroadcastArgsShape},
    {"BroadcastGradientArgs(const s0: T, const s1: T) -> (r0: T, r1: T) where T: index = int32",
     "The axes along which each of two shapes is broadcast.", GradientArgsShape},
    {"Gather(params: Tparams, indices: Tindices) -> (output: Tparams) "
     "where validate_indices: bool = true, Tindices: index",
     "The rows at these indices.", GatherShape},
    {"GatherV2(params: Tparams, indices: Tindices, const axis: Taxis) -> (output: Tparams) "
     "where batch_dims: int = 0, Tindices: type, Taxis: index",
     "The slices at these indices along an axis.", GatherShape},
    {"DynamicStitch(indices: N * int32, data: N * T) -> (merged: T)",
     "Puts rows at their indices; of two for one place, the later stays.", StitchShape},
};

}  // namespace

std::span<const OpSpec> ArrayOps() { return kArrayOps; }

}  // namespace stepscope::internal::graph
