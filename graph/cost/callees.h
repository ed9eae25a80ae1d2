// The functions that nodes call, as plain graphs. Their ops need not be defined.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/function.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

struct Call {
  enum class Kind : std::uint8_t { kPlain, kBranch, kLoopCondition, kLoopBody };

  Kind kind;
  std::string role;  ///< Empty, or what the runtime puts in its nodes' names: "then/", "body/".
  FunctionRef function;
};

/// None if the node is not a call, a branch or a loop.
std::vector<Call> CallsOf(const Graph& graph, const Node& node);

/// Instantiates each of a graph's functions once for each set of attributes. It borrows the graph.
class Callees {
 public:
  explicit Callees(const Graph& graph) : graph_(&graph) {}

  /// Null if there is no such function, or it does not suit these arguments. Every input in the
  /// result is a node of it.
  std::shared_ptr<const FunctionBody> Find(const FunctionRef& function, std::size_t argument_count);

 private:
  const Graph* graph_;
  std::unordered_map<std::string, std::shared_ptr<const FunctionBody>> by_key_;
};

}  // namespace stepscope::internal::graph
