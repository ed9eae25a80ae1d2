// Which nodes a result needs, and in what order.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// A node's index and one of its outputs.
using Endpoint = std::pair<std::size_t, std::size_t>;

/// Throws Error, which calls the tensor "the <role>", if its node is not in the graph.
STEPSCOPE_API Endpoint FindEndpoint(const Graph& graph, const TensorName& name,
                                    std::string_view role);

struct STEPSCOPE_API NodeOrder {
  std::vector<std::size_t> nodes;     ///< Each after those that it needs, but for cycles.
  std::optional<std::size_t> cyclic;  ///< A node that needs itself.

  /// Throws Error if there is such a node.
  void RefuseCycles(const Graph& graph) const;
};

/// The `roots` and all that they need, apart from what only computes the `given` tensors. A
/// placeholder that is given is never needed. Throws Error for an input that is not in the graph.
STEPSCOPE_API NodeOrder NeededNodes(const Graph& graph, const std::vector<std::size_t>& roots,
                                    const std::set<Endpoint>& given = {});

}  // namespace stepscope::internal::graph
