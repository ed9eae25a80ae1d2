// The shapes of one node's outputs and its FLOPs, from what is known of its inputs.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// Among Facts::values, an element that only a run would tell.
inline constexpr std::int64_t kUnknownValue = std::numeric_limits<std::int64_t>::min();

struct Facts {
  std::optional<DType> dtype{};
  PartialShape shape{};
  PartialShape variable_shape{};  ///< Of a variable or its handle; of a list's elements.
  std::optional<Shape> values{};  ///< The elements, if it is a small tensor of integers.
};

/// All that two accounts of one shape tell; `first` alone if they disagree.
PartialShape Refined(const PartialShape& first, const PartialShape& second);

/// What holds for a tensor that may be either of two.
Facts EitherOf(const Facts& a, const Facts& b);

/// A list of shapes among the node's attributes, or none.
std::vector<PartialShape> ShapesInAttr(const Attrs& attrs, std::string_view name);

/// Nothing if the op is not defined or the node does not suit it. Attributes that the definition
/// lacks, as those of a newer TensorFlow, are passed over.
std::optional<CheckedNode> CheckLeniently(const Node& node);

/// Lets shape functions and FLOP formulas read Facts. It throws Error for what they do not hold.
class FactsContext final : public ShapeContext {
 public:
  FactsContext(const CheckedNode& node, std::span<const Facts> inputs, std::span<Facts> outputs)
      : ShapeContext(node), inputs_(inputs), outputs_(outputs) {}

  [[nodiscard]] const Shape& InputShape(std::size_t input) const override;
  [[nodiscard]] PartialShape VariableShape(std::size_t input) const override;
  [[nodiscard]] Shape Integers(std::size_t input) const override;
  void SetOutputShape(std::size_t output, const Shape& shape) override;
  [[nodiscard]] const Shape& OutputShape(std::size_t output) const override;

 private:
  std::span<const Facts> inputs_;
  std::span<Facts> outputs_;
};

/// Whatever follows from the inputs, which may be nothing. Not for calls.
std::vector<Facts> InferFacts(const Node& node, const std::optional<CheckedNode>& checked,
                              std::span<const Facts> inputs);

/// By the op's formula, which it must have. Nothing if that needs a size that is unknown.
std::optional<std::int64_t> CountFlops(const CheckedNode& node, std::span<const Facts> inputs,
                                       std::span<Facts> outputs);

}  // namespace stepscope::internal::graph
