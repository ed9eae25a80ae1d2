#include "stepscope/builder.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/inference.h"
#include "graph/limits.h"
#include "graph/nodes.h"
#include "graph/order.h"

namespace stepscope {
namespace internal::graph {

/// What is known of a node's outputs; nothing if its op is not defined.
using NodeFacts = std::optional<std::vector<TensorFacts>>;

struct GrowingGraph {
  // `name`, or else that with the first number that makes it new and is not `reserved`.
  template <typename IsReserved>
  std::string FreeName(const std::string& name, const IsReserved& is_reserved) {
    if (!graph.Find(name)) return name;
    for (std::size_t& number = last_numbers[name];; ++number) {
      std::string numbered = fmt::format("{}_{}", name, number + 1);
      if (!graph.Find(numbered) && !is_reserved(numbered)) return numbered;
    }
  }

  Graph graph;
  std::vector<NodeFacts> facts;  // for each node
  std::vector<std::size_t> initializers;
  std::unordered_map<std::string, std::size_t> last_numbers;
  std::unordered_map<std::string, std::size_t> scope_uses;
};

}  // namespace internal::graph

namespace {

using internal::base::InvalidArgument;
using internal::graph::CheckNode;
using internal::graph::Describe;
using internal::graph::Endpoint;
using internal::graph::FindAttr;
using internal::graph::FindEndpoint;
using internal::graph::NodeFacts;
using internal::graph::TensorFacts;

// TensorFlow refuses to load a graph with any other name.
void CheckName(const std::string& name) {
  constexpr std::string_view kFirst =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.";
  const auto is_allowed = [&](char c) {
    return kFirst.find(c) != std::string_view::npos || c == '_' || c == '/' || c == '-' || c == '>';
  };
  if (name.empty() || kFirst.find(name[0]) == std::string_view::npos ||
      !std::ranges::all_of(name, is_allowed)) {
    throw InvalidArgument("'{}' cannot be a name: use letters, digits and dots, then also _ / - >",
                          name);
  }
}

TensorFacts FactsAt(const NodeFacts& facts, const Node& node, std::size_t output) {
  if (!facts) return {};
  if (output >= facts->size()) throw InvalidArgument("{} has no output {}", Describe(node), output);
  return (*facts)[output];
}

// Prepares the nodes of one graph for another, and changes neither.
class Importer {
 public:
  Importer(const Graph& source, internal::graph::GrowingGraph& target, const std::string& scope)
      : source_(&source), target_(&target), scope_(scope), facts_(source.nodes().size()) {
    const auto is_imported = [&](const std::string& name) {
      return source.Find(name.substr(scope.size())).has_value();
    };
    for (const Node& node : source.nodes()) {
      names_.push_back(target.FreeName(scope + node.name, is_imported));
    }
  }

  void Replace(const std::string& tensor, Endpoint replacement) {
    replacements_[FindEndpoint(*source_, TensorName::Parse(tensor), "mapped input")] = replacement;
  }

  void Infer() {
    std::vector<std::size_t> all(source_->nodes().size());
    std::iota(all.begin(), all.end(), 0);
    const internal::graph::NodeOrder order = internal::graph::NeededNodes(*source_, all);
    const auto closes_loop = [](const Node& node) { return node.op.ends_with("NextIteration"); };
    if (std::ranges::none_of(source_->nodes(), closes_loop)) order.RefuseCycles(*source_);
    for (const std::size_t index : order.nodes) {
      const Node& node = source_->nodes()[index];
      internal::base::WithContext([&] { return Describe(node); },
                                  [&] { Infer(node, facts_[index]); });
    }
  }

  [[nodiscard]] Node Renamed(std::size_t index) const {
    Node node = source_->nodes()[index];
    node.name = names_[index];
    for (TensorName& input : node.inputs) {
      const Endpoint from = FindEndpoint(*source_, input, "input");
      const auto replaced = replacements_.find(from);
      input = replaced == replacements_.end()
                  ? TensorName{.node = names_[from.first], .output = from.second}
                  : TensorName{.node = target_->graph.nodes()[replaced->second.first].name,
                               .output = replaced->second.second};
    }
    for (std::string& input : node.control_inputs) input = NameOf(input);
    RenameInAttrs(node.attrs);

    return node;
  }

  [[nodiscard]] const std::string& NameOf(const std::string& name) const {
    return names_[FindEndpoint(*source_, {.node = name}, "node").first];
  }
  [[nodiscard]] const std::vector<NodeFacts>& facts() const { return facts_; }

 private:
  void Infer(const Node& node, NodeFacts& outputs) {
    const OpDef* op = source_->FindSignature(node.op);
    if (op == nullptr) op = target_->graph.FindSignature(node.op);
    if (op == nullptr) return;
    std::vector<TensorFacts> inputs;
    for (const TensorName& input : node.inputs) {
      const Endpoint from = FindEndpoint(*source_, input, "input");
      if (const auto replaced = replacements_.find(from); replaced != replacements_.end()) {
        const auto [index, output] = replaced->second;
        inputs.push_back(FactsAt(target_->facts[index], target_->graph.nodes()[index], output));
      } else {
        inputs.push_back(FactsAt(facts_[from.first], source_->nodes()[from.first], from.second));
      }
    }
    const CheckedNode checked = CheckNode(node.name, *op, node.attrs, inputs.size());
    output_allowance_.Take(checked.outputs().size());
    outputs = InferOutputs(checked, inputs);
  }

  // Two imports of one graph must share no variable, and TensorFlow checks whom "_class" names.
  void RenameInAttrs(Attrs& attrs) const {
    const AttrValue* const forward =
        FindAttr(attrs, internal::graph::kGradientOf, AttrKind::kString);
    if (forward != nullptr && source_->Find(forward->AsString()))
      attrs[internal::graph::kGradientOf] = NameOf(forward->AsString());
    const AttrValue* const shared = FindAttr(attrs, "shared_name", AttrKind::kString);
    if (shared != nullptr && !shared->AsString().empty()) {
      const std::string& name = shared->AsString();
      attrs["shared_name"] = source_->Find(name) ? NameOf(name) : scope_ + name;
    }
    const AttrValue* const classes = FindAttr(attrs, "_class", AttrKind::kList);
    if (classes == nullptr) return;
    constexpr std::string_view kBeside = "loc:@";
    std::vector<AttrValue> values = classes->AsList();
    for (AttrValue& value : values) {
      if (value.kind() != AttrKind::kString || !value.AsString().starts_with(kBeside)) continue;
      const std::string name = value.AsString().substr(kBeside.size());
      if (source_->Find(name)) value = std::string(kBeside) + NameOf(name);
    }
    attrs["_class"] = AttrValue::List(std::move(values));
  }

  const Graph* source_;
  const internal::graph::GrowingGraph* target_;
  std::string scope_;
  std::vector<std::string> names_;
  std::vector<NodeFacts> facts_;
  std::map<Endpoint, Endpoint> replacements_;
  internal::graph::OutputAllowance output_allowance_;
};

}  // namespace

const Graph& Output::graph() const { return graph_->graph; }
const Node& Output::node() const { return graph().nodes()[node_]; }
std::string Output::name() const { return fmt::format("{}:{}", node().name, output_); }
PartialShape Output::shape() const { return FactsAt(graph_->facts[node_], node(), output_).shape; }

DType Output::dtype() const {
  const std::optional<DType> dtype = FactsAt(graph_->facts[node_], node(), output_).dtype;
  if (!dtype) {
    throw Error(ErrorCode::kUnimplemented,
                fmt::format("the op of {} is not known", Describe(node())));
  }
  return *dtype;
}

Output Output::operator[](std::size_t output) const {
  FactsAt(graph_->facts[node_], node(), output);
  return {graph_, node_, output};
}

GraphBuilder::GraphBuilder() : graph_(std::make_shared<internal::graph::GrowingGraph>()) {}

const Graph& GraphBuilder::graph() const { return graph_->graph; }

void GraphBuilder::CheckOwn(const Output& output) const {
  if (output.graph_ != graph_) throw InvalidArgument("'{}' is of another graph", output.name());
}

GraphBuilder GraphBuilder::Scope(const std::string& name) const {
  CheckName(name);
  GraphBuilder inner = *this;
  const std::size_t uses = graph_->scope_uses[scope_ + name]++;
  inner.scope_ += uses == 0 ? name + "/" : fmt::format("{}_{}/", name, uses);
  return inner;
}

GraphBuilder GraphBuilder::OnDevice(const std::string& device) const {
  GraphBuilder placed = *this;
  placed.device_ = device;
  return placed;
}

GraphBuilder GraphBuilder::After(const std::vector<Output>& nodes) const {
  GraphBuilder later = *this;
  for (const Output& node : nodes) {
    CheckOwn(node);
    later.control_inputs_.push_back(node.node().name);
  }
  return later;
}

Output GraphBuilder::Op(const std::string& op, const std::vector<Output>& inputs, Attrs attrs,
                        const std::string& name, Origin origin) {
  const OpDef* const signature = graph().FindSignature(op);
  if (signature == nullptr) {
    throw Error(ErrorCode::kNotFound, fmt::format("there is no op or function '{}'", op));
  }
  // The names of TensorFlow's functions start with underscores, and a node's may not.
  const std::string stem =
      name.empty() ? op.substr(std::min(op.find_first_not_of('_'), op.size())) : name;
  CheckName(stem);
  Node node{.name = graph_->FreeName(scope_ + stem, [](const std::string&) { return false; }),
            .op = op,
            .attrs = std::move(attrs),
            .control_inputs = control_inputs_,
            .device = device_,
            .origin = origin};
  const auto infer = [&] {
    std::vector<DType> types;
    std::vector<TensorFacts> facts;
    for (const Output& input : inputs) {
      CheckOwn(input);
      node.inputs.push_back({.node = input.node().name, .output = input.output_});
      types.push_back(input.dtype());
      facts.push_back(FactsAt(graph_->facts[input.node_], input.node(), input.output_));
    }
    internal::graph::InferAttrs(
        *signature, types, [&](auto called) { return graph().FindSignature(called); }, node.attrs);
    const CheckedNode checked = CheckNode(node.name, *signature, node.attrs, inputs.size());
    node.attrs.merge(checked.attrs());
    return InferOutputs(checked, facts);
  };
  graph_->facts.emplace_back(internal::base::WithContext([&] { return Describe(node); }, infer));
  graph_->graph.Add(std::move(node));
  return {graph_, graph_->facts.size() - 1, 0};
}

Output GraphBuilder::Placeholder(const std::string& name, DType dtype, const PartialShape& shape,
                                 Origin origin) {
  return Op("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}}, name, origin);
}

Output GraphBuilder::Constant(TensorLiteral value, const std::string& name, Origin origin) {
  const DType dtype = value.dtype;
  return Op("Const", {}, {{"dtype", dtype}, {"value", std::move(value)}}, name, origin);
}

GraphVariable GraphBuilder::AddVariable(const std::string& name, const Output& initial_value,
                                        bool trainable, Origin origin) {
  CheckOwn(initial_value);
  const DType dtype = initial_value.dtype();
  const std::string unique =
      graph_->FreeName(scope_ + name, [](const std::string&) { return false; });
  GraphBuilder outermost = *this;
  outermost.scope_.clear();
  outermost.control_inputs_.clear();
  const Output handle =
      outermost.Op("VarHandleOp", {},
                   {{"dtype", dtype}, {"shape", initial_value.shape()}, {"shared_name", unique}},
                   unique, origin);
  const Output initializer =
      outermost.Op("AssignVariableOp", {handle, initial_value}, {}, unique + "/Assign", origin);
  graph_->initializers.push_back(initializer.node_);
  AddToCollection(kVariables, handle);
  if (trainable) AddToCollection(kTrainableVariables, handle);
  return {.handle = handle,
          .value = outermost.Op("ReadVariableOp", {handle}, {{"dtype", dtype}}, unique + "/Read",
                                origin),
          .initializer = initializer};
}

Output GraphBuilder::Initializer(const std::string& name, Origin origin) {
  GraphBuilder later = *this;
  for (const std::size_t node : graph_->initializers) {
    later.control_inputs_.push_back(graph().nodes()[node].name);
  }
  return later.Op("NoOp", {}, {}, name, origin);
}

Output GraphBuilder::Find(const std::string& name) const {
  const auto [node, output] = FindEndpoint(graph(), TensorName::Parse(name), "tensor");
  const Output first(graph_, node, 0);
  return output == 0 ? first : first[output];
}

void GraphBuilder::AddFunction(Function function) {
  graph_->graph.AddFunction(std::make_shared<const Function>(std::move(function)));
}

void GraphBuilder::AddToCollection(std::string_view collection, const Output& node) {
  CheckOwn(node);
  graph_->graph.AddToCollection(collection, node.node().name);
}

std::vector<Output> GraphBuilder::Collection(std::string_view collection) const {
  std::vector<Output> nodes;
  const auto found = graph().collections().find(collection);
  if (found == graph().collections().end()) return nodes;
  for (const std::string& name : found->second) {
    nodes.push_back({graph_, FindEndpoint(graph(), {.node = name}, "node").first, 0});
  }
  return nodes;
}

std::vector<Output> GraphBuilder::Import(const Graph& source, const ImportOptions& options) {
  if (&source == &graph()) throw InvalidArgument("a graph cannot import itself; import a copy");
  if (!options.prefix.empty()) CheckName(options.prefix);
  Importer importer(source, *graph_,
                    options.prefix.empty() ? scope_ : scope_ + options.prefix + "/");
  for (const auto& [tensor, replacement] : options.input_map) {
    CheckOwn(replacement);
    importer.Replace(tensor, {replacement.node_, replacement.output_});
  }
  importer.Infer();

  std::vector<Output> elements;
  for (const std::string& name : options.return_elements) {
    const auto [node, output] = FindEndpoint(source, TensorName::Parse(name), "return element");
    if (name != source.nodes()[node].name)
      FactsAt(importer.facts()[node], source.nodes()[node], output);
    elements.push_back({graph_, graph_->facts.size() + node, output});
  }
  for (const auto& [name, function] : source.functions()) {
    internal::graph::CheckCanAdd(graph().functions(), *function);
  }
  Graph::Collections collections = source.collections();
  for (auto& [collection, names] : collections) {
    for (std::string& name : names) name = importer.NameOf(name);
  }

  // Nothing fails from here on.
  for (const auto& [name, function] : source.functions()) graph_->graph.AddFunction(function);
  for (std::size_t i = 0; i < source.nodes().size(); ++i) {
    Node node = importer.Renamed(i);
    if (node.device.empty()) node.device = device_;
    node.control_inputs.insert(node.control_inputs.end(), control_inputs_.begin(),
                               control_inputs_.end());
    graph_->graph.Add(std::move(node));
    graph_->facts.push_back(importer.facts()[i]);
  }
  for (const auto& [collection, names] : collections) {
    for (const std::string& name : names) graph_->graph.AddToCollection(collection, name);
  }
  return elements;
}

}  // namespace stepscope
