// What an analysis knows of TensorFlow's ops, those that the runtime lacks included.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

/// An op of the registry, or one that is defined only for its shapes and FLOPs, or null.
const OpDef* FindCostedOp(std::string_view name);

/// Whether an op may do floating-point arithmetic. `type` is its attribute "T", if it has one.
STEPSCOPE_API bool DoesArithmetic(std::string_view op, std::optional<DType> type);

/// Whether an op hands tensors on, or reads only their shapes, without touching their elements.
STEPSCOPE_API bool PassesOn(std::string_view op);

/// Whether there is a formula for an op's FLOPs.
STEPSCOPE_API bool HasFlopFormula(std::string_view op);

/// How the outputs of an op with no definition follow from its inputs.
enum class ShapeRule : std::uint8_t {
  kNone,
  kForwards,
  kSwitches,
  kMerges,
  kLikeFirstInput,
  kBroadcasts,
};
ShapeRule ShapeRuleOf(std::string_view op);

/// The input whose elements are the sizes of the op's output, if it has one.
std::optional<std::size_t> InputThatHoldsShape(std::string_view op);

}  // namespace stepscope::internal::graph
