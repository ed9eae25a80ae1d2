#include "stepscope/attr.h"

#include <array>
#include <string_view>
#include <utility>

#include "base/invalid_argument.h"
#include "graph/nodes.h"

namespace stepscope {
namespace {

template <typename Number>
void AppendNumber(std::string& key, Number number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void AppendText(std::string& key, const std::string& text) {
  AppendNumber(key, text.size());
  key += text;
}

}  // namespace

std::string ToString(AttrKind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"nothing", "bool", "int", "float", "string", "type", "shape",
                                       "tensor", "func", "list", "placeholder"});
  return std::string(kNames.at(static_cast<std::size_t>(kind)));
}

AttrValue::AttrValue(std::string value)
    : kind_(AttrKind::kString), shared_(std::make_shared<std::string>(std::move(value))) {}
AttrValue::AttrValue(PartialShape value)
    : kind_(AttrKind::kShape), shared_(std::make_shared<PartialShape>(std::move(value))) {}
AttrValue::AttrValue(TensorLiteral value)
    : kind_(AttrKind::kTensor), shared_(std::make_shared<TensorLiteral>(std::move(value))) {}
AttrValue::AttrValue(FunctionRef value)
    : kind_(AttrKind::kFunction), shared_(std::make_shared<FunctionRef>(std::move(value))) {}

AttrValue AttrValue::List(std::vector<AttrValue> elements) {
  AttrValue list;
  list.kind_ = AttrKind::kList;
  list.shared_ = std::make_shared<std::vector<AttrValue>>(std::move(elements));
  return list;
}

AttrValue AttrValue::Placeholder(std::string name) {
  AttrValue placeholder(std::move(name));
  placeholder.kind_ = AttrKind::kPlaceholder;
  return placeholder;
}

void AttrValue::Require(AttrKind kind) const {
  if (kind_ != kind) {
    throw internal::base::InvalidArgument("an attribute of kind {} was read as {}", ToString(kind_),
                                          ToString(kind));
  }
}

template <typename T>
const T& AttrValue::Shared(AttrKind kind) const {
  Require(kind);
  return *static_cast<const T*>(shared_.get());
}

bool AttrValue::AsBool() const {
  Require(AttrKind::kBool);
  return integer_ != 0;
}

std::int64_t AttrValue::AsInt() const {
  Require(AttrKind::kInt);
  return integer_;
}

float AttrValue::AsFloat() const {
  Require(AttrKind::kFloat);
  return real_;
}

DType AttrValue::AsType() const {
  Require(AttrKind::kType);
  return static_cast<DType>(integer_);
}

const std::string& AttrValue::AsString() const { return Shared<std::string>(AttrKind::kString); }
const PartialShape& AttrValue::AsShape() const { return Shared<PartialShape>(AttrKind::kShape); }
const TensorLiteral& AttrValue::AsTensor() const {
  return Shared<TensorLiteral>(AttrKind::kTensor);
}
const FunctionRef& AttrValue::AsFunction() const {
  return Shared<FunctionRef>(AttrKind::kFunction);
}

const std::vector<AttrValue>& AttrValue::AsList() const {
  return Shared<std::vector<AttrValue>>(AttrKind::kList);
}

const std::string& AttrValue::AsPlaceholder() const {
  return Shared<std::string>(AttrKind::kPlaceholder);
}

Shape AttrValue::AsInts() const {
  Shape integers;
  for (const AttrValue& element : AsList()) integers.push_back(element.AsInt());
  return integers;
}

// NOLINTBEGIN(misc-no-recursion): values nest only as deep as the parser allows
void internal::graph::AppendKey(const AttrValue& value, std::string& key) {
  AppendNumber(key, value.kind());
  switch (value.kind()) {
    case AttrKind::kNone:
      return;
    case AttrKind::kBool:
      return AppendNumber(key, std::int64_t{value.AsBool() ? 1 : 0});
    case AttrKind::kInt:
      return AppendNumber(key, value.AsInt());
    case AttrKind::kFloat:
      return AppendNumber(key, value.AsFloat());
    case AttrKind::kType:
      return AppendNumber(key, static_cast<std::int64_t>(value.AsType()));
    case AttrKind::kString:
      return AppendText(key, value.AsString());
    case AttrKind::kPlaceholder:
      return AppendText(key, value.AsPlaceholder());
    case AttrKind::kShape:
      return AppendText(key, ToString(value.AsShape()));
    case AttrKind::kTensor:
      AppendText(key, ToString(value));
      return AppendText(key, value.AsTensor().bytes);
    case AttrKind::kFunction:
      AppendText(key, value.AsFunction().name);
      AppendNumber(key, value.AsFunction().attrs.size());
      for (const auto& [name, inner] : value.AsFunction().attrs) {
        AppendText(key, name);
        AppendKey(inner, key);
      }
      return;
    case AttrKind::kList:
      AppendNumber(key, value.AsList().size());
      for (const AttrValue& element : value.AsList()) AppendKey(element, key);
  }
}

std::string ToString(const AttrValue& value) {
  switch (value.kind()) {
    case AttrKind::kBool:
      return value.AsBool() ? "true" : "false";
    case AttrKind::kInt:
      return std::to_string(value.AsInt());
    case AttrKind::kFloat:
      return fmt::format("{}", value.AsFloat());
    case AttrKind::kString:
      return fmt::format("'{}'", value.AsString());
    case AttrKind::kType:
      return ToString(value.AsType());
    case AttrKind::kShape:
      return ToString(value.AsShape());
    case AttrKind::kTensor:
      return ToString(value.AsTensor().dtype) + ToString(value.AsTensor().shape);
    case AttrKind::kFunction:
      return value.AsFunction().name;
    case AttrKind::kPlaceholder:
      return "$" + value.AsPlaceholder();
    case AttrKind::kList: {
      std::string text;
      for (const AttrValue& element : value.AsList()) {
        text += (text.empty() ? "" : ", ") + ToString(element);
      }
      return fmt::format("[{}]", text);
    }
    default:
      return "nothing";
  }
}
// NOLINTEND(misc-no-recursion)

bool AttrValue::operator==(const AttrValue& other) const {
  std::string ours;
  std::string theirs;
  internal::graph::AppendKey(*this, ours);
  internal::graph::AppendKey(other, theirs);
  return ours == theirs;
}

}  // namespace stepscope
