// The attributes of nodes and functions.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/tensor_type.h"

namespace stepscope {

/// A tensor's value as a graph stores it: the first elements, as raw bytes. The last of them fills
/// the rest of the shape, and zeros do if there are none. For a type that cannot be computed with,
/// `bytes` is TensorFlow's own encoding, kept so that it can be written back.
struct TensorLiteral {
  DType dtype = DType::kFloat32;
  Shape shape;
  std::string bytes;
};

template <typename T>
TensorLiteral MakeLiteral(const Shape& shape, const std::vector<T>& values) {
  TensorLiteral literal{.dtype = DTypeOf<T>(), .shape = shape, .bytes = {}};
  for (const T value : values)
    literal.bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  return literal;
}

enum class AttrKind : std::uint8_t {
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  kType,
  kShape,
  kTensor,
  kFunction,
  kList,
  kPlaceholder,  ///< In a function's body: stands for one of the function's own attributes.
};

/// TensorFlow's word for it: "int", "func" and so on.
STEPSCOPE_API std::string ToString(AttrKind kind);

struct FunctionRef;

/// It never changes, and copies share what it holds.
class STEPSCOPE_API AttrValue {
 public:
  AttrValue() = default;

  // NOLINTBEGIN(google-explicit-constructor): callers write plain values
  AttrValue(bool value) : kind_(AttrKind::kBool), integer_(value ? 1 : 0) {}
  AttrValue(int value) : kind_(AttrKind::kInt), integer_(value) {}
  AttrValue(std::int64_t value) : kind_(AttrKind::kInt), integer_(value) {}
  AttrValue(double value) : kind_(AttrKind::kFloat), real_(static_cast<float>(value)) {}
  AttrValue(DType value) : kind_(AttrKind::kType), integer_(static_cast<std::int64_t>(value)) {}
  AttrValue(const char* value) : AttrValue(std::string(value)) {}
  AttrValue(std::string value);
  AttrValue(PartialShape value);
  AttrValue(TensorLiteral value);
  AttrValue(FunctionRef value);
  // NOLINTEND(google-explicit-constructor)

  /// As in `AttrValue::List({1, 2, 2, 1})`.
  static AttrValue List(std::vector<AttrValue> elements);
  static AttrValue Placeholder(std::string name);

  [[nodiscard]] AttrKind kind() const { return kind_; }

  /// Each throws Error for a value of another kind.
  [[nodiscard]] bool AsBool() const;
  [[nodiscard]] std::int64_t AsInt() const;
  [[nodiscard]] float AsFloat() const;
  [[nodiscard]] DType AsType() const;
  [[nodiscard]] const std::string& AsString() const;
  [[nodiscard]] const PartialShape& AsShape() const;
  [[nodiscard]] const TensorLiteral& AsTensor() const;
  [[nodiscard]] const FunctionRef& AsFunction() const;
  [[nodiscard]] const std::vector<AttrValue>& AsList() const;
  [[nodiscard]] Shape AsInts() const;
  [[nodiscard]] const std::string& AsPlaceholder() const;

  bool operator==(const AttrValue& other) const;

 private:
  void Require(AttrKind kind) const;
  template <typename T>
  [[nodiscard]] const T& Shared(AttrKind kind) const;

  AttrKind kind_ = AttrKind::kNone;
  float real_ = 0;
  std::int64_t integer_ = 0;
  std::shared_ptr<const void> shared_;
};

using Attrs = std::map<std::string, AttrValue, std::less<>>;

/// Names a function, with values for its attributes.
struct FunctionRef {
  std::string name;
  Attrs attrs{};
};

/// As a signature would spell it. A tensor is given by its type and shape.
STEPSCOPE_API std::string ToString(const AttrValue& value);

}  // namespace stepscope
