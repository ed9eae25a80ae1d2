#include "graph/order.h"

#include <cstdint>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/nodes.h"

namespace stepscope::internal::graph {
namespace {

// The node behind the edge at `position` among the inputs and then the control inputs.
std::optional<std::size_t> SourceOf(const Graph& graph, const Node& node, std::size_t position,
                                    const std::set<Endpoint>& given) {
  if (position >= node.inputs.size()) {
    const std::string& name = node.control_inputs[position - node.inputs.size()];
    return FindEndpoint(graph, {.node = name}, "control input").first;
  }
  const Endpoint source = FindEndpoint(graph, node.inputs[position], "input");
  return given.contains(source) ? std::nullopt : std::optional(source.first);
}

}  // namespace

Endpoint FindEndpoint(const Graph& graph, const TensorName& name, std::string_view role) {
  const std::optional<std::size_t> node = graph.Find(name.node);
  if (!node) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("the {} '{}' is not in the graph", role, name.node));
  }
  return {*node, name.output};
}

void NodeOrder::RefuseCycles(const Graph& graph) const {
  if (cyclic) throw base::InvalidArgument("{} depends on itself", Describe(graph.nodes()[*cyclic]));
}

NodeOrder NeededNodes(const Graph& graph, const std::vector<std::size_t>& roots,
                      const std::set<Endpoint>& given) {
  enum class Mark : std::uint8_t { kNew, kOnPath, kDone };
  std::vector<Mark> marks(graph.nodes().size(), Mark::kNew);
  for (const auto& [node, output] : given) {
    if (graph.nodes()[node].op == "Placeholder" && output == 0) marks[node] = Mark::kDone;
  }

  struct Visit {
    std::size_t node;
    std::size_t next_edge;
  };
  std::vector<Visit> path;  // in place of recursion, for a chain may be a million nodes long
  NodeOrder order;
  const auto enter = [&](std::size_t node) {
    if (marks[node] == Mark::kOnPath && !order.cyclic) order.cyclic = node;
    if (marks[node] != Mark::kNew) return;
    marks[node] = Mark::kOnPath;
    path.push_back({.node = node, .next_edge = 0});
  };
  for (const std::size_t root : roots) {
    enter(root);
    while (!path.empty()) {
      const std::size_t index = path.back().node;
      const Node& node = graph.nodes()[index];
      const std::size_t edge = path.back().next_edge++;
      if (edge == node.inputs.size() + node.control_inputs.size()) {
        marks[index] = Mark::kDone;
        order.nodes.push_back(index);
        path.pop_back();
      } else if (const auto source =
                     base::WithContext([&] { return Describe(node); },
                                       [&] { return SourceOf(graph, node, edge, given); })) {
        enter(*source);
      }
    }
  }
  return order;
}

}  // namespace stepscope::internal::graph
