#include "graph/flatten.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>
#include <utility>

#include <fmt/core.h>

#include "graph/limits.h"
#include "graph/nodes.h"
#include "graph/order.h"

namespace stepscope::internal::graph {
namespace {

void AddCalledFunctions(const Graph& from, const Node& node, Graph& to,
                        std::vector<const Function*>& added) {
  const auto add = [&](const std::string& name) {
    const auto found = from.functions().find(name);
    if (found == from.functions().end() || to.functions().contains(name)) return;
    to.AddFunction(found->second);
    added.push_back(found->second.get());
  };
  const auto add_value = [&](const AttrValue& value) {
    if (value.kind() == AttrKind::kFunction) add(value.AsFunction().name);
  };
  add(node.op);
  for (const auto& [name, value] : node.attrs) {
    add_value(value);
    if (value.kind() == AttrKind::kList) std::ranges::for_each(value.AsList(), add_value);
  }
}

class Inliner {
 public:
  Inliner(const Graph& graph, const SignatureFinder& find) : source_(&graph), find_(&find) {
    for (const Node& node : graph.nodes()) {
      names_.try_emplace(node.name, 0);
      pending_.push_back({.node = node, .callers = {}});
    }
  }

  Graph Run() {
    Graph flat;
    for (const auto& [name, function] : source_->functions()) flat.AddFunction(function);
    for (; !pending_.empty(); pending_.pop_front()) {
      Pending& next = pending_.front();
      const std::optional<FunctionBody> body = BodyFor(next);
      if (body && allowance_.Take(*body, next.node.name.size() + next.node.device.size()))
        Inline(*body, next);
      flat.Add(std::move(next.node));
    }
    return flat;
  }

 private:
  struct Pending {
    Node node;
    std::vector<const Function*> callers;  // the functions that it came out of
  };

  [[nodiscard]] std::optional<FunctionBody> BodyFor(const Pending& call) const {
    const Node& node = call.node;
    const AttrValue* const attr = FindAttr(node.attrs, "f", AttrKind::kFunction);
    if ((node.op != "PartitionedCall" && node.op != "StatefulPartitionedCall") || attr == nullptr ||
        !node.attrs.contains("Tout") || allowance_.is_spent() ||
        call.callers.size() == kMaxSpelledCallDepth) {
      return std::nullopt;
    }
    const FunctionRef& named = attr->AsFunction();
    const auto function = source_->functions().find(named.name);
    if (function == source_->functions().end() ||
        std::ranges::count(call.callers, function->second.get()) > 0)
      return std::nullopt;
    const Attrs& hints = function->second->attrs;
    if (const auto hint = hints.find("_noinline"); hint != hints.end() && hint->second == true)
      return std::nullopt;
    try {
      return Instantiate(*function->second, named.attrs, node.inputs.size(), *find_);
    } catch (const Error&) {
      return std::nullopt;  // the call gives the same error if it is ever run
    }
  }

  std::string FreeName(const std::string& wanted) {
    std::string name = wanted;
    while (!names_.try_emplace(name, 0).second)
      name = fmt::format("{}_{}", wanted, ++names_[wanted]);
    return name;
  }

  void Inline(const FunctionBody& body, Pending& pending) {
    Node& call = pending.node;
    const std::string scope = call.name.substr(0, call.name.rfind('/') + 1);
    std::unordered_map<std::string, TensorName> arguments;
    for (std::size_t i = 0; i < call.inputs.size(); ++i)
      arguments[body.ends.inputs[i]] = call.inputs[i];
    std::unordered_map<std::string, std::string> renamed;
    for (const Node& node : body.graph.nodes()) {
      const auto argument = arguments.find(node.name);
      renamed[node.name] =
          argument == arguments.end() ? FreeName(scope + node.name) : argument->second.node;
    }
    const auto outside = [&](const TensorName& name) {
      const auto argument = arguments.find(name.node);
      return argument == arguments.end() ? TensorName{renamed[name.node], name.output}
                                         : argument->second;
    };

    std::vector<const Function*> callers = pending.callers;
    callers.push_back(source_->functions().at(call.attrs["f"].AsFunction().name).get());
    std::vector<std::string> effects;
    for (Node node : body.graph.nodes()) {
      if (arguments.contains(node.name)) continue;
      const bool is_first = std::ranges::all_of(
          node.inputs, [&](const TensorName& input) { return arguments.contains(input.node); });
      node.name = renamed[node.name];
      for (TensorName& input : node.inputs) input = outside(input);
      for (std::string& input : node.control_inputs) input = renamed[input];
      if (is_first) {
        node.control_inputs.insert(node.control_inputs.end(), call.control_inputs.begin(),
                                   call.control_inputs.end());
      }
      if (node.device.empty()) node.device = call.device;
      node.attrs.erase("_class");
      const OpDef* const op = (*find_)(node.op);
      if (op == nullptr || op->is_stateful) effects.push_back(node.name);
      pending_.push_back({.node = std::move(node), .callers = callers});
    }

    for (const auto& [key, node] : callers.back()->control_results)
      effects.push_back(renamed[node]);
    effects.insert(effects.end(), call.control_inputs.begin(), call.control_inputs.end());
    std::ranges::sort(effects);
    effects.erase(std::ranges::unique(effects).begin(), effects.end());
    call.control_inputs = std::move(effects);
    call.inputs.clear();
    for (const std::string& result : body.ends.outputs)
      call.inputs.push_back(outside(TensorName::Parse(result)));
    call.op = call.inputs.empty() ? "NoOp" : "IdentityN";
    if (!call.inputs.empty()) call.attrs["T"] = call.attrs["Tout"];
    std::erase_if(call.attrs, [](const auto& attr) {
      return attr.first != "T" && attr.first != "_output_shapes";
    });
  }

  const Graph* source_;
  const SignatureFinder* find_;
  std::unordered_map<std::string, std::size_t> names_;  // with the last number put after each
  std::deque<Pending> pending_;
  CallAllowance allowance_;
};

Graph NeededPart(const Graph& graph, const std::vector<std::string>& roots) {
  std::vector<std::size_t> indices;
  indices.reserve(roots.size());
  for (const std::string& root : roots)
    indices.push_back(FindEndpoint(graph, TensorName::Parse(root), "node").first);
  Graph part;
  std::vector<const Function*> functions;
  for (const std::size_t index : NeededNodes(graph, indices).nodes) {
    Node node = graph.nodes()[index];
    node.attrs.erase("_class");  // it may name a node that is left out
    AddCalledFunctions(graph, node, part, functions);
    part.Add(std::move(node));
  }
  for (std::size_t i = 0; i < functions.size(); ++i) {
    for (const Node& node : functions[i]->nodes) AddCalledFunctions(graph, node, part, functions);
  }
  return part;
}

}  // namespace

Graph Flattened(const Graph& graph, const std::vector<std::string>& roots,
                const SignatureFinder& find) {
  const Graph part = NeededPart(graph, roots);
  return NeededPart(Inliner(part, find).Run(), roots);
}

}  // namespace stepscope::internal::graph
