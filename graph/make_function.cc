// Turns part of a graph into a function.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/function.h"
#include "graph/nodes.h"
#include "graph/order.h"
#include "stepscope/graph.h"

namespace stepscope {
namespace internal::graph {
namespace {

class FunctionMaker {
 public:
  FunctionMaker(const Graph& graph, Function& function) : graph_(&graph), function_(&function) {}

  void AddInput(const std::string& tensor) {
    const Endpoint endpoint = FindEndpoint(*graph_, TensorName::Parse(tensor), "input");
    if (!given_.insert(endpoint).second)
      throw base::InvalidArgument("'{}' is an input twice", tensor);
    ArgDef arg = NewArg("input", function_->signature.inputs.size(), endpoint);
    argument_names_[endpoint] = arg.name;
    function_->signature.inputs.push_back(std::move(arg));
  }

  void AddOutput(const std::string& tensor) {
    const Endpoint endpoint = FindEndpoint(*graph_, TensorName::Parse(tensor), "output");
    if (!given_.contains(endpoint)) roots_.push_back(endpoint.first);
    ArgDef arg = NewArg("output", function_->signature.outputs.size(), endpoint);
    function_->results[arg.name] = NameInBody(endpoint);
    function_->signature.outputs.push_back(std::move(arg));
  }

  void AddTarget(const std::string& name) {
    roots_.push_back(FindEndpoint(*graph_, TensorName::Parse(name), "target").first);
    function_->control_results[fmt::format("target_{}", function_->control_results.size())] =
        graph_->nodes()[roots_.back()].name;
  }

  void AddNodes() {
    const NodeOrder order = NeededNodes(*graph_, roots_, given_);
    order.RefuseCycles(*graph_);
    for (const std::size_t index : order.nodes) {
      Node node = graph_->nodes()[index];
      if (node.op == "Placeholder") {
        throw base::InvalidArgument("it needs {}, which is not among its inputs", Describe(node));
      }
      if (CheckedAt(index).op().is_stateful) function_->signature.is_stateful = true;
      for (TensorName& input : node.inputs)
        input = NameInBody(FindEndpoint(*graph_, input, "input"));
      std::erase_if(node.control_inputs, [&](const std::string& name) {
        return graph_->nodes()[FindEndpoint(*graph_, {.node = name}, "input").first].op ==
               "Placeholder";
      });
      function_->nodes.push_back(std::move(node));
    }
  }

 private:
  const CheckedNode& CheckedAt(std::size_t index) {
    if (const auto known = checked_.find(index); known != checked_.end()) return known->second;
    const Node& node = graph_->nodes()[index];
    const OpDef& op = SignatureFor(node, [&](auto name) { return graph_->FindSignature(name); });
    const auto check = [&] { return CheckNode(node.name, op, node.attrs, node.inputs.size()); };
    return checked_.emplace(index, base::WithContext([&] { return Describe(node); }, check))
        .first->second;
  }

  const CheckedNode::Port& PortAt(Endpoint endpoint) {
    const Node& node = graph_->nodes()[endpoint.first];
    const auto& outputs = CheckedAt(endpoint.first).outputs();
    if (endpoint.second >= outputs.size()) {
      throw base::InvalidArgument("{} has no output {}", Describe(node), endpoint.second);
    }
    return outputs[endpoint.second];
  }

  ArgDef NewArg(std::string_view role, std::size_t number, Endpoint endpoint) {
    std::string name = fmt::format("{}_{}", role, number);
    while (graph_->Find(name)) name += '_';
    return {.name = name, .type = PortAt(endpoint).dtype};
  }

  TensorName NameInBody(Endpoint endpoint) {
    if (const auto argument = argument_names_.find(endpoint); argument != argument_names_.end()) {
      return {.node = argument->second, .output = TensorName::kWholeList};
    }
    const Node& node = graph_->nodes()[endpoint.first];
    const ArgDef* const arg = PortAt(endpoint).arg;
    if (arg->is_ref) {
      throw base::InvalidArgument("a function cannot hold {}; use a resource variable",
                                  Describe(node));
    }
    const auto& outputs = CheckedAt(endpoint.first).outputs();
    const auto first = std::ranges::find(outputs, arg, &CheckedNode::Port::arg) - outputs.begin();
    return {.node = node.name, .output = endpoint.second - first, .output_name = arg->name};
  }

  const Graph* graph_;
  Function* function_;
  std::set<Endpoint> given_;
  std::map<Endpoint, std::string> argument_names_;
  std::vector<std::size_t> roots_;
  std::unordered_map<std::size_t, CheckedNode> checked_;
};

}  // namespace
}  // namespace internal::graph

Function MakeFunction(const Graph& graph, const std::string& name, const Subgraph& subgraph,
                      Attrs attrs) {
  Function function{.signature = {.name = name}, .attrs = std::move(attrs)};
  internal::base::WithContext([&] { return fmt::format("function '{}'", name); },
                              [&] {
                                internal::graph::FunctionMaker maker(graph, function);
                                for (const std::string& input : subgraph.inputs)
                                  maker.AddInput(input);
                                for (const std::string& output : subgraph.outputs)
                                  maker.AddOutput(output);
                                for (const std::string& target : subgraph.targets)
                                  maker.AddTarget(target);
                                maker.AddNodes();
                              });
  return function;
}

}  // namespace stepscope
