// What each node of a graph costs to run once, found without running it. Any op may be in the
// graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/order.h"
#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// Why a node that does arithmetic has no count of it. Profile files store the numbers.
enum class Uncounted : std::uint8_t { kNo, kNoFormula, kUnknownShape, kNotEntered, kNotInOpLog };

struct NodeCost {
  std::string name;  ///< In a function, it starts with the caller's, as in "while/body/MatMul".
  const Node* node = nullptr;
  std::size_t body = 0;                 ///< An index into GraphCosts::bodies.
  std::vector<Endpoint> inputs{};       ///< Then the control inputs, and the results of its calls.
  std::vector<PartialShape> outputs{};  ///< As many as it is known to have.
  std::int64_t flops = 0;
  std::int64_t bytes = 0;  ///< Of its inputs and outputs, or 0 if it only passes them on.
  Uncounted uncounted = Uncounted::kNo;
};

struct GraphCosts {
  /// One function, as one node calls it. The first stands for the graph itself.
  struct Body {
    std::size_t caller = 0;
    bool runs_once = true;  ///< It is not a branch or part of a loop.
    std::shared_ptr<const Graph> graph{};
  };

  std::vector<NodeCost> nodes;  ///< The graph's own, in order, and then those in its calls.
  std::vector<Body> bodies;     ///< Each comes after the one that it is called from.
};

/// A tensor that a run has made.
struct SeenTensor {
  Shape shape;
  std::int64_t bytes = 0;
};

struct ShapeHints {
  /// These hold for all that is computed from them too.
  std::map<Endpoint, Shape> given;

  /// The outputs of each of GraphCosts::nodes. Each only fills in what is unknown about itself.
  std::vector<std::vector<SeenTensor>> seen;
};

/// Shapes come from "_output_shapes" where a node has it, and are inferred elsewhere. The hints
/// change the figures but not the list of nodes. The result borrows `graph`.
///
/// Throws Error for an input that is not in the graph, or a given shape that does not suit it.
STEPSCOPE_API GraphCosts EstimateCosts(const Graph& graph, const ShapeHints& hints);

}  // namespace stepscope::internal::graph
