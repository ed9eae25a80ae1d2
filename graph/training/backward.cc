#include "graph/training/backward.h"

#include <utility>

#include <fmt/core.h>

#include "graph/element_types.h"
#include "graph/inference.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

std::optional<Shape> WholeShape(const Output& tensor) {
  const PartialShape shape = tensor.shape();
  return IsComplete(shape) ? shape.sizes : std::nullopt;
}

}  // namespace

Term Term::operator[](std::size_t output) const { return owner->Hold((*owner)[*this][output]); }
Term operator-(Term x) { return x.owner->Op("Neg", {x}); }
Term operator+(Term x, Term y) { return x.owner->Op("AddV2", {x, y}); }
Term operator-(Term x, Term y) { return x.owner->Op("Sub", {x, y}); }
Term operator*(Term x, Term y) { return x.owner->Op("Mul", {x, y}); }
Term operator/(Term x, Term y) { return x.owner->Op("RealDiv", {x, y}); }

TensorLiteral FilledLiteral(DType dtype, const Shape& shape, double value) {
  TensorLiteral literal;
  FloatTypes::Dispatch(dtype, [&]<typename T>(T /*zero*/) {
    literal =
        MakeLiteral<T>(shape, std::vector(ElementCount(shape) == 0 ? 0 : 1, static_cast<T>(value)));
  });
  return literal;
}

Backward::Backward(GraphBuilder scope, const Output& node,
                   std::vector<std::optional<Output>> gradients, GraphBuilder::Origin origin)
    : scope_(std::move(scope)),
      forward_(node),
      node_(CheckNode(node.node().name, *FindOp(node.node().op), node.node().attrs,
                      node.node().inputs.size())),
      gradients_(std::move(gradients)),
      origin_(origin) {
  gradients_.resize(node_.outputs().size());
}

Term Backward::Hold(Output output) {
  terms_.push_back(std::move(output));
  return {this, terms_.size() - 1};
}

Term Backward::x(std::size_t input) {
  return Hold(scope_.Find(forward_.node().inputs[input].ToString()));
}

Term Backward::y(std::size_t output) { return Hold(forward_[output]); }

Term Backward::dy(std::size_t output) {
  const std::optional<Output>& gradient = gradients_[output];
  return gradient ? Hold(*gradient) : Op("ZerosLike", {y(output)});
}

Term Backward::Op(std::string_view op, std::initializer_list<Term> inputs) {
  return Op(op, inputs, {});
}

Term Backward::Op(std::string_view op, const std::vector<Term>& inputs, Attrs attrs) {
  std::string key;
  AppendKey(FunctionRef{std::string(op), attrs}, key);
  std::vector<Output> outputs;
  for (const Term input : inputs) key += " " + outputs.emplace_back((*this)[input]).name();
  if (const auto made = made_.find(key); made != made_.end()) return made->second;
  attrs[kGradientOf] = node_.name();
  return made_[key] = Hold(scope_.Op(std::string(op), outputs, std::move(attrs), {}, origin_));
}

Term Backward::OpLike(std::string_view op, std::initializer_list<Term> inputs) {
  Attrs attrs;
  for (const AttrDef& attr : FindOp(op)->attrs) {
    const AttrValue* const value = node_.FindAttr(attr.name);
    if (value != nullptr && attr.kind != AttrKind::kType) attrs[attr.name] = *value;
  }
  return Op(op, inputs, std::move(attrs));
}

Term Backward::Number(double value) {
  const DType dtype = forward_[0].dtype();
  return Op("Const", {}, {{"dtype", dtype}, {"value", FilledLiteral(dtype, {}, value)}});
}

Term Backward::Integer(int value) {
  return Op("Const", {}, {{"dtype", DType::kInt32}, {"value", MakeLiteral<int>({}, {value})}});
}

Term Backward::Integers(const Shape& values) {
  const TensorLiteral literal = MakeLiteral<int>({values.rank()}, {values.begin(), values.end()});
  return Op("Const", {}, {{"dtype", DType::kInt32}, {"value", literal}});
}

Term Backward::Cast(Term x, DType dtype) {
  return (*this)[x].dtype() == dtype ? x : Op("Cast", {x}, {{"DstT", dtype}});
}

Term Backward::ShapeOf(Term x) {
  const std::optional<Shape> known = WholeShape((*this)[x]);
  return known ? Integers(*known) : Op("Shape", {x});
}

Term Backward::Unbroadcast(Term gradient, std::size_t input) {
  const std::optional<Shape> known = WholeShape((*this)[x(input)]);
  const bool others_are_scalars =
      node_.inputs().size() == 2 && WholeShape((*this)[x(1 - input)]) == Shape{};
  if (others_are_scalars || (known && known == WholeShape((*this)[gradient]))) return gradient;
  const Term shape = ShapeOf(x(input));
  const Term axes = Op("BroadcastGradientArgs", {shape, ShapeOf(gradient)});
  return Op("Reshape", {Op("Sum", {gradient, axes}), shape});
}

std::optional<std::int64_t> Backward::KnownInteger(std::size_t input) {
  const Node& source = (*this)[x(input)].node();
  if (source.op != "Const") return std::nullopt;
  const TensorLiteral& literal = source.attrs.at("value").AsTensor();
  if (ElementCount(literal.shape) != 1) return std::nullopt;
  return IntegersIn(literal)[0];
}

void Backward::Refuse(std::string_view what) const {
  throw Error(ErrorCode::kUnimplemented, fmt::format("{} has no gradient {}", op(), what));
}

}  // namespace stepscope::internal::graph
