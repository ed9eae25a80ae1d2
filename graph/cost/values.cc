#include "graph/cost/values.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "graph/inference.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

constexpr std::int64_t kMaxValues = 64;

using Values = std::optional<Shape>;

struct Folding {
  const FactsContext* context;
  std::span<const Facts> inputs;
  std::size_t output;

  // An input's elements. Those of a small input of known shape may all be unknown.
  [[nodiscard]] Values In(std::size_t input) const {
    const Facts& facts = inputs[input];
    const Shape* const sizes = KnownSizes(facts.shape);
    if (facts.values || sizes == nullptr) return facts.values;
    const std::int64_t count = ElementCount(*sizes);
    return count <= kMaxValues ? Values(Shape::Filled(count, kUnknownValue)) : std::nullopt;
  }

  [[nodiscard]] Values Vector(std::size_t input) const {
    const std::optional<Shape>& shape = inputs[input].shape.sizes;
    return shape && shape->size() == 1 ? In(input) : std::nullopt;
  }

  [[nodiscard]] bool Knows(std::size_t input) const {
    const Values& values = inputs[input].values;
    return values && std::ranges::count(*values, kUnknownValue) == 0;
  }

  [[nodiscard]] bool KnowsFrom(std::size_t first) const {
    while (first < inputs.size() && Knows(first)) ++first;
    return first == inputs.size();
  }
};

Values Constant(const Folding& in) {
  const TensorLiteral& literal = in.context->Attr("value").AsTensor();
  return ElementCount(literal.shape) <= kMaxValues ? Values(IntegersIn(literal)) : std::nullopt;
}

Values Unchanged(const Folding& in) { return in.inputs[0].values; }

Values SizesAsValues(Values sizes) {
  if (sizes) std::ranges::replace(*sizes, kUnknownSize, kUnknownValue);
  return sizes;
}

Values Sizes(const Folding& in) { return SizesAsValues(in.inputs[in.output].shape.sizes); }
Values VariableSizes(const Folding& in) { return SizesAsValues(in.inputs[0].variable_shape.sizes); }

Values Rank(const Folding& in) {
  const Values& sizes = in.inputs[0].shape.sizes;
  return sizes ? Values(Shape{sizes->rank()}) : std::nullopt;
}

Values Size(const Folding& in) {
  const Values& sizes = in.inputs[0].shape.sizes;
  return sizes ? SizesAsValues(Shape{ProductOf(*sizes)}) : std::nullopt;
}

Values Joined(const Folding& in, std::size_t count) {
  Shape joined;
  for (std::size_t i = 0; i < count; ++i) {
    const Values part = in.In(i);
    if (!part || joined.rank() > kMaxValues) return std::nullopt;
    joined.Append(*part);
  }
  return joined;
}

Values Pack(const Folding& in) {
  const bool in_order =
      in.context->Attr("axis").AsInt() == 0 || in.inputs[0].shape.sizes == Shape{};
  return in_order ? Joined(in, in.inputs.size()) : std::nullopt;
}

Values Concat(const Folding& in) {
  const std::size_t count = in.inputs.size() - 1;
  return in.Vector(0) || in.inputs[count].values == Shape{0} ? Joined(in, count) : std::nullopt;
}

Values Picked(const Values& vector, const Shape& indices) {
  Shape picked;
  for (const std::int64_t index : indices) {
    if (!vector || index < 0 || index >= vector->rank()) return std::nullopt;
    picked.push_back((*vector)[index]);
  }
  return picked;
}

Shape Steps(std::int64_t start, std::int64_t count, std::int64_t step) {
  Shape values;
  for (std::int64_t i = 0; i < std::min(count, kMaxValues + 1); ++i)
    values.push_back(start + (i * step));
  return values;
}

Values Unpack(const Folding& in) {
  return Picked(in.Vector(0), {static_cast<std::int64_t>(in.output)});
}

Values Gather(const Folding& in) {
  return in.Knows(1) ? Picked(in.Vector(0), in.context->Integers(1)) : std::nullopt;
}

Values Slice(const Folding& in) {
  const Values vector = in.Vector(0);
  if (!vector || !in.KnowsFrom(1)) return std::nullopt;
  return Picked(vector, Steps(in.context->Integer(1), ProductOf(in.context->OutputShape(0)), 1));
}

Values StridedSlice(const Folding& in) {
  const Values vector = in.Vector(0);
  if (!vector || !in.KnowsFrom(1)) return std::nullopt;
  const SliceGeometry slice = StridedSliceOf(*in.context, {vector->rank()});
  return Picked(vector, Steps(slice.starts[0], slice.counts[0], slice.steps[0]));
}

Values Product(const Folding& in) {
  if (!in.Vector(0) || !in.KnowsFrom(0)) return std::nullopt;
  std::int64_t product = 1;
  for (const std::int64_t value : in.context->Integers(0)) product *= value;
  return Shape{product};
}

std::int64_t FloorDivide(std::int64_t a, std::int64_t b) {
  if (b == 0) return kUnknownValue;
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Values Range(const Folding& in) {
  if (!in.KnowsFrom(0)) return std::nullopt;
  const std::int64_t start = in.context->Integer(0);
  const std::int64_t step = in.context->Integer(2);
  const std::int64_t back = start - in.context->Integer(1);
  if (step == 0 || back == kUnknownValue) return std::nullopt;
  return Steps(start, -FloorDivide(back, step), step);
}

Values Fill(const Folding& in) {
  if (!in.KnowsFrom(0)) return std::nullopt;
  return Steps(in.context->Integer(1), ElementCount(in.context->OutputShape(0)), 0);
}

Values Arithmetic(const Folding& in) {
  const Values a = in.In(0);
  const Values b = in.In(1);
  if (!a || !b || a->empty() || b->empty()) return std::nullopt;
  if (a->size() > 1 && b->size() > 1 && in.inputs[0].shape != in.inputs[1].shape)
    return std::nullopt;
  const std::string& op = in.context->node().op().name;
  const auto apply = [&](std::int64_t x, std::int64_t y) {
    if (x == kUnknownValue || y == kUnknownValue) return kUnknownValue;
    if (op == "Sub") return x - y;
    if (op == "Mul") return x * y;
    if (op == "Maximum") return std::max(x, y);
    if (op == "Minimum") return std::min(x, y);
    if (op == "FloorDiv") return FloorDivide(x, y);
    if (op == "FloorMod") return y == 0 ? kUnknownValue : x - (FloorDivide(x, y) * y);
    return x + y;
  };
  Shape values;
  for (std::size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
    values.push_back(apply((*a)[i % a->size()], (*b)[i % b->size()]));
  }
  return values;
}

Values GradientArgs(const Folding& in) {
  if (!in.KnowsFrom(0)) return std::nullopt;
  return BroadcastAxes(in.context->Integers(in.output), in.context->Integers(1 - in.output));
}

Values Stitch(const Folding& in) {
  const std::size_t count = in.inputs.size() / 2;
  Shape values;
  for (std::size_t i = 0; i < count; ++i) {
    const Values data = in.In(count + i);
    if (!in.Knows(i) || !data) return std::nullopt;
    const Shape indices = in.context->Integers(i);
    if (indices.size() != data->size()) return std::nullopt;
    for (std::size_t j = 0; j < indices.size(); ++j) {
      if (indices[j] < 0 || indices[j] >= kMaxValues) return std::nullopt;
      while (values.rank() <= indices[j]) values.push_back(kUnknownValue);
      values[indices[j]] = (*data)[j];
    }
  }
  return values;
}

Values Inverted(const Folding& in) {
  if (!in.Knows(0)) return std::nullopt;
  const Shape order = in.context->Integers(0);
  Shape inverse = order;
  for (std::int64_t i = 0; i < order.rank(); ++i) inverse[CheckedAxis(order[i], order.rank())] = i;
  return inverse;
}

using Folder = Values (*)(const Folding&);

Folder FolderOf(std::string_view op) {
  static const std::unordered_map<std::string_view, Folder> folders = {
      {"Const", Constant},
      {"Identity", Unchanged},
      {"Cast", Unchanged},
      {"StopGradient", Unchanged},
      {"Reshape", Unchanged},
      {"ExpandDims", Unchanged},
      {"Squeeze", Unchanged},
      {"Shape", Sizes},
      {"ShapeN", Sizes},
      {"VariableShape", VariableSizes},
      {"Rank", Rank},
      {"Size", Size},
      {"Pack", Pack},
      {"ConcatV2", Concat},
      {"Unpack", Unpack},
      {"Gather", Gather},
      {"GatherV2", Gather},
      {"Slice", Slice},
      {"Prod", Product},
      {"StridedSlice", StridedSlice},
      {"Range", Range},
      {"Fill", Fill},
      {"Add", Arithmetic},
      {"AddV2", Arithmetic},
      {"Sub", Arithmetic},
      {"Mul", Arithmetic},
      {"Maximum", Arithmetic},
      {"Minimum", Arithmetic},
      {"FloorDiv", Arithmetic},
      {"FloorMod", Arithmetic},
      {"DynamicStitch", Stitch},
      {"BroadcastGradientArgs", GradientArgs},
      {"InvertPermutation", Inverted}};
  const auto found = folders.find(op);
  return found == folders.end() ? nullptr : found->second;
}

}  // namespace

void FoldValues(const FactsContext& context, std::span<const Facts> inputs,
                std::span<Facts> outputs) {
  if (outputs[0].dtype != DType::kInt32 && outputs[0].dtype != DType::kInt64) return;
  const std::string& op = context.node().op().name;
  const Folder fold = FolderOf(op);
  for (std::size_t i = 0; fold != nullptr && i < outputs.size(); ++i) {
    const Values values = fold({.context = &context, .inputs = inputs, .output = i});
    if (!values || values->rank() > kMaxValues) continue;
    PartialShape& shape = outputs[i].shape;
    if (shape.sizes == Shape{kUnknownSize} || op == "VariableShape")
      shape = {Shape{values->rank()}};
    if (shape.sizes && ProductOf(*shape.sizes) == values->rank()) outputs[i].values = values;
  }
}

}  // namespace stepscope::internal::graph
