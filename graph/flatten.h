// Cuts a graph down to one use of it, and spells out its calls.
#pragma once

#include <string>
#include <vector>

#include "graph/function.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// The `roots` and the nodes and functions that they need, with a function's body in the place of
/// each PartitionedCall. The body's nodes join the call's scope, and the call becomes an IdentityN
/// of its results. A call stays as it is if it is recursive or too large, is marked `_noinline`, or
/// has ops that `find` does not know.
Graph Flattened(const Graph& graph, const std::vector<std::string>& roots,
                const SignatureFinder& find);

}  // namespace stepscope::internal::graph
