// Turns a function into a plain graph for one call.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/limits.h"
#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// Gives the op or function of a name, or null.
using SignatureFinder = std::function<const OpDef*(std::string_view name)>;

/// Throws Error if `find` does not know the node's op.
const OpDef& SignatureFor(const Node& node, const SignatureFinder& find);

/// Throws Error if an op, or a different function among `functions`, has this function's name.
STEPSCOPE_API void CheckCanAdd(const Graph::Functions& functions, const Function& function);

/// The nodes that a call runs: those that its results need, and those that have effects.
STEPSCOPE_API std::vector<const Node*> NodesThatRun(const Function& function,
                                                    const SignatureFinder& find);

/// A function's body, with a placeholder for each argument.
struct FunctionBody {
  Graph graph;
  Subgraph ends;
};

/// `attrs` are values for the attributes of the function's signature. Throws Error if they or the
/// number of inputs do not suit it, or if the body is ill-formed.
STEPSCOPE_API FunctionBody Instantiate(const Function& function, const Attrs& attrs,
                                       std::size_t input_count, const SignatureFinder& find);

/// Bounds what spelling out calls adds to a graph. A few functions that each call the next twice
/// stand for more nodes than any memory holds.
class CallAllowance {
 public:
  [[nodiscard]] bool is_spent() const { return nodes_ > kMaxSpelledCallNodes; }

  /// Whether there is room for a copy of `body`, with a prefix of this length on each name. A node
  /// with very long names, or very many inputs or attributes, counts as several.
  STEPSCOPE_API bool Take(const FunctionBody& body, std::size_t prefix_bytes);

 private:
  std::size_t nodes_ = 0;
};

}  // namespace stepscope::internal::graph
