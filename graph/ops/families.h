// The built-in ops, a family to a file. Their names, arguments and attributes are TensorFlow's, and
// so are their FLOP counts, where its profiler has one.
#pragma once

#include <algorithm>
#include <span>

#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

std::span<const OpSpec> ArrayOps();
std::span<const OpSpec> ListOfTensorsOps();
std::span<const OpSpec> MathOps();
std::span<const OpSpec> NeuralNetworkOps();
std::span<const OpSpec> StateOps();

/// All the inputs have one shape, and so has the output.
void SameShapes(ShapeContext& context);

inline void ScalarShape(ShapeContext& context) { context.SetOutputShape(0, {}); }

inline void ShapeFromAttr(ShapeContext& context) {
  const PartialShape& shape = context.Attr("shape").AsShape();
  if (shape.sizes) context.SetOutputShape(0, *shape.sizes);
}

template <int Factor, std::size_t Input = 0>
std::int64_t FlopsPerInput(const ShapeContext& context) {
  return Factor * ElementCount(context.InputShape(Input));
}

template <int Factor>
std::int64_t FlopsPerOutput(const ShapeContext& context) {
  return Factor * ElementCount(context.OutputShape(0));
}

inline std::int64_t ReductionFlops(const ShapeContext& context) {
  return std::max<std::int64_t>(0, FlopsPerInput<1>(context) - FlopsPerOutput<1>(context));
}

}  // namespace stepscope::internal::graph
