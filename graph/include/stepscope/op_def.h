// What an op is, apart from the code that computes it: its signature, its shapes and its cost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/attr.h"
#include "stepscope/error.h"

namespace stepscope {

/// An input or output. It has exactly one of `type`, `type_attr` and `type_list_attr`.
struct ArgDef {
  std::string name;
  std::optional<DType> type{};
  std::string type_attr{};
  std::string type_list_attr{};  ///< It is a list of tensors, whose types this attribute gives.
  std::string number_attr{};     ///< It is a list of tensors of one type, this many.
  bool is_ref = false;           ///< It is a reference variable itself, not the variable's value.
  bool sets_shapes = false;      ///< The shape function reads its elements.
};

struct AttrDef {
  std::string name;
  AttrKind kind = AttrKind::kNone;  ///< Of the elements, if it is a list.
  bool is_list = false;
  AttrValue default_value{};              ///< Of kind kNone if the attribute is required.
  std::vector<AttrValue> allowed{};       ///< Empty if any value will do.
  std::optional<std::int64_t> minimum{};  ///< Of an integer, or of a list's length.
};

class ShapeContext;

/// Sets the shape of each output, or throws Error if the inputs do not suit the op. It runs before
/// every kernel, which relies on it for all checks of shapes. It also runs while a graph is built,
/// when sizes may be kUnknownSize. An output that it leaves unset has an unknown shape.
using ShapeFunction = void (*)(ShapeContext&);

/// Counts floating-point operations, with all sizes known. An analysis may give it shapes that a
/// graph declares and no shape function has seen, so it must check a rank that it relies on.
using FlopFunction = std::int64_t (*)(const ShapeContext&);

struct OpDef {
  std::string name;
  std::string summary{};
  std::vector<ArgDef> inputs{};
  std::vector<ArgDef> outputs{};
  std::vector<AttrDef> attrs{};
  bool is_stateful = false;  ///< It has effects, or the same inputs may give other outputs.
  ShapeFunction shapes = nullptr;
  FlopFunction flops = nullptr;
};

/// An op as its author writes it. docs/ops.md has the grammar of a signature:
///
///     Scale(x: T) -> (y: T) where T: {float32, float64}, factor: float = 2
struct OpSpec {
  std::string_view signature;
  std::string_view summary;
  ShapeFunction shapes = nullptr;
  FlopFunction flops = nullptr;
};

/// The op's signature, in the grammar of OpSpec.
STEPSCOPE_API std::string SignatureOf(const OpDef& op);

/// Adds an op to the process's registry. Throws Error if its signature is ill-formed or its name is
/// taken. To run it too, use RegisterOp() of kernel.h instead.
STEPSCOPE_API const OpDef& DefineOp(const OpSpec& spec);

/// Null if there is no such op. The result lasts as long as the process.
STEPSCOPE_API const OpDef* FindOp(std::string_view name);

/// By name.
STEPSCOPE_API std::vector<const OpDef*> ListOps();

/// The registry as TensorFlow's OpList and ApiDefs, serialized: the op called `name`, or all. They
/// throw Error if there is no such op.
STEPSCOPE_API std::string SerializeOpList(std::string_view name = {});
STEPSCOPE_API std::string SerializeApiDefs(std::string_view name = {});

class CheckedNode;

namespace internal::graph {
/// Throws Error for the wrong number of inputs, or a missing, unknown or unsuitable attribute.
STEPSCOPE_API CheckedNode CheckNode(std::string name, const OpDef& op, const Attrs& attrs,
                                    std::size_t input_count);
}  // namespace internal::graph

/// One use of an op, with every attribute checked and filled in. It borrows the op.
class STEPSCOPE_API CheckedNode {
 public:
  struct Port {
    DType dtype;
    const ArgDef* arg;
  };

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const OpDef& op() const { return *op_; }

  /// Throws Error if the op has no such attribute.
  [[nodiscard]] const AttrValue& Attr(std::string_view name) const;
  [[nodiscard]] const AttrValue* FindAttr(std::string_view name) const;
  [[nodiscard]] Attrs attrs() const;

  /// One for each tensor, with lists spelled out.
  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Port>& outputs() const { return outputs_; }

 private:
  friend CheckedNode internal::graph::CheckNode(std::string name, const OpDef& op,
                                                const Attrs& attrs, std::size_t input_count);
  CheckedNode(std::string name, const OpDef& op) : name_(std::move(name)), op_(&op) {}

  [[nodiscard]] std::vector<Port> Expand(const std::vector<ArgDef>& args) const;

  std::string name_;
  const OpDef* op_;
  std::vector<AttrValue> values_;  // in the order of op_->attrs
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// What a shape function sees. It is called only if the rank of every input is known, and the
/// elements of every input that the signature marks `const`.
class STEPSCOPE_API ShapeContext {
 public:
  explicit ShapeContext(const CheckedNode& node) : node_(&node) {}
  ShapeContext(const ShapeContext&) = delete;
  ShapeContext& operator=(const ShapeContext&) = delete;
  virtual ~ShapeContext() = default;

  [[nodiscard]] const CheckedNode& node() const { return *node_; }
  [[nodiscard]] const AttrValue& Attr(std::string_view name) const { return node_->Attr(name); }
  [[nodiscard]] std::size_t input_count() const { return node_->inputs().size(); }
  [[nodiscard]] std::size_t output_count() const { return node_->outputs().size(); }

  /// For a variable or its handle, see VariableShape().
  [[nodiscard]] virtual const Shape& InputShape(std::size_t input) const = 0;

  /// The shape that was declared for the variable that an input stands for.
  [[nodiscard]] virtual PartialShape VariableShape(std::size_t input) const = 0;

  /// The elements of a `const` input of int32 or int64, such as axes or sizes.
  [[nodiscard]] virtual Shape Integers(std::size_t input) const = 0;

  /// The same, of an input that must have just one.
  [[nodiscard]] std::int64_t Integer(std::size_t input) const;

  virtual void SetOutputShape(std::size_t output, const Shape& shape) = 0;
  [[nodiscard]] virtual const Shape& OutputShape(std::size_t output) const = 0;

 private:
  const CheckedNode* node_;
};

/// Shape functions for element-wise ops: every output is like the first input, or like all the
/// inputs broadcast together.
STEPSCOPE_API void UnchangedShape(ShapeContext& context);
STEPSCOPE_API void BroadcastShape(ShapeContext& context);

}  // namespace stepscope
