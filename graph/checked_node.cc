#include <algorithm>
#include <string>
#include <utility>

#include "base/invalid_argument.h"
#include "graph/limits.h"
#include "stepscope/op_def.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;
using internal::graph::kMaxListLength;

void CheckScalar(const AttrDef& attr, const AttrValue& value) {
  if (value.kind() != attr.kind) {
    throw InvalidArgument("its attribute '{}' must {} of kind {}, not {}", attr.name,
                          attr.is_list ? "hold values" : "be", ToString(attr.kind),
                          ToString(value.kind()));
  }
  if (!attr.allowed.empty() && std::ranges::find(attr.allowed, value) == attr.allowed.end()) {
    throw InvalidArgument("its attribute '{}' must be one of {}, not {}", attr.name,
                          ToString(AttrValue::List(attr.allowed)), ToString(value));
  }
}

void Check(const AttrDef& attr, const AttrValue& value) {
  if (value.kind() == AttrKind::kNone) {
    throw InvalidArgument("it lacks the attribute '{}'", attr.name);
  }
  if (!attr.is_list) {
    CheckScalar(attr, value);
    if (attr.minimum && value.AsInt() < *attr.minimum) {
      throw InvalidArgument("its attribute '{}' must be at least {}, not {}", attr.name,
                            *attr.minimum, value.AsInt());
    }
    return;
  }
  if (value.kind() != AttrKind::kList) {
    throw InvalidArgument("its attribute '{}' must be a list, not of kind {}", attr.name,
                          ToString(value.kind()));
  }
  for (const AttrValue& element : value.AsList()) CheckScalar(attr, element);
  if (attr.minimum && std::ssize(value.AsList()) < *attr.minimum) {
    throw InvalidArgument("its attribute '{}' must hold at least {} values", attr.name,
                          *attr.minimum);
  }
}

}  // namespace

CheckedNode internal::graph::CheckNode(std::string name, const OpDef& op, const Attrs& attrs,
                                       std::size_t input_count) {
  CheckedNode node(std::move(name), op);
  node.values_.reserve(op.attrs.size());
  for (const AttrDef& attr : op.attrs) {
    const auto given = attrs.find(attr.name);
    Check(attr,
          node.values_.emplace_back(given == attrs.end() ? attr.default_value : given->second));
  }
  // One that we do not know could change the op's meaning. Those that start with _ are only hints.
  for (const auto& [key, value] : attrs) {
    if (!key.starts_with('_') && node.FindAttr(key) == nullptr) {
      throw Error(ErrorCode::kUnimplemented, fmt::format("its attribute '{}' is not known", key));
    }
  }
  node.inputs_ = node.Expand(op.inputs);
  node.outputs_ = node.Expand(op.outputs);
  if (input_count != node.inputs_.size()) {
    throw InvalidArgument("it has {} inputs, and the op takes {}", input_count,
                          node.inputs_.size());
  }
  return node;
}

std::vector<CheckedNode::Port> CheckedNode::Expand(const std::vector<ArgDef>& args) const {
  std::vector<Port> ports;
  for (const ArgDef& arg : args) {
    if (!arg.type_list_attr.empty()) {
      for (const AttrValue& type : Attr(arg.type_list_attr).AsList()) {
        ports.push_back({.dtype = type.AsType(), .arg = &arg});
      }
      continue;
    }
    const std::int64_t count = arg.number_attr.empty() ? 1 : Attr(arg.number_attr).AsInt();
    if (count < 0 || count > kMaxListLength) {
      throw InvalidArgument("its attribute '{}' must be from 0 to {}, not {}", arg.number_attr,
                            kMaxListLength, count);
    }
    const DType dtype = arg.type ? *arg.type : Attr(arg.type_attr).AsType();
    ports.insert(ports.end(), count, {.dtype = dtype, .arg = &arg});
  }
  return ports;
}

const AttrValue* CheckedNode::FindAttr(std::string_view name) const {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (op_->attrs[i].name == name) return &values_[i];
  }
  return nullptr;
}

const AttrValue& CheckedNode::Attr(std::string_view name) const {
  const AttrValue* const value = FindAttr(name);
  if (value == nullptr) throw InvalidArgument("{} has no attribute '{}'", op_->name, name);
  return *value;
}

Attrs CheckedNode::attrs() const {
  Attrs attrs;
  for (std::size_t i = 0; i < values_.size(); ++i) attrs.emplace(op_->attrs[i].name, values_[i]);
  return attrs;
}

std::int64_t ShapeContext::Integer(std::size_t input) const {
  const Shape integers = Integers(input);
  if (integers.size() != 1) {
    throw InvalidArgument("its input '{}' must be a scalar, not {}",
                          node().inputs()[input].arg->name, ToString(InputShape(input)));
  }
  return integers[0];
}

}  // namespace stepscope
