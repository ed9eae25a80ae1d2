#include "graph/cost/facts.h"

#include <algorithm>
#include <cassert>

#include "base/invalid_argument.h"
#include "graph/cost/op_kinds.h"
#include "graph/cost/values.h"
#include "graph/limits.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

const Shape& SizesOf(const Facts& facts) {
  if (!facts.shape.sizes) throw base::InvalidArgument("a rank is unknown");
  return *facts.shape.sizes;
}

bool HasAllValues(const Facts& facts) {
  return facts.values && std::ranges::count(*facts.values, kUnknownValue) == 0;
}

bool CanRunShapeFunction(const CheckedNode& node, std::span<const Facts> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ArgDef& arg = *node.inputs()[i].arg;
    if (arg.sets_shapes && !HasAllValues(inputs[i])) return false;
    if (!inputs[i].shape.sizes && !arg.is_ref && arg.type != DType::kResource) return false;
  }
  return node.op().shapes != nullptr;
}

// The shape that a vector of sizes stands for, as far as its elements are known.
PartialShape ShapeHeldBy(const Facts& sizes) {
  if (sizes.shape.sizes == Shape{} && sizes.values == Shape{-1}) return {};  // of any rank
  if (sizes.values) {
    Shape shape = *sizes.values;
    for (std::int64_t& size : shape) size = std::max(size, kUnknownSize);
    return {shape};
  }
  const std::optional<Shape>& vector = sizes.shape.sizes;
  if (!vector || vector->size() != 1 || (*vector)[0] < 0 || (*vector)[0] > kMaxRank) return {};
  return {Shape::Filled((*vector)[0], kUnknownSize)};
}

void InferByDefinition(const CheckedNode& node, std::span<const Facts> inputs,
                       std::vector<Facts>& outputs) {
  for (const CheckedNode::Port& port : node.outputs()) outputs.push_back({.dtype = port.dtype});
  if (outputs.empty()) return;
  FactsContext context(node, inputs, outputs);
  const std::string& op = node.op().name;
  if (CanRunShapeFunction(node, inputs)) node.op().shapes(context);
  if (const std::optional<std::size_t> input = InputThatHoldsShape(op);
      input && *input < inputs.size() && !outputs[0].shape.sizes) {
    outputs[0].shape = ShapeHeldBy(inputs[*input]);
  }
  if (op == "VarHandleOp") outputs[0].variable_shape = node.Attr("shape").AsShape();
  if (op == "Identity") outputs[0].variable_shape = inputs[0].variable_shape;
  if (op == "ResourceGather") {
    const std::optional<Shape>& rows = inputs[0].variable_shape.sizes;
    if (rows) {
      const std::int64_t batch_rank = node.Attr("batch_dims").AsInt();
      outputs[0].shape = {GatherAxesOf(*rows, SizesOf(inputs[1]), batch_rank, batch_rank).result};
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs()[i].arg->is_ref) outputs[i].variable_shape = outputs[i].shape;
  }
  FoldValues(context, inputs, outputs);
}

// TensorFlow 1's loops and branches, and families of ops that need no definition of their own.
std::vector<Facts> InferByKind(const Node& node, std::span<const Facts> inputs) {
  if (inputs.empty()) return {};
  switch (ShapeRuleOf(node.op)) {
    case ShapeRule::kForwards:
      return {inputs[0]};
    case ShapeRule::kSwitches:
      return {inputs[0], inputs[0]};
    case ShapeRule::kMerges: {
      // The edge that closes a loop has no facts yet, and a loop keeps its shapes.
      std::optional<Facts> merged;
      for (const Facts& input : inputs) {
        if (input.dtype || input.shape.sizes) merged = merged ? EitherOf(*merged, input) : input;
      }
      if (merged) merged->values.reset();
      return {merged.value_or(Facts{}), {.dtype = DType::kInt32, .shape = {Shape{}}}};
    }
    case ShapeRule::kLikeFirstInput:
      return {{.dtype = inputs[0].dtype, .shape = inputs[0].shape}};
    case ShapeRule::kBroadcasts:
      return {{.dtype = inputs[0].dtype,
               .shape = {Broadcast(SizesOf(inputs[0]), SizesOf(inputs.back()))}}};
    case ShapeRule::kNone:
      break;
  }
  return {};
}

// What comes out of the lists and arrays of tensors that loops collect in.
void InferElements(const Node& node, std::span<const Facts> inputs, std::vector<Facts>& outputs) {
  const AttrValue* const attr = FindAttr(node.attrs, "element_shape", AttrKind::kShape);
  const PartialShape declared = attr == nullptr ? PartialShape{} : attr->AsShape();
  const auto set = [&](const PartialShape& element, std::optional<std::int64_t> count) {
    outputs.resize(1);
    if (element.sizes)
      outputs[0].shape = {count ? element.sizes->WithInserted(0, *count) : *element.sizes};
  };
  if (node.op == "TensorArrayV3") {
    outputs = {{.dtype = DType::kResource, .variable_shape = declared}};
  } else if (node.op == "TensorArrayReadV3" && inputs.size() == 3) {
    set(inputs[0].variable_shape, {});
  } else if (node.op == "TensorArrayGatherV3" && inputs.size() == 3) {
    const std::optional<Shape>& indices = inputs[1].shape.sizes;
    set(Refined(declared, inputs[0].variable_shape), indices ? ProductOf(*indices) : kUnknownSize);
  } else if (node.op == "TensorListFromTensor" && !inputs.empty() && !SizesOf(inputs[0]).empty()) {
    outputs.resize(1);
    outputs[0].variable_shape = {SizesOf(inputs[0]).From(1)};
  } else if (node.op == "TensorListGetItem" && inputs.size() == 3) {
    set(Refined(ShapeHeldBy(inputs[2]), inputs[0].variable_shape), {});
  } else if (node.op == "TensorListStack" && inputs.size() == 2) {
    const AttrValue* const count = FindAttr(node.attrs, "num_elements", AttrKind::kInt);
    set(ShapeHeldBy(inputs[1]),
        count == nullptr ? kUnknownSize : std::max(count->AsInt(), kUnknownSize));
  }
}

// Gives a formula only shapes that are wholly known: ElementCount() throws for any other.
class CompleteShapes final : public ShapeContext {
 public:
  explicit CompleteShapes(const FactsContext& facts) : ShapeContext(facts.node()), facts_(&facts) {}

  [[nodiscard]] const Shape& InputShape(std::size_t input) const override {
    ElementCount(facts_->InputShape(input));
    return facts_->InputShape(input);
  }
  [[nodiscard]] const Shape& OutputShape(std::size_t output) const override {
    ElementCount(facts_->OutputShape(output));
    return facts_->OutputShape(output);
  }
  [[nodiscard]] PartialShape VariableShape(std::size_t input) const override {
    return facts_->VariableShape(input);
  }
  [[nodiscard]] Shape Integers(std::size_t input) const override { return facts_->Integers(input); }
  void SetOutputShape(std::size_t /*output*/, const Shape& /*shape*/) override {}

 private:
  const FactsContext* facts_;
};

// The shape of x[i] does not depend on i, so 0 stands in for an index that only a run would tell.
std::vector<Facts> WithAnyIndex(const CheckedNode& slice, std::span<const Facts> given) {
  std::vector<Facts> inputs(given.begin(), given.end());
  const std::optional<Shape>& steps = inputs[3].values;
  if (inputs[0].values || !steps || steps->size() >= 32) return inputs;
  const auto single = static_cast<std::uint32_t>(slice.Attr("shrink_axis_mask").AsInt());
  for (const std::size_t bound : {1, 2}) {
    Shape values = inputs[bound].values.value_or(Shape::Filled(steps->size(), kUnknownValue));
    for (std::size_t i = 0; i < std::min(values.size(), steps->size()); ++i) {
      if (((single >> i) & 1U) != 0 && values[i] == kUnknownValue) values[i] = 0;
    }
    inputs[bound].values = values;
  }
  return inputs;
}

}  // namespace

PartialShape Refined(const PartialShape& first, const PartialShape& second) {
  if (!first.sizes) return second;
  if (!second.sizes || !std::ranges::equal(*first.sizes, *second.sizes, MayBeEqual)) return first;
  return {Merge(*first.sizes, *second.sizes)};
}

Facts EitherOf(const Facts& a, const Facts& b) {
  Facts either{.dtype = a.dtype};
  if (a.variable_shape == b.variable_shape) either.variable_shape = a.variable_shape;
  if (a.shape.sizes && b.shape.sizes && a.shape.sizes->size() == b.shape.sizes->size()) {
    Shape sizes = *a.shape.sizes;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      if (sizes[axis] != (*b.shape.sizes)[axis]) sizes[axis] = kUnknownSize;
    }
    either.shape = {sizes};
  }
  return either;
}

std::vector<PartialShape> ShapesInAttr(const Attrs& attrs, std::string_view name) {
  std::vector<PartialShape> shapes;
  const AttrValue* const list = FindAttr(attrs, name, AttrKind::kList);
  if (list == nullptr) return shapes;
  for (const AttrValue& value : list->AsList()) {
    shapes.push_back(value.kind() == AttrKind::kShape ? value.AsShape() : PartialShape{});
  }
  return shapes;
}

std::optional<CheckedNode> CheckLeniently(const Node& node) {
  const OpDef* const op = FindCostedOp(node.op);
  if (op == nullptr) return std::nullopt;
  const auto is_foreign = [&](const auto& attr) {
    return !attr.first.starts_with('_') &&
           std::ranges::find(op->attrs, attr.first, &AttrDef::name) == op->attrs.end();
  };
  try {
    if (std::ranges::none_of(node.attrs, is_foreign))  // as is usual, and then they need no copy
      return CheckNode({}, *op, node.attrs, node.inputs.size());
    return CheckNode({}, *op, AttrsKnownTo(*op, node.attrs), node.inputs.size());
  } catch (const Error&) {
    return std::nullopt;
  }
}

const Shape& FactsContext::InputShape(std::size_t input) const { return SizesOf(inputs_[input]); }
const Shape& FactsContext::OutputShape(std::size_t output) const {
  return SizesOf(outputs_[output]);
}
PartialShape FactsContext::VariableShape(std::size_t input) const {
  return inputs_[input].variable_shape;
}
void FactsContext::SetOutputShape(std::size_t output, const Shape& shape) {
  outputs_[output].shape.sizes = shape;
}

Shape FactsContext::Integers(std::size_t input) const {
  if (!HasAllValues(inputs_[input])) throw base::InvalidArgument("an input's elements are unknown");
  return inputs_[input].values.value_or(Shape{});
}

std::vector<Facts> InferFacts(const Node& node, const std::optional<CheckedNode>& checked,
                              std::span<const Facts> inputs) {
  std::vector<Facts> outputs;
  try {
    if (checked) {
      InferByDefinition(
          *checked, node.op == "StridedSlice" ? WithAnyIndex(*checked, inputs) : inputs, outputs);
    } else {
      outputs = InferByKind(node, inputs);
    }
    if (node.op.starts_with("Tensor")) InferElements(node, inputs, outputs);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the rest stays unknown
  }
  // No tensor has more axes, and a chain of gathers doubles them at each node.
  for (Facts& output : outputs) {
    if (output.shape.sizes && output.shape.sizes->rank() > kMaxRank) output.shape = {};
  }
  return outputs;
}

std::optional<std::int64_t> CountFlops(const CheckedNode& node, std::span<const Facts> inputs,
                                       std::span<Facts> outputs) {
  assert(node.op().flops != nullptr);
  const FactsContext facts(node, inputs, outputs);
  const CompleteShapes context(facts);
  try {
    const std::int64_t flops = node.op().flops(context);
    return flops < 0 ? std::nullopt : std::optional(flops);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stepscope::internal::graph
