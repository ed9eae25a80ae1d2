#include "graph/cost/costs.h"

#include <algorithm>
#include <unordered_map>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/cost/callees.h"
#include "graph/cost/facts.h"
#include "graph/cost/op_kinds.h"
#include "graph/limits.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

// Under TensorFlow's numbers; 0 for strings, handles and the like.
std::int64_t BytesOfElement(DType dtype) {
  constexpr std::int64_t kBytes[] = {0, 4, 8, 4, 1, 2,  1, 0, 8, 8, 1, 1, 1,
                                     4, 2, 2, 2, 2, 16, 2, 0, 0, 4, 8, 1, 1};
  const auto number = static_cast<std::size_t>(dtype);
  return number < std::size(kBytes) ? kBytes[number] : 0;
}

std::int64_t BytesOf(const Facts& tensor) {
  const Shape* const sizes = KnownSizes(tensor.shape);
  if (!tensor.dtype || sizes == nullptr) return 0;
  std::int64_t bytes = BytesOfElement(*tensor.dtype);
  for (const std::int64_t size : *sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return 0;
  }
  return bytes;
}

// For each node, its inputs and then its control inputs.
using Edges = std::vector<std::vector<Endpoint>>;

Edges EdgesOf(const Graph& graph) {
  Edges edges;
  edges.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    std::vector<Endpoint>& sources = edges.emplace_back();
    sources.reserve(node.inputs.size() + node.control_inputs.size());
    base::WithContext([&] { return Describe(node); },
                      [&] {
                        for (const TensorName& name : node.inputs)
                          sources.push_back(FindEndpoint(graph, name, "input"));
                        for (const std::string& name : node.control_inputs)
                          sources.push_back(FindEndpoint(graph, {.node = name}, "control input"));
                      });
  }
  return edges;
}

// Each node after its inputs, apart from the edges that close loops.
std::vector<std::size_t> OrderOf(const Graph& graph, const Edges& edges) {
  std::vector<std::size_t> order;
  std::vector<bool> is_reached(edges.size());
  std::vector<std::pair<std::size_t, std::size_t>> path;  // a node, and its next edge
  for (std::size_t root = 0; root < edges.size(); ++root) {
    if (!is_reached[root]) path.emplace_back(root, 0);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      is_reached[node] = true;
      ++path.back().second;
      if (edge == edges[node].size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const std::size_t source = edges[node][edge].first;
                 !is_reached[source] && !graph.nodes()[source].op.ends_with("NextIteration")) {
        path.emplace_back(source, 0);
      }
    }
  }
  return order;
}

class Estimator {
 public:
  Estimator(const Graph& graph, const ShapeHints& hints)
      : graph_(&graph), hints_(&hints), callees_(graph) {}

  GraphCosts Estimate() {
    costs_.bodies.emplace_back();
    Walk(*graph_, {}, 0, {});
    return std::move(costs_);
  }

 private:
  // An argument of the function that is being walked.
  struct Argument {
    Endpoint source;
    Facts facts;
  };

  // Where the nodes of the graph or of one call are. A body starts with its arguments, which get no
  // node of their own.
  struct Frame {
    std::span<const Argument> arguments;
    std::size_t first;

    [[nodiscard]] std::size_t IndexOf(std::size_t node) const {
      return first + node - arguments.size();
    }
    [[nodiscard]] Endpoint SourceOf(Endpoint tensor) const {
      return tensor.first < arguments.size() ? arguments[tensor.first].source
                                             : Endpoint(IndexOf(tensor.first), tensor.second);
    }
  };

  [[nodiscard]] Facts FactsAt(const Frame& frame, Endpoint tensor) const {
    if (tensor.first < frame.arguments.size()) return frame.arguments[tensor.first].facts;
    const std::vector<Facts>& outputs = facts_[frame.IndexOf(tensor.first)];
    return tensor.second < outputs.size() ? outputs[tensor.second] : Facts{};
  }

  [[nodiscard]] const SeenTensor* Seen(Endpoint tensor) const {
    const auto [node, output] = tensor;
    const bool seen = node < hints_->seen.size() && output < hints_->seen[node].size();
    return seen ? &hints_->seen[node][output] : nullptr;
  }

  // Fills in what a run has shown of a tensor, and returns its bytes.
  std::int64_t Complete(Facts& facts, Endpoint tensor) const {
    const SeenTensor* const seen = Seen(tensor);
    if (seen != nullptr) facts.shape = Refined(facts.shape, {seen->shape});
    return seen != nullptr && !facts.dtype ? seen->bytes : BytesOf(facts);
  }

  // NOLINTBEGIN(misc-no-recursion): calls are entered only kMaxSpelledCallDepth deep
  Frame Walk(const Graph& graph, std::span<const Argument> arguments, std::size_t body,
             const std::string& prefix) {
    const Frame frame{.arguments = arguments, .first = costs_.nodes.size()};
    if (body == 0) costs_.nodes.reserve(graph.nodes().size());
    for (std::size_t i = arguments.size(); i < graph.nodes().size(); ++i) {
      const Node& node = graph.nodes()[i];
      costs_.nodes.push_back({.name = prefix + node.name, .node = &node, .body = body});
    }
    facts_.resize(costs_.nodes.size());
    Edges edges = EdgesOf(graph);
    for (const std::size_t i : OrderOf(graph, edges)) {
      if (i >= arguments.size()) Visit(frame, frame.IndexOf(i), std::move(edges[i]));
    }
    return frame;
  }

  void Visit(const Frame& frame, std::size_t index, std::vector<Endpoint> sources) {
    const Node& node = *costs_.nodes[index].node;
    std::vector<Facts> inputs;
    inputs.reserve(node.inputs.size());
    for (Endpoint& source : sources) {
      if (inputs.size() < node.inputs.size()) inputs.push_back(FactsAt(frame, source));
      source = frame.SourceOf(source);
    }
    costs_.nodes[index].inputs = std::move(sources);

    const std::vector<Call> calls = CallsOf(*graph_, node);
    std::optional<CheckedNode> checked = calls.empty() ? CheckLeniently(node) : std::nullopt;
    if (checked && !output_allowance_.Admits(checked->outputs().size())) checked.reset();
    std::vector<Facts> outputs =
        calls.empty() ? InferFacts(node, checked, inputs) : Enter(calls, index, inputs);
    ApplyKnownShapes(index, outputs);
    // What reads the rest is then of unknown shape, and the report says so.
    if (!output_allowance_.Admits(outputs.size())) outputs.resize(OutputAllowance::kFew);
    output_allowance_.Take(outputs.size());
    facts_[index] = outputs;

    NodeCost& cost = costs_.nodes[index];
    std::int64_t first_input_bytes = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      (i == 0 ? first_input_bytes : cost.bytes) += Complete(inputs[i], cost.inputs[i]);
    while (Seen({index, outputs.size()}) != nullptr) outputs.emplace_back();
    std::int64_t output_bytes = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      output_bytes += Complete(outputs[i], {index, i});
      cost.outputs.push_back(outputs[i].shape);
    }
    cost.bytes += output_bytes + (KindOf(node.op).picks ? output_bytes : first_input_bytes);
    if (!calls.empty() || KindOf(node.op).passes_on || cost.bytes < 0) cost.bytes = 0;
    if (calls.empty()) Count(checked, inputs, outputs, cost);
  }

  std::vector<Facts> Enter(const std::vector<Call>& calls, std::size_t caller,
                           std::span<const Facts> inputs) {
    std::optional<std::vector<Facts>> outputs;
    for (const Call& call : calls) {
      const std::vector<Argument> arguments = ArgumentsOf(call, caller, inputs);
      std::optional<std::vector<Facts>> results = Enter(call, caller, arguments);
      if (!results) costs_.nodes[caller].uncounted = Uncounted::kNotEntered;
      if (call.kind == Call::Kind::kLoopBody) {
        outputs = AfterLoop(arguments, results.value_or(std::vector<Facts>{}));
      } else if (call.kind == Call::Kind::kBranch && outputs && results) {
        results->resize(outputs->size());
        std::ranges::transform(*outputs, *results, outputs->begin(), EitherOf);
      } else if (call.kind != Call::Kind::kLoopCondition) {
        outputs = results.value_or(std::vector<Facts>{});
      }
    }
    return outputs.value_or(std::vector<Facts>{});
  }

  std::optional<std::vector<Facts>> Enter(const Call& call, std::size_t caller,
                                          std::span<const Argument> arguments) {
    if (callers_.size() == kMaxSpelledCallDepth ||
        std::ranges::count(callers_, call.function.name) > 0 || call_allowance_.is_spent()) {
      return std::nullopt;
    }
    const std::shared_ptr<const FunctionBody> body = callees_.Find(call.function, arguments.size());
    const std::string prefix = costs_.nodes[caller].name + "/" + call.role;
    if (body == nullptr || !call_allowance_.Take(*body, prefix.size())) return std::nullopt;
    costs_.bodies.push_back({.caller = caller,
                             .runs_once = call.kind == Call::Kind::kPlain,
                             .graph = {body, &body->graph}});
    callers_.push_back(call.function.name);
    const Frame frame = Walk(body->graph, arguments, costs_.bodies.size() - 1, prefix);
    callers_.pop_back();
    std::vector<Facts> results;
    for (const std::string& name : body->ends.outputs) {
      const Endpoint tensor = FindEndpoint(body->graph, TensorName::Parse(name), "result");
      results.push_back(FactsAt(frame, tensor));
      if (tensor.first >= arguments.size())
        costs_.nodes[caller].inputs.push_back(frame.SourceOf(tensor));
    }
    return results;
  }
  // NOLINTEND(misc-no-recursion)

  // What a loop starts with, less the sizes that one turn is seen to change.
  static std::vector<Facts> AfterLoop(std::span<const Argument> arguments,
                                      std::span<const Facts> after_one_turn) {
    std::vector<Facts> outputs;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      Facts& facts = outputs.emplace_back(arguments[i].facts);
      if (i >= after_one_turn.size()) continue;
      facts.shape = EitherOf(facts, {.shape = Refined(after_one_turn[i].shape, facts.shape)}).shape;
    }
    return outputs;
  }

  [[nodiscard]] std::vector<Argument> ArgumentsOf(const Call& call, std::size_t caller,
                                                  std::span<const Facts> inputs) const {
    const NodeCost& cost = costs_.nodes[caller];
    const bool loops =
        call.kind == Call::Kind::kLoopBody || call.kind == Call::Kind::kLoopCondition;
    const std::vector<PartialShape> invariants =
        loops ? ShapesInAttr(cost.node->attrs, "output_shapes") : std::vector<PartialShape>{};
    std::vector<Argument> arguments;
    for (std::size_t i = call.kind == Call::Kind::kBranch ? 1 : 0; i < inputs.size(); ++i) {
      Facts facts = inputs[i];
      if (loops) facts.values.reset();
      // What a loop declares may be looser than what it starts with, as for a growing tensor.
      if (i < invariants.size() && hints_->given.empty()) facts.shape = invariants[i];
      arguments.push_back({.source = cost.inputs[i], .facts = facts});
    }
    return arguments;
  }

  void ApplyKnownShapes(std::size_t index, std::vector<Facts>& outputs) const {
    const NodeCost& cost = costs_.nodes[index];
    // A graph that declares its shapes is taken at its word, as tfprof takes it. A function's were
    // declared before its arguments were known.
    const bool refine = cost.body != 0 || !hints_->given.empty();
    const std::vector<PartialShape> declared = ShapesInAttr(cost.node->attrs, "_output_shapes");
    if (outputs.size() < declared.size()) outputs.resize(declared.size());
    for (std::size_t i = 0; i < declared.size(); ++i) {
      const PartialShape shape = refine ? Refined(declared[i], outputs[i].shape) : declared[i];
      if (shape != outputs[i].shape) outputs[i].values.reset();
      outputs[i].shape = shape;
    }
    for (auto given = hints_->given.lower_bound({index, 0});
         given != hints_->given.end() && given->first.first == index; ++given) {
      const std::size_t output = given->first.second;
      if (output == 0 && outputs.empty()) outputs.emplace_back();
      if (output >= outputs.size())
        throw base::InvalidArgument("{} has no output {}", Describe(*cost.node), output);
      if (!outputs[output].shape.Admits(given->second)) {
        throw base::InvalidArgument("{} has shape {}, which cannot be {}", Describe(*cost.node),
                                    ToString(outputs[output].shape), ToString(given->second));
      }
      outputs[output].shape = {given->second};
    }
  }

  void Count(const std::optional<CheckedNode>& checked, std::span<const Facts> inputs,
             std::span<Facts> outputs, NodeCost& cost) {
    const Kind& kind = KindOf(cost.node->op);
    if (kind.has_formula && checked) {
      const std::optional<std::int64_t> flops = CountFlops(*checked, inputs, outputs);
      cost.flops = flops.value_or(0);
      if (flops) return;
    }
    if (!kind.does_arithmetic) return;
    const AttrValue* const type = FindAttr(cost.node->attrs, "T", AttrKind::kType);
    if (type != nullptr && !DoesArithmetic(cost.node->op, type->AsType())) return;
    cost.uncounted = kind.has_formula && checked ? Uncounted::kUnknownShape : Uncounted::kNoFormula;
  }

  struct Kind {
    bool passes_on;
    bool does_arithmetic;
    bool has_formula;
    bool picks;  // it reads no more of its first input than it gives
  };

  const Kind& KindOf(const std::string& op) {
    const auto [entry, added] = kinds_.try_emplace(op);
    if (added)
      entry->second = {PassesOn(op), DoesArithmetic(op, {}), HasFlopFormula(op),
                       op.starts_with("Gather") || op.starts_with("ResourceGather") ||
                           op == "Slice" || op == "StridedSlice"};
    return entry->second;
  }

  const Graph* graph_;
  const ShapeHints* hints_;
  Callees callees_;
  CallAllowance call_allowance_;
  OutputAllowance output_allowance_;
  GraphCosts costs_;
  std::vector<std::vector<Facts>> facts_;  // of each node's outputs, before any run
  std::vector<std::string> callers_;       // the functions that are being walked
  std::unordered_map<std::string, Kind> kinds_;
};

}  // namespace

GraphCosts EstimateCosts(const Graph& graph, const ShapeHints& hints) {
  return Estimator(graph, hints).Estimate();
}

}  // namespace stepscope::internal::graph
