#include "model/graph_source.h"

#include <utility>

#include "base/invalid_argument.h"
#include "base/readable.h"
#include "graph/cost/op_kinds.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::model {
namespace {

Shape AsInTfprof(const PartialShape& shape) {
  if (!shape.sizes) return {};
  return shape.sizes->empty() ? Shape{1} : *shape.sizes;
}

AttrValue AttrOf(const Node& node, std::string_view name, const AttrValue& otherwise) {
  const AttrValue* const value = graph::FindAttr(node.attrs, name, otherwise.kind());
  return value != nullptr ? *value : otherwise;
}

// "Build" from "void net::Builder<T>::Build(int) [with T = float]".
std::string_view BareName(std::string_view signature) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  if (signature.find("<lambda") != std::string_view::npos) return "<lambda>";
  if (const std::size_t at = signature.find(kUnnamed); at < signature.find('(') + 1)
    signature.remove_prefix(at + kUnnamed.size());
  signature = signature.substr(0, signature.find('('));
  return signature.substr(signature.find_last_of(" :*&") + 1);
}

std::string AskForSizes(const std::vector<const graph::NodeCost*>& inputs) {
  constexpr std::size_t kMostNamed = 3;
  std::string named;
  std::string flags;
  for (std::size_t i = 0; i < std::min(inputs.size(), kMostNamed); ++i) {
    const PartialShape& shape = inputs[i]->outputs[0];
    named += fmt::format("{}'{}' {}", i == 0 ? "" : ", ", inputs[i]->name, ToString(shape));
    Shape example = shape.sizes.value_or(Shape{1, 1});
    std::ranges::replace(example, kUnknownSize, 1);
    const std::string sizes = ToString(example);
    flags += fmt::format(" --shape {}={}", inputs[i]->name, sizes.substr(1, sizes.size() - 2));
  }
  return fmt::format("sizes are unknown in {}: {}{}. Give them, as in{}",
                     base::Counted(inputs.size(), "input"), named,
                     inputs.size() > kMostNamed ? ", ..." : "", flags);
}

}  // namespace

GraphSource::GraphSource(Graph graph, Profile& profile)
    : graph_(std::move(graph)), profile_(&profile), costs_(graph::EstimateCosts(graph_, hints_)) {
  hints_.seen.resize(costs_.nodes.size());
  for (const auto& [name, function] : graph_.functions()) {
    for (const Node& node : function->nodes) names_in_functions_.insert(node.name);
  }
  AddNodes();
  NoteConstants();
  Update();
}

void GraphSource::AddNodes() {
  StringTable& strings = profile_->strings;
  const AttrValue no_format("");
  const AttrValue no_shape(PartialShape{});
  for (const graph::NodeCost& cost : costs_.nodes) {
    std::string name = cost.name;
    while (cost.body != 0 && profile_->Find(name)) name += '_';
    const Node& source = *cost.node;
    ProfileNode& node = profile_->Add(std::move(name), source.op);
    node.inputs = cost.inputs;
    node.data_format = strings.Intern(AttrOf(source, "data_format", no_format).AsString());
    // A function's handles stand for variables that are counted elsewhere.
    if (cost.body == 0) node.shape = AsInTfprof(AttrOf(source, "shape", no_shape).AsShape());
    if (source.origin.line() == 0) continue;
    node.stack.push_back({.file = strings.Intern(source.origin.file_name()),
                          .function = strings.Intern(BareName(source.origin.function_name())),
                          .line = static_cast<std::int32_t>(source.origin.line())});
  }
  const auto trainable = graph_.collections().find(kTrainableVariables);
  if (trainable == graph_.collections().end()) return;
  for (const std::string& name : trainable->second) {
    if (const std::optional<std::size_t> index = graph_.Find(name))
      profile_->nodes[*index].AddType(strings.Intern(kTrainableTag));
  }
}

void GraphSource::NoteConstants() {
  std::int64_t elements = 0;
  for (const graph::NodeCost& cost : costs_.nodes) {
    const Node& node = *cost.node;
    if (graph::IsVariable(node) || node.op == "Variable") return;
    const AttrValue* const value = graph::FindAttr(node.attrs, "value", AttrKind::kTensor);
    if (node.op != "Const" || value == nullptr) continue;
    const TensorLiteral& literal = value->AsTensor();
    if (literal.shape.empty() || !graph::DoesArithmetic("Mul", literal.dtype)) continue;
    elements = CappedSum(elements, ElementsIn(literal.shape));
  }
  if (elements == 0) return;
  profile_->parameter_notes.push_back(fmt::format(
      "the graph has no variables. If it is frozen, its weights are among the {} numbers in its "
      "constants, which do not count as parameters",
      elements));
}

void GraphSource::SetShape(const std::string& tensor, const Shape& shape) {
  ElementCount(shape);  // refuses one that no tensor has
  graph::ShapeHints hints = hints_;
  hints.given[graph::FindEndpoint(graph_, TensorName::Parse(tensor), "node")] = shape;
  costs_ = graph::EstimateCosts(graph_, hints);
  hints_ = std::move(hints);
  Update();
}

void GraphSource::See(std::size_t node, std::vector<graph::SeenTensor> outputs) {
  if (node >= costs_.nodes.size() || outputs.empty() || !hints_.seen[node].empty()) return;
  const graph::NodeCost& cost = costs_.nodes[node];
  if (!cost.outputs.empty() && cost.outputs.size() != outputs.size()) return;
  // Only a definition gives the types of the outputs, and so their bytes.
  if (std::ranges::all_of(cost.outputs, graph::IsComplete) && FindOp(cost.node->op) != nullptr)
    return;
  costs_are_stale_ = true;
  hints_.seen[node] = std::move(outputs);
}

void GraphSource::AddLogged(const LoggedFlops& logged) {
  for (const auto& [node, count] : logged.counts) logged_.counts[node] = count;
  logged_.is_complete = logged_.is_complete || logged.is_complete;
}

void GraphSource::Update() {
  if (std::exchange(costs_are_stale_, false)) costs_ = graph::EstimateCosts(graph_, hints_);
  for (std::size_t i = 0; i < costs_.nodes.size(); ++i) {
    const graph::NodeCost& cost = costs_.nodes[i];
    ProfileNode& node = profile_->nodes[i];
    node.output_shapes.resize(cost.outputs.size());
    std::ranges::transform(cost.outputs, node.output_shapes.begin(), AsInTfprof);
    node.flops = cost.flops;
    node.bytes = cost.bytes;
    node.uncounted = cost.uncounted;
    if (cost.body == 0) {
      ApplyLogged(i, node);
    } else if (node.stack.empty()) {
      node.stack = profile_->nodes[costs_.bodies[cost.body].caller].stack;
    }
  }
  NoteOpenCounts();
}

void GraphSource::ApplyLogged(std::size_t index, ProfileNode& node) const {
  const Node& source = *costs_.nodes[index].node;
  const auto logged = logged_.counts.find(index);
  if (logged == logged_.counts.end()) {
    if (!logged_.is_complete || node.flops == 0 || !hints_.given.empty()) return;
    node.flops = 0;
    node.uncounted = graph::Uncounted::kNotInOpLog;
    return;
  }
  // TensorFlow takes the wrong axis for the inner one there.
  const bool is_adjoint =
      source.op.starts_with("BatchMatMul") && AttrOf(source, "adj_x", false).AsBool();
  // And it counted for other sizes than any that are given now.
  if ((is_adjoint || !hints_.given.empty()) && logged_.is_complete && node.flops != 0) return;
  node.flops = logged->second;
  node.uncounted = graph::Uncounted::kNo;
}

void GraphSource::NoteOpenCounts() {
  std::vector<bool> has_run(costs_.bodies.size());
  bool has_old_loop = false;
  bool lacks_shapes = false;
  std::vector<const graph::NodeCost*> open_inputs;
  for (std::size_t i = 0; i < costs_.nodes.size(); ++i) {
    const graph::NodeCost& cost = costs_.nodes[i];
    if (!profile_->nodes[i].steps.empty()) has_run[cost.body] = true;
    has_old_loop = has_old_loop || cost.node->op == "LoopCond";
    lacks_shapes = lacks_shapes || profile_->nodes[i].uncounted == graph::Uncounted::kUnknownShape;
    if (cost.node->op.starts_with("Placeholder") && !cost.outputs.empty() &&
        !graph::IsComplete(cost.outputs[0]))
      open_inputs.push_back(&cost);
  }
  profile_->flop_notes.clear();
  if (lacks_shapes && !open_inputs.empty())
    profile_->flop_notes.push_back(AskForSizes(open_inputs));
  bool guesses = has_old_loop && profile_->steps.empty();
  for (std::size_t i = 1; i < costs_.bodies.size(); ++i)
    guesses = guesses || (!costs_.bodies[i].runs_once && !has_run[i]);
  if (guesses) {
    profile_->flop_notes.emplace_back(
        "each loop and each branch is counted once where no run shows how often it is taken");
  }
}

}  // namespace stepscope::internal::model
