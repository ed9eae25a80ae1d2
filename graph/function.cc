#include "graph/function.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/limits.h"
#include "graph/nodes.h"

namespace stepscope::internal::graph {
namespace {

// Gives the placeholders in one attribute the values that a call has for them.
class Substitution {
 public:
  explicit Substitution(const CheckedNode& call) : call_(&call) {}

  AttrValue Apply(const AttrValue& value) {
    return value.kind() == AttrKind::kPlaceholder ? call_->Attr(value.AsPlaceholder())
                                                  : ApplyWithin(value);
  }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): values nest only as deep as the parser allows
  AttrValue ApplyWithin(const AttrValue& value) {
    if (value.kind() == AttrKind::kPlaceholder) return Nested(call_->Attr(value.AsPlaceholder()));
    if (value.kind() == AttrKind::kFunction) {
      FunctionRef function = value.AsFunction();
      for (auto& [name, inner] : function.attrs) inner = ApplyWithin(inner);
      return function;
    }
    if (value.kind() != AttrKind::kList) return value;
    std::vector<AttrValue> elements = value.AsList();
    for (AttrValue& element : elements) element = ApplyWithin(element);
    return AttrValue::List(std::move(elements));
  }

  // A value that each call wraps in a new one for the next may double every time.
  AttrValue Nested(const AttrValue& value) {
    constexpr std::size_t kMostBytes = 64 << 10;
    AppendKey(value, nested_);
    if (nested_.size() > kMostBytes) {
      throw Error(ErrorCode::kResourceExhausted,
                  "the attributes that it passes on within another are over 64 KiB");
    }
    return value;
  }

  const CheckedNode* call_;
  std::string nested_;
};

// How many tensors an argument of a node stands for.
std::size_t LengthOf(const ArgDef& arg, const OpDef& op, const Attrs& attrs) {
  const std::string& name = arg.number_attr.empty() ? arg.type_list_attr : arg.number_attr;
  if (name.empty()) return 1;
  AttrValue value;
  if (const auto given = attrs.find(name); given != attrs.end()) {
    value = given->second;
  } else if (const auto attr = std::ranges::find(op.attrs, name, &AttrDef::name);
             attr != op.attrs.end()) {
    value = attr->default_value;
  }
  if (value.kind() == AttrKind::kList) return value.AsList().size();
  if (value.kind() != AttrKind::kInt || value.AsInt() < 0 || value.AsInt() > kMaxListLength) {
    throw base::InvalidArgument("the attribute '{}' of {} is missing or unsuitable", name, op.name);
  }
  return value.AsInt();
}

// Spells the names in a function's body as a graph spells them.
class NameResolver {
 public:
  explicit NameResolver(const SignatureFinder& find) : find_(&find) {}

  void AddArgument(const std::string& name, const std::string& placeholder) {
    arguments_[name].push_back({.node = placeholder});
  }
  void AddEmptyArgument(const std::string& name) { arguments_.try_emplace(name); }
  void AddNode(const Node& node) { nodes_[node.name] = &node; }

  void Resolve(const TensorName& name, std::vector<TensorName>& resolved) {
    if (name.output_name.empty()) {
      const auto argument = arguments_.find(name.node);
      if (argument == arguments_.end()) Refuse(name);
      const auto [first, last] = Chosen(name, argument->second.size());
      for (std::size_t i = first; i < last; ++i) resolved.push_back(argument->second[i]);
      return;
    }
    const auto node = nodes_.find(name.node);
    if (node == nodes_.end()) Refuse(name);
    const OpDef& op = SignatureFor(*node->second, *find_);
    std::size_t start = 0;
    for (const ArgDef& output : op.outputs) {
      const std::size_t length = LengthOf(output, op, node->second->attrs);
      if (output.name == name.output_name) {
        const auto [first, last] = Chosen(name, length);
        for (std::size_t i = first; i < last; ++i) {
          resolved.push_back({.node = name.node, .output = start + i});
        }
        return;
      }
      start += length;
    }
    Refuse(name);
  }

 private:
  [[noreturn]] static void Refuse(const TensorName& name) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("the input '{}' is not in the function", name.ToString()));
  }

  std::pair<std::size_t, std::size_t> Chosen(const TensorName& name, std::size_t length) {
    constexpr std::size_t kMostInLists = 1 << 16;
    if (name.output == TensorName::kWholeList) {
      if (length > 1) in_lists_ += length;
      if (in_lists_ <= kMostInLists) return {0, length};
      throw Error(
          ErrorCode::kResourceExhausted,
          fmt::format(
              "the lists that a function names whole, as '{}', may have only {} tensors in all",
              name.ToString(), kMostInLists));
    }
    if (name.output >= length) Refuse(name);
    return {name.output, name.output + 1};
  }

  const SignatureFinder* find_;
  std::unordered_map<std::string, std::vector<TensorName>> arguments_;
  std::unordered_map<std::string_view, const Node*> nodes_;
  std::size_t in_lists_ = 0;
};

void AddArguments(const CheckedNode& call, FunctionBody& body, NameResolver& names) {
  for (const ArgDef& arg : call.op().inputs) names.AddEmptyArgument(arg.name);
  for (const CheckedNode::Port& port : call.inputs()) {
    std::string name = port.arg->name;
    if (body.graph.Find(name)) name += fmt::format("/{}", body.ends.inputs.size());
    body.graph.Add({.name = name, .op = "Placeholder", .attrs = {{"dtype", port.dtype}}});
    body.ends.inputs.push_back(name);
    names.AddArgument(port.arg->name, name);
  }
}

}  // namespace

const OpDef& SignatureFor(const Node& node, const SignatureFinder& find) {
  const OpDef* const op = find(node.op);
  if (op == nullptr) {
    throw Error(ErrorCode::kUnimplemented,
                fmt::format("the op of {} is not known", Describe(node)));
  }
  return *op;
}

void CheckCanAdd(const Graph::Functions& functions, const Function& function) {
  const std::string& name = function.signature.name;
  if (name.empty()) throw base::InvalidArgument("a function has no name");
  if (FindOp(name) != nullptr) {
    throw Error(ErrorCode::kAlreadyExists, fmt::format("function '{}' has an op's name", name));
  }
  const auto found = functions.find(name);
  if (found != functions.end() && found->second->ToFunctionDef() != function.ToFunctionDef()) {
    throw Error(ErrorCode::kAlreadyExists,
                fmt::format("there is already a different function '{}'", name));
  }
}

std::vector<const Node*> NodesThatRun(const Function& function, const SignatureFinder& find) {
  std::unordered_map<std::string_view, const Node*> unseen;
  std::vector<std::string_view> wanted;
  for (const Node& node : function.nodes) {
    if (!unseen.emplace(node.name, &node).second) {
      throw base::InvalidArgument("two nodes are named '{}'", node.name);
    }
    const OpDef* const op = find(node.op);
    if (op != nullptr && op->is_stateful) wanted.push_back(node.name);
  }
  for (const auto& [name, result] : function.results) wanted.push_back(result.node);
  for (const auto& [name, node] : function.control_results) wanted.push_back(node);
  while (!wanted.empty()) {
    const auto entry = unseen.extract(wanted.back());
    wanted.pop_back();
    if (entry.empty()) continue;
    for (const TensorName& input : entry.mapped()->inputs) wanted.push_back(input.node);
    for (const std::string& input : entry.mapped()->control_inputs) wanted.push_back(input);
  }
  std::vector<const Node*> nodes;
  for (const Node& node : function.nodes) {
    if (!unseen.contains(node.name)) nodes.push_back(&node);
  }
  return nodes;
}

FunctionBody Instantiate(const Function& function, const Attrs& attrs, std::size_t input_count,
                         const SignatureFinder& find) {
  const CheckedNode call =
      CheckNode(function.signature.name, function.signature, attrs, input_count);
  FunctionBody body;
  NameResolver names(find);
  AddArguments(call, body, names);

  std::deque<Node> nodes;
  for (const Node* const original : NodesThatRun(function, find)) {
    Node& node = nodes.emplace_back(*original);
    for (auto& [name, value] : node.attrs) value = Substitution(call).Apply(value);
    names.AddNode(node);
    body.ends.targets.push_back(node.name);
  }
  for (Node node : nodes) {
    for (const TensorName& input : std::exchange(node.inputs, {})) {
      base::WithContext([&] { return Describe(node); }, [&] { names.Resolve(input, node.inputs); });
    }
    body.graph.Add(std::move(node));
  }
  for (const auto& [name, node] : function.control_results) body.ends.targets.push_back(node);

  std::vector<TensorName> results;
  for (const ArgDef& output : function.signature.outputs) {
    const auto result = function.results.find(output.name);
    if (result == function.results.end()) {
      throw base::InvalidArgument("nothing is returned for its output '{}'", output.name);
    }
    names.Resolve(result->second, results);
  }
  if (results.size() != call.outputs().size()) {
    throw base::InvalidArgument("it returns {} tensors, and its signature has {}", results.size(),
                                call.outputs().size());
  }
  for (const TensorName& result : results) body.ends.outputs.push_back(result.ToString());
  return body;
}

bool CallAllowance::Take(const FunctionBody& body, std::size_t prefix_bytes) {
  constexpr std::size_t kBytesInNode = 1024;
  constexpr std::size_t kPartsInNode = 32;
  std::size_t extra = (body.ends.inputs.size() + body.ends.outputs.size()) / kPartsInNode;
  for (const Node& node : body.graph.nodes()) {
    const std::size_t edges = node.inputs.size() + node.control_inputs.size();
    std::size_t bytes =
        ((edges + 1) * prefix_bytes) + node.name.size() + node.op.size() + node.device.size();
    for (const TensorName& input : node.inputs) bytes += input.node.size();
    for (const std::string& input : node.control_inputs) bytes += input.size();
    for (const auto& [name, value] : node.attrs) bytes += name.size();
    extra += (bytes / kBytesInNode) + ((edges + node.attrs.size()) / kPartsInNode);
  }
  nodes_ += std::max<std::size_t>(body.graph.nodes().size() - body.ends.inputs.size(), 1) + extra;
  return extra <= kMaxSpelledCallNodes;
}

}  // namespace stepscope::internal::graph
