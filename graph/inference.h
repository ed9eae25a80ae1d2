// What can be known about a node before it runs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/function.h"
#include "stepscope/api.h"
#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

/// Adds to `attrs` those that follow from the types of the inputs, and the output types of a call.
STEPSCOPE_API void InferAttrs(const OpDef& op, std::span<const DType> inputs,
                              const SignatureFinder& find, Attrs& attrs);

/// Throws Error unless the node's input may be of this type.
STEPSCOPE_API void CheckInputType(const CheckedNode& node, std::size_t input, DType dtype);

/// Every element of a literal. Throws Error unless it is of int32 or int64.
Shape IntegersIn(const TensorLiteral& literal);

struct TensorFacts {
  std::optional<DType> dtype{};
  PartialShape shape{};
  PartialShape variable_shape{};  ///< If it is a variable or a handle to one.
  AttrValue constant{};           ///< A tensor, if its elements are known.
};

/// Throws Error if the inputs do not suit the node.
STEPSCOPE_API std::vector<TensorFacts> InferOutputs(const CheckedNode& node,
                                                    std::span<const TensorFacts> inputs);

}  // namespace stepscope::internal::graph
