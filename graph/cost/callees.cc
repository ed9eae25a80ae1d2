#include "graph/cost/callees.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "graph/cost/facts.h"
#include "graph/cost/op_kinds.h"
#include "graph/nodes.h"
#include "graph/order.h"

namespace stepscope::internal::graph {
namespace {

using Signatures = std::map<std::string, OpDef, std::less<>>;

const OpDef* FindDefined(const Graph& graph, std::string_view name) {
  const OpDef* const op = graph.FindSignature(name);
  return op != nullptr ? op : FindCostedOp(name);
}

// A body names outputs, as in "node:values:0". For an op that is not defined, these make up a
// signature with the outputs that are read.
Signatures GuessSignatures(const Graph& graph, const Function& function) {
  Signatures guessed;
  std::unordered_map<std::string_view, OpDef*> of_node;
  for (const Node& node : function.nodes) {
    if (FindDefined(graph, node.op) != nullptr) continue;
    of_node[node.name] =
        &guessed.try_emplace(node.op, OpDef{.name = node.op, .is_stateful = true}).first->second;
  }
  const auto note = [&](const TensorName& name) {
    const auto found = of_node.find(name.node);
    if (found == of_node.end() || name.output_name.empty()) return;
    OpDef& op = *found->second;
    const std::string length_attr = "length of " + name.output_name;
    const std::size_t at =
        std::ranges::find(op.outputs, name.output_name, &ArgDef::name) - op.outputs.begin();
    if (at == op.outputs.size()) {
      op.outputs.push_back({.name = name.output_name, .number_attr = length_attr});
      op.attrs.push_back({.name = length_attr, .kind = AttrKind::kInt, .default_value = 1});
    }
    AttrValue& length = op.attrs[at].default_value;
    if (name.output != TensorName::kWholeList)
      length = std::max(length.AsInt(), static_cast<std::int64_t>(name.output) + 1);
  };
  for (const Node& node : function.nodes) std::ranges::for_each(node.inputs, note);
  for (const auto& [name, result] : function.results) note(result);
  return guessed;
}

FunctionBody InstantiateLeniently(const Graph& graph, Function function, const Attrs& attrs,
                                  std::size_t argument_count) {
  const Signatures guessed = GuessSignatures(graph, function);
  for (Node& node : function.nodes) {
    // Which of several outputs a name stands for is a guess, so their shapes could be mixed up.
    const auto op = guessed.find(node.op);
    if (op == guessed.end()) continue;
    const std::vector<PartialShape> shapes = ShapesInAttr(node.attrs, "_output_shapes");
    const std::vector<AttrDef>& lengths = op->second.attrs;
    const bool is_one_list = lengths.size() == 1 && lengths[0].default_value == std::ssize(shapes);
    if (!is_one_list && std::ranges::adjacent_find(shapes, std::not_equal_to()) != shapes.end())
      node.attrs.erase("_output_shapes");
  }
  const Attrs known = AttrsKnownTo(function.signature, attrs);
  FunctionBody body = Instantiate(function, known, argument_count, [&](std::string_view name) {
    const auto found = guessed.find(name);
    return found != guessed.end() ? &found->second : FindDefined(graph, name);
  });
  std::vector<std::size_t> all(body.graph.nodes().size());
  std::iota(all.begin(), all.end(), 0);
  NeededNodes(body.graph, all);  // refuses an input that is not there
  return body;
}

}  // namespace

std::vector<Call> CallsOf(const Graph& graph, const Node& node) {
  std::vector<Call> calls;
  const auto add = [&](Call::Kind kind, const char* role, std::string_view attr) {
    if (const AttrValue* const function = FindAttr(node.attrs, attr, AttrKind::kFunction))
      calls.push_back({.kind = kind, .role = role, .function = function->AsFunction()});
  };
  const std::string& op = node.op;
  if (graph.functions().contains(op)) {
    calls.push_back({.kind = Call::Kind::kPlain, .role = "", .function = {op, node.attrs}});
  } else if (op.ends_with("PartitionedCall")) {
    add(Call::Kind::kPlain, "", "f");
  } else if (op == "If" || op == "StatelessIf") {
    add(Call::Kind::kBranch, "then/", "then_branch");
    add(Call::Kind::kBranch, "else/", "else_branch");
  } else if (op == "While" || op == "StatelessWhile") {
    add(Call::Kind::kLoopCondition, "cond/", "cond");
    add(Call::Kind::kLoopBody, "body/", "body");
  } else if (const AttrValue* const branches = FindAttr(node.attrs, "branches", AttrKind::kList)) {
    for (const AttrValue& branch : branches->AsList()) {
      if (branch.kind() != AttrKind::kFunction) continue;
      calls.push_back({.kind = Call::Kind::kBranch,
                       .role = fmt::format("branch{}/", calls.size()),
                       .function = branch.AsFunction()});
    }
  }
  return calls;
}

std::shared_ptr<const FunctionBody> Callees::Find(const FunctionRef& function,
                                                  std::size_t argument_count) {
  std::string key = std::to_string(argument_count) + " ";
  AppendKey(function, key);
  const auto [entry, added] = by_key_.try_emplace(key);
  const auto defined = graph_->functions().find(function.name);
  if (!added || defined == graph_->functions().end()) return entry->second;
  try {
    entry->second = std::make_shared<const FunctionBody>(
        InstantiateLeniently(*graph_, *defined->second, function.attrs, argument_count));
  } catch (const Error&) {
    return nullptr;
  }
  return entry->second;
}

}  // namespace stepscope::internal::graph
