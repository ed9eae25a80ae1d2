// Works out the small tensors of integers with which a graph computes its own shapes.
#pragma once

#include <span>

#include "graph/cost/facts.h"

namespace stepscope::internal::graph {

/// Sets the values of the outputs where it can, after the shape function has run. Throws Error if
/// the inputs do not suit the op.
void FoldValues(const FactsContext& context, std::span<const Facts> inputs,
                std::span<Facts> outputs);

}  // namespace stepscope::internal::graph
