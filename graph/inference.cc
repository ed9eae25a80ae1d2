#include "graph/inference.h"

#include <algorithm>
#include <cstring>

#include "base/invalid_argument.h"
#include "graph/element_types.h"
#include "graph/limits.h"

namespace stepscope::internal::graph {
namespace {

bool IsList(const ArgDef& arg) { return !arg.number_attr.empty() || !arg.type_list_attr.empty(); }

// Calls and branches return what their function does.
void InferOutputTypes(const OpDef& op, const SignatureFinder& find, Attrs& attrs) {
  const auto attr = std::ranges::find(op.attrs, AttrKind::kFunction, &AttrDef::kind);
  if (attr == op.attrs.end() || op.outputs.size() != 1) return;
  const std::string& name = op.outputs[0].type_list_attr;
  const auto given = attrs.find(attr->name);
  if (name.empty() || attrs.contains(name) || given == attrs.end()) return;
  const bool listed = given->second.kind() == AttrKind::kList && !given->second.AsList().empty();
  const FunctionRef& function = (listed ? given->second.AsList()[0] : given->second).AsFunction();
  const OpDef* const signature = find(function.name);
  if (signature == nullptr) {
    throw Error(ErrorCode::kNotFound, fmt::format("there is no function '{}'", function.name));
  }
  std::vector<AttrValue> types;
  for (const ArgDef& output : signature->outputs) {
    const auto type = function.attrs.find(output.type_attr);
    if (IsList(output) || (!output.type && type == function.attrs.end())) return;
    types.push_back(output.type ? AttrValue(*output.type) : type->second);
  }
  attrs.emplace(name, AttrValue::List(std::move(types)));
}

class StaticShapes final : public ShapeContext {
 public:
  StaticShapes(const CheckedNode& node, std::span<const TensorFacts> inputs,
               std::span<TensorFacts> outputs)
      : ShapeContext(node), inputs_(inputs), outputs_(outputs) {}

  [[nodiscard]] const Shape& InputShape(std::size_t input) const override {
    return Known(inputs_[input].shape);
  }

  [[nodiscard]] PartialShape VariableShape(std::size_t input) const override {
    return inputs_[input].variable_shape;
  }

  [[nodiscard]] Shape Integers(std::size_t input) const override {
    return IntegersIn(inputs_[input].constant.AsTensor());
  }
  void SetOutputShape(std::size_t output, const Shape& shape) override {
    CheckRank(shape);
    outputs_[output].shape.sizes = shape;
  }

  [[nodiscard]] const Shape& OutputShape(std::size_t output) const override {
    return Known(outputs_[output].shape);
  }

 private:
  static const Shape& Known(const PartialShape& shape) {
    if (!shape.sizes) throw Error(ErrorCode::kInternal, "a shape of unknown rank was read");
    return *shape.sizes;
  }

  std::span<const TensorFacts> inputs_;
  std::span<TensorFacts> outputs_;
};

bool IsEnough(const TensorFacts& facts, const ArgDef& arg) {
  if (arg.is_ref) return true;
  if (!arg.sets_shapes) return facts.shape.sizes.has_value();
  return facts.constant.kind() == AttrKind::kTensor &&
         ElementCount(facts.constant.AsTensor().shape) <= kMaxListLength;
}

}  // namespace

void CheckInputType(const CheckedNode& node, std::size_t input, DType dtype) {
  const CheckedNode::Port& port = node.inputs()[input];
  if (dtype != port.dtype) {
    throw base::InvalidArgument("its input '{}' must be {}, not {}", port.arg->name,
                                ToString(port.dtype), ToString(dtype));
  }
}

Shape IntegersIn(const TensorLiteral& literal) {
  const std::int64_t count = ElementCount(literal.shape);
  Shape integers;
  IndexTypes::Dispatch(literal.dtype, [&](auto value) {
    for (std::size_t at = 0; integers.rank() < count; at += sizeof(value)) {
      if (at + sizeof(value) <= literal.bytes.size())
        std::memcpy(&value, &literal.bytes[at], sizeof(value));
      integers.push_back(value);
    }
  });
  return integers;
}

void InferAttrs(const OpDef& op, std::span<const DType> inputs, const SignatureFinder& find,
                Attrs& attrs) {
  // An op's lists are all of one length, unless the caller says otherwise.
  const std::int64_t lists = std::ranges::count_if(op.inputs, IsList);
  const std::int64_t singles = std::ssize(op.inputs) - lists;
  if (std::ssize(inputs) < singles || (lists == 0 && std::ssize(inputs) > singles)) {
    throw base::InvalidArgument("it has {} inputs, and the op takes {}{}", inputs.size(),
                                lists == 0 ? "" : "at least ", singles);
  }
  const std::int64_t even_share = lists == 0 ? 0 : (std::ssize(inputs) - singles) / lists;
  for (const ArgDef& arg : op.inputs) {
    std::size_t length = IsList(arg) ? even_share : 1;
    if (!arg.number_attr.empty()) {
      length = attrs.try_emplace(arg.number_attr, even_share).first->second.AsInt();
    } else if (const auto given = attrs.find(arg.type_list_attr); given != attrs.end()) {
      length = given->second.AsList().size();
    }
    length = std::min(length, inputs.size());
    if (!arg.type_list_attr.empty()) {
      const std::span<const DType> types = inputs.first(length);
      attrs.try_emplace(arg.type_list_attr, AttrValue::List({types.begin(), types.end()}));
    } else if (!arg.type_attr.empty() && length > 0) {
      attrs.try_emplace(arg.type_attr, inputs[0]);
    }
    inputs = inputs.subspan(length);
  }
  InferOutputTypes(op, find, attrs);
}

std::vector<TensorFacts> InferOutputs(const CheckedNode& node,
                                      std::span<const TensorFacts> inputs) {
  std::vector<TensorFacts> outputs;
  for (const CheckedNode::Port& port : node.outputs()) outputs.push_back({.dtype = port.dtype});
  bool enough = node.op().shapes != nullptr;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<DType> dtype = inputs[i].dtype) CheckInputType(node, i, *dtype);
    enough = enough && IsEnough(inputs[i], *node.inputs()[i].arg);
  }
  if (enough) {
    StaticShapes context(node, inputs, outputs);
    node.op().shapes(context);
  }

  const std::string& op = node.op().name;
  if (op == "Const") outputs[0].constant = node.Attr("value");
  if (op == "Identity")
    outputs[0] = {node.outputs()[0].dtype, inputs[0].shape, inputs[0].variable_shape,
                  inputs[0].constant};
  if (op == "VarHandleOp") outputs[0].variable_shape = node.Attr("shape").AsShape();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs()[i].arg->is_ref) outputs[i].variable_shape = outputs[i].shape;
  }
  return outputs;
}

}  // namespace stepscope::internal::graph
