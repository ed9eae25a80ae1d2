// Arithmetic: element by element, along axes, and on matrices.
#include <algorithm>

#include "base/invalid_argument.h"
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"

namespace stepscope {

void UnchangedShape(ShapeContext& context) {
  for (std::size_t i = 0; i < context.output_count(); ++i) {
    context.SetOutputShape(i, context.InputShape(0));
  }
}

void BroadcastShape(ShapeContext& context) {
  const Shape* shape = &context.InputShape(0);
  Shape wider;
  for (std::size_t i = 1; i < context.input_count(); ++i) {
    if (context.InputShape(i) == *shape) continue;
    wider = internal::graph::Broadcast(*shape, context.InputShape(i));
    shape = &wider;
  }
  for (std::size_t i = 0; i < context.output_count(); ++i) context.SetOutputShape(i, *shape);
}

namespace internal::graph {

void SameShapes(ShapeContext& context) {
  Shape shape = context.InputShape(0);
  for (std::size_t i = 1; i < context.input_count(); ++i)
    shape = Merge(shape, context.InputShape(i));
  context.SetOutputShape(0, shape);
}

namespace {

void EqualityShape(ShapeContext& context) {
  const bool is_lenient = !context.Attr("incompatible_shape_error").AsBool();
  if (is_lenient && !CanBroadcast(context.InputShape(0), context.InputShape(1))) {
    return ScalarShape(context);
  }
  BroadcastShape(context);
}

void SelectShape(ShapeContext& context) {
  const Shape& condition = context.InputShape(0);
  const Shape shape = Merge(context.InputShape(1), context.InputShape(2));
  if (!condition.empty()) {
    Merge(condition, condition.size() == 1 && !shape.empty() ? shape.Slice(0, 1) : shape);
  }
  context.SetOutputShape(0, shape);
}

void ReductionShape(ShapeContext& context) {
  const Shape& input = context.InputShape(0);
  const Shape reduced = ChosenAxes(context);
  const bool keep = context.Attr("keep_dims").AsBool();
  Shape output;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    if (reduced[axis] == 0 || keep) output.push_back(reduced[axis] == 0 ? input[axis] : 1);
  }
  context.SetOutputShape(0, output);
}

void ArgExtremeShape(ShapeContext& context) {
  InputOfRank(context, 1, 0);
  const Shape& input = context.InputShape(0);
  const std::int64_t axis = CheckedAxis(context.Integer(1), input.rank());
  if (input[axis] == 0)
    throw base::InvalidArgument("axis {} of {} is empty", axis, ToString(input));
  context.SetOutputShape(0, input.Without(axis));
}

void ScanShape(ShapeContext& context) {
  CheckedAxis(context.Integer(1), context.InputShape(0).rank());
  UnchangedShape(context);
}

void SegmentSumShape(ShapeContext& context) {
  const Shape& ids = context.InputShape(1);
  const Shape& data = InputOfRankAtLeast(context, 0, ids.rank());
  Merge(data.Slice(0, ids.size()), ids);
  InputOfRank(context, 2, 0);
  context.SetOutputShape(0, SizesIn(context, 2).Append(data.From(ids.size())));
}

void SetProductShape(ShapeContext& context, bool flip_a, bool flip_b) {
  const Shape& a = InputOfRankAtLeast(context, 0, 2);
  const Shape& b = InputOfRankAtLeast(context, 1, 2);
  const auto size = [](const Shape& shape, bool last) {
    return shape[shape.size() - (last ? 1 : 2)];
  };
  if (!MayBeEqual(size(a, !flip_a), size(b, flip_b))) {
    throw base::InvalidArgument("cannot multiply {}{} by {}{}", ToString(a),
                                flip_a ? " transposed" : "", ToString(b),
                                flip_b ? " transposed" : "");
  }
  Shape product = Broadcast(a.Slice(0, a.size() - 2), b.Slice(0, b.size() - 2));
  context.SetOutputShape(0, product.Append(Shape{size(a, flip_a), size(b, !flip_b)}));
}

void MatMulShape(ShapeContext& context) {
  InputOfRank(context, 0, 2);
  InputOfRank(context, 1, 2);
  SetProductShape(context, context.Attr("transpose_a").AsBool(),
                  context.Attr("transpose_b").AsBool());
}

void BatchProductShape(ShapeContext& context) {
  SetProductShape(context, context.Attr("adj_x").AsBool(), context.Attr("adj_y").AsBool());
}

void EqualBatchProductShape(ShapeContext& context) {
  BatchProductShape(context);
  const Shape& a = context.InputShape(0);
  const Shape& b = context.InputShape(1);
  Merge(a.Slice(0, a.size() - 2), b.Slice(0, b.size() - 2));
}

std::int64_t ProductFlops(const ShapeContext& context, std::string_view flip_attr) {
  const Shape& a = InputOfRankAtLeast(context, 0, 2);
  return FlopsPerOutput<2>(context) * a[a.size() - (context.Attr(flip_attr).AsBool() ? 2 : 1)];
}

std::int64_t MatMulFlops(const ShapeContext& context) {
  return ProductFlops(context, "transpose_a");
}
std::int64_t BatchProductFlops(const ShapeContext& context) {
  return ProductFlops(context, "adj_x");
}

void EinsumShape(ShapeContext& context) {
  const EinsumGeometry einsum = EinsumOf(context);
  Shape output;
  for (const std::int64_t label : einsum.output) output.push_back(einsum.sizes[label]);
  context.SetOutputShape(0, output);
}

// Those of its matrix product; a label that only one input has is summed away before that.
std::int64_t EinsumFlops(const ShapeContext& context) {
  if (context.input_count() == 1) return ReductionFlops(context);
  const EinsumGeometry einsum = EinsumOf(context);
  std::int64_t flops = 2;
  for (std::int64_t label = 0; label < einsum.sizes.rank(); ++label) {
    const auto in = [&](const Shape& labels) { return std::ranges::count(labels, label) > 0; };
    if (in(einsum.output) || std::ranges::all_of(einsum.inputs, in)) flops *= einsum.sizes[label];
  }
  return flops;
}

std::int64_t AddNFlops(const ShapeContext& context) {
  return FlopsPerInput<1>(context) * (context.Attr("N").AsInt() - 1);
}

std::int64_t L2LossFlops(const ShapeContext& context) {
  return std::max<std::int64_t>(0, FlopsPerInput<3>(context) - 1);
}

constexpr OpSpec kMathOps[] = {
    {"Cast(x: SrcT) -> (y: DstT) where Truncate: bool = false",
     "Each element as another type; fractions round toward 0.", UnchangedShape},
    {"stateful CheckNumerics(tensor: T) -> (output: T) where message: string",
     "Its input, which must hold no NaN or infinity.", UnchangedShape},
    {"LogicalNot(x: bool) -> (y: bool)", "Not x.", UnchangedShape},
    {"LogicalAnd(x: bool, y: bool) -> (z: bool)", "x and y.", BroadcastShape},
    {"LogicalOr(x: bool, y: bool) -> (z: bool)", "x or y.", BroadcastShape},
    {"Neg(x: T) -> (y: T)", "-x, for each element.", UnchangedShape, FlopsPerInput<1>},
    {"Abs(x: T) -> (y: T)", "|x|, for each element.", UnchangedShape},
    {"Sign(x: T) -> (y: T)", "-1, 0 or 1, by the sign, for each element.", UnchangedShape},
    {"Square(x: T) -> (y: T)", "x * x, for each element.", UnchangedShape, FlopsPerInput<1>},
    {"Sqrt(x: T) -> (y: T)", "The square root, for each element.", UnchangedShape},
    {"Rsqrt(x: T) -> (y: T)", "1 / sqrt(x), for each element.", UnchangedShape, FlopsPerInput<2>},
    {"Reciprocal(x: T) -> (y: T)", "1 / x, for each element.", UnchangedShape, FlopsPerInput<1>},
    {"Exp(x: T) -> (y: T)", "e to the power x, for each element.", UnchangedShape},
    {"Expm1(x: T) -> (y: T)", "exp(x) - 1, for each element.", UnchangedShape},
    {"Log(x: T) -> (y: T)", "The natural logarithm, for each element.", UnchangedShape,
     FlopsPerInput<1>},
    {"Log1p(x: T) -> (y: T)", "log(1 + x), for each element.", UnchangedShape},
    {"Sin(x: T) -> (y: T)", "The sine, for each element.", UnchangedShape},
    {"Cos(x: T) -> (y: T)", "The cosine, for each element.", UnchangedShape},
    {"Erf(x: T) -> (y: T)", "The error function, for each element.", UnchangedShape},
    {"Erfc(x: T) -> (y: T)", "1 - erf(x), for each element.", UnchangedShape},
    {"Tanh(x: T) -> (y: T)", "The hyperbolic tangent, for each element.", UnchangedShape},
    {"Sigmoid(x: T) -> (y: T)", "1 / (1 + exp(-x)), for each element.", UnchangedShape},
    {"Floor(x: T) -> (y: T)", "The largest whole number not above x, for each element.",
     UnchangedShape},
    {"Ceil(x: T) -> (y: T)", "The smallest whole number not below x, for each element.",
     UnchangedShape},
    {"Round(x: T) -> (y: T)", "The nearest whole number, or the even one of two, for each element.",
     UnchangedShape},
    {"IsNan(x: T) -> (y: bool)", "Whether each element is NaN.", UnchangedShape},
    {"IsInf(x: T) -> (y: bool)", "Whether each element is infinite.", UnchangedShape},
    {"IsFinite(x: T) -> (y: bool)", "Whether each element is finite.", UnchangedShape},
    {"Add(x: T, y: T) -> (z: T)", "x + y.", BroadcastShape, FlopsPerOutput<1>},
    {"AddV2(x: T, y: T) -> (z: T)", "x + y.", BroadcastShape, FlopsPerOutput<1>},
    {"Sub(x: T, y: T) -> (z: T)", "x - y.", BroadcastShape, FlopsPerOutput<1>},
    {"Mul(x: T, y: T) -> (z: T)", "x * y.", BroadcastShape, FlopsPerOutput<1>},
    {"Div(x: T, y: T) -> (z: T)", "x / y; integers round toward 0.", BroadcastShape},
    {"RealDiv(x: T, y: T) -> (z: T)", "x / y.", BroadcastShape, FlopsPerOutput<1>},
    {"DivNoNan(x: T, y: T) -> (z: T)", "x / y, or 0 where y is 0.", BroadcastShape},
    {"FloorDiv(x: T, y: T) -> (z: T)", "x / y, rounded down.", BroadcastShape},
    {"FloorMod(x: T, y: T) -> (z: T)", "What is left after FloorDiv.", BroadcastShape},
    {"Pow(x: T, y: T) -> (z: T)", "x to the power y.", BroadcastShape, FlopsPerOutput<1>},
    {"Maximum(x: T, y: T) -> (z: T)", "The larger of x and y, or NaN if either is.", BroadcastShape,
     FlopsPerOutput<1>},
    {"Minimum(x: T, y: T) -> (z: T)", "The smaller of x and y, or NaN if either is.",
     BroadcastShape, FlopsPerOutput<1>},
    {"SquaredDifference(x: T, y: T) -> (z: T)", "(x - y) squared.", BroadcastShape,
     FlopsPerOutput<2>},
    {"Less(x: T, y: T) -> (z: bool)", "x < y.", BroadcastShape, FlopsPerOutput<1>},
    {"LessEqual(x: T, y: T) -> (z: bool)", "x <= y.", BroadcastShape, FlopsPerOutput<1>},
    {"Greater(x: T, y: T) -> (z: bool)", "x > y.", BroadcastShape, FlopsPerOutput<1>},
    {"GreaterEqual(x: T, y: T) -> (z: bool)", "x >= y.", BroadcastShape, FlopsPerOutput<1>},
    {"Equal(x: T, y: T) -> (z: bool) where incompatible_shape_error: bool = true", "x == y.",
     EqualityShape, FlopsPerOutput<1>},
    {"NotEqual(x: T, y: T) -> (z: bool) where incompatible_shape_error: bool = true", "x != y.",
     EqualityShape, FlopsPerOutput<1>},
    {"SigmoidGrad(y: T, dy: T) -> (z: T)", "The gradient of Sigmoid, from its result.", SameShapes},
    {"TanhGrad(y: T, dy: T) -> (z: T)", "The gradient of Tanh, from its result.", SameShapes},
    {"SqrtGrad(y: T, dy: T) -> (z: T)", "The gradient of Sqrt, from its result.", SameShapes},
    {"RsqrtGrad(y: T, dy: T) -> (z: T)", "The gradient of Rsqrt, from its result.", SameShapes,
     FlopsPerOutput<4>},
    {"Sum(input: T, const reduction_indices: Tidx) -> (output: T) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "The sum along these axes.", ReductionShape, ReductionFlops},
    {"Mean(input: T, const reduction_indices: Tidx) -> (output: T) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "The mean along these axes.", ReductionShape, FlopsPerInput<1>},
    {"Prod(input: T, const reduction_indices: Tidx) -> (output: T) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "The product along these axes.", ReductionShape},
    {"Max(input: T, const reduction_indices: Tidx) -> (output: T) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "The largest element along these axes.", ReductionShape},
    {"Min(input: T, const reduction_indices: Tidx) -> (output: T) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "The smallest element along these axes.", ReductionShape},
    {"All(input: bool, const reduction_indices: Tidx) -> (output: bool) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "Whether every element along these axes is true.", ReductionShape},
    {"Any(input: bool, const reduction_indices: Tidx) -> (output: bool) "
     "where keep_dims: bool = false, Tidx: index = int32",
     "Whether some element along these axes is true.", ReductionShape},
    {"ArgMax(input: T, const dimension: Tidx) -> (output: output_type) "
     "where Tidx: index = int32, output_type: index = int64",
     "The index of the largest element along an axis; of equal ones, the first.", ArgExtremeShape,
     ReductionFlops},
    {"ArgMin(input: T, const dimension: Tidx) -> (output: output_type) "
     "where Tidx: index = int32, output_type: index = int64",
     "The index of the smallest element along an axis; of equal ones, the first.", ArgExtremeShape,
     ReductionFlops},
    {"BatchMatMul(x: T, y: T) -> (output: T) where adj_x: bool = false, "
     "adj_y: bool = false, grad_x: bool = false, grad_y: bool = false",
     "Multiplies the matrices of two equal batches.", EqualBatchProductShape, BatchProductFlops},
    {"BatchMatMulV2(x: T, y: T) -> (output: T) where adj_x: bool = false, "
     "adj_y: bool = false, grad_x: bool = false, grad_y: bool = false",
     "Multiplies the matrices of two batches that broadcast.", BatchProductShape,
     BatchProductFlops},
    {"BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout) where adj_x: bool = false, "
     "adj_y: bool = false, grad_x: bool = false, grad_y: bool = false",
     "Multiplies the matrices of two batches that broadcast.", BatchProductShape,
     BatchProductFlops},
    {"AddN(inputs: N * T) -> (sum: T)", "The sum of tensors of one shape.", SameShapes, AddNFlops},
    {"Select(condition: bool, t: T, e: T) -> (output: T)",
     "t where the condition holds, else e. A vector of conditions picks rows.", SelectShape},
    {"SelectV2(condition: bool, t: T, e: T) -> (output: T)",
     "t where the condition holds, else e. All three broadcast.", BroadcastShape},
    {"UnsortedSegmentSum(data: T, segment_ids: Tindices, const num_segments: Tnumsegments) "
     "-> (output: T) where Tindices: type, Tnumsegments: index = int32",
     "Sums the rows that have the same id; a negative id drops its row.", SegmentSumShape},
    {"Cumsum(x: T, const axis: Tidx) -> (out: T) "
     "where exclusive: bool = false, reverse: bool = false, Tidx: index = int32",
     "Running sums along an axis.", ScanShape},
    {"L2Loss(t: T) -> (output: T)", "Half the sum of the squares.", ScalarShape, L2LossFlops},
    {"MatMul(a: T, b: T) -> (product: T) where transpose_a: bool = false, "
     "transpose_b: bool = false, grad_a: bool = false, grad_b: bool = false",
     "The product of two matrices, either of which may be transposed first.", MatMulShape,
     MatMulFlops},
    {"Einsum(inputs: N * T) -> (output: T) where equation: string",
     "Sums of products over labelled axes, as in 'ij,jk->ik'.", EinsumShape, EinsumFlops},
};

}  // namespace

std::span<const OpSpec> MathOps() { return kMathOps; }

}  // namespace internal::graph
}  // namespace stepscope
