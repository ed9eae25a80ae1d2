// Walks a graph backwards from some tensors, and applies each node's rule.
#include "stepscope/gradients.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"
#include "graph/order.h"
#include "graph/training/backward.h"

namespace stepscope {
namespace {

using namespace internal::graph;
using internal::base::InvalidArgument;
using internal::base::WithContext;

const GradientRule* FindRule(std::string_view op) {
  static const auto* const rules = [] {
    auto* const all = new std::map<std::string_view, const GradientRule*>;
    for (const auto family : {ArrayGradients, MathGradients, NeuralNetworkGradients}) {
      for (const GradientRule& rule : family()) {
        for (std::size_t start = 0, end = 0; start < rule.ops.size(); start = end + 1) {
          end = std::min(rule.ops.find(' ', start), rule.ops.size());
          all->emplace(rule.ops.substr(start, end - start), &rule);
        }
      }
    }
    return all;
  }();
  const auto found = rules->find(op);
  return found == rules->end() ? nullptr : found->second;
}

bool IsFloat(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

class Differentiation {
 public:
  Differentiation(const GraphBuilder& builder, const std::vector<Output>& ys,
                  const std::vector<Output>& xs, GraphBuilder::Origin origin)
      : scope_(builder), graph_(&builder.graph()), origin_(origin) {
    std::vector<std::size_t> roots;
    roots.reserve(ys.size());
    for (const Output& y : ys) roots.push_back(EndpointOf(y).first);
    for (const Output& x : xs) xs_.insert(EndpointOf(x));
    order_ = NeededNodes(*graph_, roots).nodes;
    for (const std::size_t node : order_) {
      const GradientRule* const rule = FindRule(graph_->nodes()[node].op);
      if ((rule == nullptr || rule->gradient != nullptr) && !VaryingInputs(node).empty())
        varying_nodes_.insert(node);
    }
    std::ranges::reverse(order_);
    RefuseOpsWithoutRules(ys);
    scope_ = builder.Scope("gradients");
  }

  void Seed(const Output& y, const Output* weight) {
    const Attrs attrs = {{kGradientOf, y.node().name}};
    GraphBuilder& scope = ScopeFor(y.node());
    pending_[EndpointOf(y)].push_back(
        weight == nullptr ? scope.Op("OnesLike", {y}, attrs, {}, origin_) : *weight);
  }

  void Propagate() {
    for (const std::size_t node : order_) {
      if (!varying_nodes_.contains(node)) continue;
      WithContext([&] { return "the gradient of " + Describe(graph_->nodes()[node]); },
                  [&] { PassThrough(node); });
    }
  }

  // All that has reached a tensor, as one.
  std::optional<Output> Total(Endpoint tensor) {
    const auto found = pending_.find(tensor);
    if (found == pending_.end()) return std::nullopt;
    std::vector<Output>& parts = found->second;
    const Node& node = graph_->nodes()[tensor.first];
    if (parts.size() > 1)
      parts = {ScopeFor(node).Op("AddN", parts, {{kGradientOf, node.name}}, {}, origin_)};
    return parts[0];
  }

  [[nodiscard]] Endpoint EndpointOf(const Output& tensor) const {
    if (&tensor.graph() != graph_) throw InvalidArgument("'{}' is of another graph", tensor.name());
    return FindEndpoint(*graph_, TensorName::Parse(tensor.name()), "tensor");
  }

 private:
  // Whether it may change smoothly with an x. The result of an op that is not known is taken to.
  [[nodiscard]] bool Varies(Endpoint tensor) const {
    if (!xs_.contains(tensor) && !varying_nodes_.contains(tensor.first)) return false;
    const Node& node = graph_->nodes()[tensor.first];
    if (graph_->FindSignature(node.op) == nullptr) return true;
    const DType dtype = scope_.Find(node.name)[tensor.second].dtype();
    return dtype != DType::kInt32 && dtype != DType::kInt64 && dtype != DType::kBool;
  }

  // By their position among the node's inputs.
  [[nodiscard]] std::map<std::size_t, Endpoint> VaryingInputs(std::size_t node) const {
    const std::vector<TensorName>& inputs = graph_->nodes()[node].inputs;
    std::map<std::size_t, Endpoint> varying;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Endpoint input = FindEndpoint(*graph_, inputs[i], "input");
      if (Varies(input)) varying[i] = input;
    }
    return varying;
  }

  void RefuseOpsWithoutRules(const std::vector<Output>& ys) const {
    std::set<std::size_t> reached;
    for (const Output& y : ys) reached.insert(EndpointOf(y).first);
    std::map<std::string, std::string> first_users;
    for (const std::size_t index : order_) {
      if (!reached.contains(index) || !varying_nodes_.contains(index)) continue;
      const Node& node = graph_->nodes()[index];
      if (FindRule(node.op) == nullptr) first_users[node.op] = node.name;
      for (const auto& [position, input] : VaryingInputs(index)) reached.insert(input.first);
    }
    std::string list;
    for (const auto& [op, user] : first_users)
      list += fmt::format("{}{} (node '{}')", list.empty() ? "" : ", ", op, user);
    if (!list.empty()) throw Error(ErrorCode::kUnimplemented, "there is no gradient for " + list);
  }

  GraphBuilder& ScopeFor(const Node& node) {
    auto scope = scopes_.find(node.name);
    if (scope == scopes_.end()) {
      const GraphBuilder named = scope_.Scope(node.name + "_grad");
      scope = scopes_.emplace(node.name, node.device.empty() ? named : named.OnDevice(node.device))
                  .first;
    }
    return scope->second;
  }

  void PassThrough(std::size_t index) {
    std::vector<std::optional<Output>> gradients;
    for (auto each = pending_.lower_bound({index, 0});
         each != pending_.end() && each->first.first == index; ++each) {
      gradients.resize(each->first.second);
      gradients.push_back(Total(each->first));
    }
    if (gradients.empty()) return;
    const Node& node = graph_->nodes()[index];
    Backward backward(ScopeFor(node), scope_.Find(node.name), std::move(gradients), origin_);
    for (const auto& [position, input] : VaryingInputs(index)) {
      const Term gradient = FindRule(node.op)->gradient(backward, position);
      pending_[input].push_back(backward[gradient]);
    }
  }

  GraphBuilder scope_;
  const Graph* graph_;
  GraphBuilder::Origin origin_;
  std::set<Endpoint> xs_;
  std::vector<std::size_t> order_;  // from the ys back
  std::set<std::size_t> varying_nodes_;
  std::map<Endpoint, std::vector<Output>> pending_;
  std::map<std::string, GraphBuilder> scopes_;
};

void CheckWeight(const Output& y, const Output& weight) {
  const std::optional<Shape> ours = y.shape().sizes;
  const std::optional<Shape> theirs = weight.shape().sizes;
  if (weight.dtype() != y.dtype() ||
      (ours && theirs && !std::ranges::equal(*ours, *theirs, MayBeEqual))) {
    throw InvalidArgument("the weight for '{}' must be {}{}, not {}{}", y.name(),
                          ToString(y.dtype()), ToString(y.shape()), ToString(weight.dtype()),
                          ToString(weight.shape()));
  }
}

}  // namespace

std::vector<std::optional<Output>> Gradients(const GraphBuilder& builder,
                                             const std::vector<Output>& ys,
                                             const std::vector<Output>& xs,
                                             const std::vector<Output>& weights,
                                             GraphBuilder::Origin origin) {
  if (!weights.empty() && weights.size() != ys.size())
    throw InvalidArgument("there are {} weights for {} tensors", weights.size(), ys.size());
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (!IsFloat(ys[i].dtype()))
      throw InvalidArgument("'{}' is {}, so it has no gradient", ys[i].name(),
                            ToString(ys[i].dtype()));
    if (!weights.empty()) CheckWeight(ys[i], weights[i]);
  }
  Differentiation differentiation(builder, ys, xs, origin);
  for (std::size_t i = 0; i < ys.size(); ++i)
    differentiation.Seed(ys[i], weights.empty() ? nullptr : &weights[i]);
  differentiation.Propagate();
  std::vector<std::optional<Output>> gradients;
  gradients.reserve(xs.size());
  for (const Output& x : xs)
    gradients.push_back(differentiation.Total(differentiation.EndpointOf(x)));
  return gradients;
}

bool HasGradient(std::string_view op) { return FindRule(op) != nullptr; }

std::string_view ForwardNodeOf(const Node& node) {
  const AttrValue* const name = FindAttr(node.attrs, kGradientOf, AttrKind::kString);
  return name == nullptr ? std::string_view() : name->AsString();
}

}  // namespace stepscope
