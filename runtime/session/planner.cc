#include "runtime/session/planner.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/limits.h"
#include "graph/nodes.h"
#include "runtime/execution/node_error.h"
#include "stepscope/span.h"

namespace stepscope::internal::runtime {
namespace {

// Finds the ops that nodes need and the runtime lacks, in the functions that they call too.
class MissingOps {
 public:
  explicit MissingOps(const Environment& environment) : environment_(&environment) {}

  void Check(const Node& node) {
    Visit(node, "");
    while (!unvisited_.empty()) {
      const std::shared_ptr<const Function> function = std::move(unvisited_.back());
      unvisited_.pop_back();
      const std::string place = fmt::format(" of function '{}'", function->signature.name);
      for (const Node* const inner : graph::NodesThatRun(*function, environment_->Finder()))
        Visit(*inner, place);
    }
  }

  void ThrowIfAny() const {
    if (first_users_.empty()) return;
    std::string list;
    for (const auto& [op, user] : first_users_) {
      list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", op, user);
    }
    if (first_users_.contains("Switch") || first_users_.contains("Merge")) {
      list += "; TensorFlow 1's Switch and Merge are not supported, but If and While are";
    }
    throw Error(ErrorCode::kUnimplemented, "the run needs ops that the runtime lacks: " + list);
  }

 private:
  void Visit(const Node& node, const std::string& place) {
    const auto user = [&] { return fmt::format("node '{}'{}", node.name, place); };
    if (KernelsOf(node.op).empty() && !VisitFunction(node.op)) {
      if (!first_users_.contains(node.op)) first_users_.emplace(node.op, user());
      return;
    }
    const auto visit_value = [&](const AttrValue& value) {
      if (value.kind() != AttrKind::kFunction || VisitFunction(value.AsFunction().name)) return;
      throw Error(ErrorCode::kNotFound,
                  fmt::format("{}: there is no function '{}'", user(), value.AsFunction().name));
    };
    for (const auto& [name, value] : node.attrs) {
      if (name.starts_with('_')) continue;
      visit_value(value);
      if (value.kind() == AttrKind::kList) std::ranges::for_each(value.AsList(), visit_value);
    }
  }

  bool VisitFunction(const std::string& name) {
    std::shared_ptr<const Function> function = environment_->FindFunction(name);
    if (function == nullptr) return false;
    if (seen_.insert(name).second) unvisited_.push_back(std::move(function));
    return true;
  }

  const Environment* environment_;
  std::set<std::string> seen_;
  std::vector<std::shared_ptr<const Function>> unvisited_;
  std::map<std::string, std::string> first_users_;
};

std::string KeyOf(const Subgraph& request) {
  std::string key;
  for (const auto* const names : {&request.inputs, &request.outputs, &request.targets}) {
    for (const std::string& name : *names) ((key += std::to_string(name.size())) += ' ') += name;
    key += ';';
  }
  return key;
}

}  // namespace

void RefuseMissingOps(const Environment& environment, const std::string& function) {
  MissingOps missing(environment);
  missing.Check({.name = function, .op = function});
  missing.ThrowIfAny();
}

// Checks a request against the graph, and drafts the nodes that it needs.
class Planner::Builder {
 public:
  explicit Builder(Planner& planner) STEPSCOPE_REQUIRES(planner.mutex_)
      : planner_(&planner), graph_(&planner.graph_) {}

  Plan Build(const Subgraph& request) {
    for (const std::string& name : request.inputs) AddFeed(name);
    std::vector<graph::Endpoint> fetches;
    std::vector<std::size_t> roots;
    for (const std::string& name : request.outputs) {
      fetches.push_back(graph::FindEndpoint(*graph_, TensorName::Parse(name), "fetch"));
      if (!fed_.contains(fetches.back())) roots.push_back(fetches.back().first);
    }
    const std::size_t first_target = roots.size();
    for (const std::string& name : request.targets) {
      roots.push_back(graph::FindEndpoint(*graph_, TensorName::Parse(name), "target").first);
    }
    graph::NodeOrder order = graph::NeededNodes(*graph_, roots, fed_);
    const Site& site = planner_->site_;
    MissingOps missing(*site.environment);
    for (const std::size_t node : order.nodes) missing.Check(graph_->nodes()[node]);
    missing.ThrowIfAny();
    order.RefuseCycles(*graph_);

    for (const std::size_t node : order.nodes) {
      OnBehalfOfNode([&] { return DescribeAt(node); }, [&] { AddNode(node); });
    }
    for (const graph::Endpoint& fetch : fetches) draft_.fetches.push_back(SourceOf(fetch));
    // A function's targets are all of its nodes, and not the user's choice.
    for (std::size_t i = 0; i < roots.size() && site.callee == nullptr; ++i) {
      const auto number = numbers_.find(roots[i]);
      if (number == numbers_.end()) continue;
      draft_.nodes[number->second].is_named = true;
      if (i >= first_target) draft_.nodes[number->second].is_target = true;
    }
    ApplyPasses(site.environment->engine->passes, draft_);
    Plan plan = MakePlan(draft_, std::move(feeds_));
    plan.nodes = std::move(order.nodes);
    return plan;
  }

 private:
  [[nodiscard]] std::string DescribeAt(std::size_t index) const {
    return planner_->DescribeAt(index);
  }

  [[noreturn]] void RefuseOutput(graph::Endpoint endpoint) const {
    throw base::InvalidArgument("{} has no output {}", DescribeAt(endpoint.first), endpoint.second);
  }

  void CheckOutput(const CheckedNode& node, graph::Endpoint endpoint) const {
    if (endpoint.second >= node.outputs().size()) RefuseOutput(endpoint);
  }

  // A node that is needed and not in the draft is a fed placeholder.
  [[nodiscard]] Draft::Source SourceOf(graph::Endpoint endpoint) const {
    if (const auto feed = feed_indices_.find(endpoint); feed != feed_indices_.end())
      return {.node = Draft::kFed, .output = feed->second};
    const auto number = numbers_.find(endpoint.first);
    if (number == numbers_.end()) RefuseOutput(endpoint);
    CheckOutput(draft_.nodes[number->second].node(), endpoint);
    return {.node = number->second, .output = endpoint.second};
  }

  void AddFeed(const std::string& name) {
    Plan::Feed feed{.name = name,
                    .endpoint = graph::FindEndpoint(*graph_, TensorName::Parse(name), "feed")};
    if (!fed_.insert(feed.endpoint).second) throw base::InvalidArgument("'{}' is fed twice", name);
    const Node& node = graph_->nodes()[feed.endpoint.first];
    if (const auto op = planner_->site_.environment->FindSignature(node.op)) {
      // The node need not run, so it may have what we do not support.
      const Attrs known = graph::AttrsKnownTo(*op, node.attrs);
      const CheckedNode checked = OnBehalfOfNode(
          [&] { return DescribeAt(feed.endpoint.first); },
          [&] { return graph::CheckNode(node.name, *op, known, node.inputs.size()); });
      CheckOutput(checked, feed.endpoint);
      feed.dtype = checked.outputs()[feed.endpoint.second].dtype;
      if (node.op == "Placeholder" || node.op == "PlaceholderWithDefault")
        feed.shape = checked.Attr("shape").AsShape();
    }
    feed_indices_[feed.endpoint] = feeds_.size();
    draft_.feed_types.push_back(feed.dtype);
    feeds_.push_back(std::move(feed));
  }

  // The planner's lock is held for as long as the builder lives, which the analysis cannot see.
  void AddNode(std::size_t index) STEPSCOPE_UNCHECKED_LOCKING {
    const Node& node = graph_->nodes()[index];
    Draft::Entry entry{.operation = &planner_->OperationAt(index)};
    output_allowance_.Take(entry.node().outputs().size());
    if (node.op == "Placeholder") {
      throw base::InvalidArgument("it must be fed a {} tensor of shape {}",
                                  ToString(entry.node().outputs()[0].dtype),
                                  ToString(entry.node().Attr("shape").AsShape()));
    }
    bool follows_write = false;
    for (const TensorName& name : node.inputs) {
      const Draft::Source input = SourceOf(graph::FindEndpoint(*graph_, name, "input"));
      entry.inputs.push_back(input);
      follows_write = follows_write || (!input.is_fed() && after_write_[input.node]);
    }
    for (const std::string& name : node.control_inputs) {
      const auto number =
          numbers_.find(graph::FindEndpoint(*graph_, {.node = name}, "input").first);
      if (number == numbers_.end()) continue;
      entry.after.push_back(number->second);
      follows_write = follows_write || after_write_[number->second];
    }
    if (follows_write) ReadVariablesAgain(entry);

    const auto number = static_cast<std::uint32_t>(draft_.nodes.size());
    if (node.op == "Identity" && !follows_write && draft_.IsReferenceVariable(entry.inputs[0]))
      read_variables_[number] = entry.inputs[0];
    after_write_.push_back(follows_write ||
                           std::ranges::any_of(entry.node().op().inputs, &ArgDef::is_ref));
    numbers_[index] = number;
    draft_.nodes.push_back(std::move(entry));
  }

  // In TensorFlow, the Identity that reads a reference variable shares the variable's memory. So
  // what runs after an assignment sees the new value, even through an earlier read.
  void ReadVariablesAgain(Draft::Entry& entry) const {
    for (Draft::Source& input : entry.inputs) {
      const auto read = read_variables_.find(input.node);
      if (read == read_variables_.end()) continue;
      entry.after.push_back(input.node);
      input = read->second;
    }
  }

  Planner* planner_;
  const Graph* graph_;
  Draft draft_;
  graph::OutputAllowance output_allowance_;
  std::vector<Plan::Feed> feeds_;
  std::set<graph::Endpoint> fed_;
  std::map<graph::Endpoint, std::size_t> feed_indices_;
  std::unordered_map<std::size_t, std::uint32_t> numbers_;  // in the draft, of the graph's nodes

  // Both by number. The first is whether it changes a reference variable or follows one that does.
  std::vector<bool> after_write_;
  std::map<std::uint32_t, Draft::Source> read_variables_;
};

Planner::Planner(Graph graph, Site site)
    : graph_(std::move(graph)), site_(std::move(site)), operations_(graph_.nodes().size()) {}

std::string Planner::DescribeAt(std::size_t index) const {
  const Node& node = graph_.nodes()[index];
  return graph::DescribeNode(site_.prefix + node.name, node.op);
}

Operation& Planner::OperationAt(std::size_t index) {
  std::unique_ptr<Operation>& operation = operations_[index];
  if (operation != nullptr) return *operation;
  const Node& node = graph_.nodes()[index];
  std::shared_ptr<const OpDef> op = site_.environment->FindSignature(node.op);
  if (op == nullptr) throw Error(ErrorCode::kNotFound, "its function has been removed");
  operation = std::make_unique<Operation>(node, std::move(op), site_);
  if (const Engine& engine = *site_.environment->engine; engine.log_placement) {
    engine.Log(fmt::format("{} is placed on {}", DescribeAt(index), operation->device().name()));
  }
  return *operation;
}

Operation& Planner::OperationFor(std::size_t node) {
  const auto find = [&]() -> Operation& {
    const base::MutexLock lock(mutex_);
    return OperationAt(node);
  };
  return OnBehalfOfNode([&] { return DescribeAt(node); }, find);
}

const Plan& Planner::PlanFor(const Subgraph& request) {
  std::string key = KeyOf(request);
  const base::MutexLock lock(mutex_);
  if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
  STEPSCOPE_SPAN("Planner.Plan");
  return plans_.emplace(std::move(key), Builder(*this).Build(request)).first->second;
}

std::shared_ptr<const Graph> Planner::ExecutedGraph(const Plan& plan) {
  const base::MutexLock lock(mutex_);
  std::shared_ptr<const Graph>& known = executed_graphs_[&plan];
  if (known != nullptr) return known;

  const std::set<std::size_t> running(plan.nodes.begin(), plan.nodes.end());
  Graph executed;
  std::map<graph::Endpoint, std::string> placeholders;
  for (const Plan::Feed& feed : plan.feeds) {
    const auto [node, output] = feed.endpoint;
    std::string name = graph_.nodes()[node].name;
    if (output != 0 || running.contains(node)) {
      name += fmt::format("/fed_{}", output);
      while (graph_.Find(name)) name += '_';
    }
    placeholders[feed.endpoint] = name;
    executed.Add({.name = site_.prefix + name,
                  .op = "Placeholder",
                  .attrs = {{"dtype", feed.dtype.value_or(DType::kFloat32)}, {"shape", feed.shape}},
                  .device = site_.device->name()});
  }
  for (const std::size_t index : plan.nodes) {
    Node node = graph_.nodes()[index];
    node.name = operations_[index]->node().name();
    node.device = operations_[index]->device().name();
    node.attrs.erase("_class");  // it may name a node that is left out
    for (TensorName& input : node.inputs) {
      const auto fed = placeholders.find(graph::FindEndpoint(graph_, input, "input"));
      if (fed != placeholders.end()) input = {.node = fed->second};
      input.node.insert(0, site_.prefix);
    }
    for (std::string& input : node.control_inputs) input.insert(0, site_.prefix);
    executed.Add(std::move(node));
  }
  for (const auto& [name, function] : graph_.functions()) executed.AddFunction(function);
  known = std::make_shared<const Graph>(std::move(executed));
  return known;
}

}  // namespace stepscope::internal::runtime
