#include "model/trees.h"

#include <utility>

#include <fmt/core.h>

#include "base/text.h"

namespace stepscope::internal::model {
namespace {

constexpr std::string_view kRootName = "_TFProfRoot";

std::vector<std::size_t> NodesByName(const Profile& profile) {
  std::vector<std::pair<std::string_view, std::size_t>> named;
  named.reserve(profile.nodes.size());
  for (const ProfileNode& node : profile.nodes) named.emplace_back(node.name, named.size());
  std::ranges::sort(named);
  std::vector<std::size_t> order;
  order.reserve(named.size());
  for (const auto& [name, index] : named) order.push_back(index);
  return order;
}

// Grows a tree in which siblings are told apart by a key.
class TreeBuilder {
 public:
  // The child that has this key, which `item` becomes if there is none.
  std::size_t Child(std::size_t parent, StringId key, Tree::Item item) {
    const auto [entry, added] = by_key_.try_emplace((parent << 32U) | key, items_.size());
    if (added) {
      item.parent = parent;
      children_[parent].push_back(items_.size());
      children_.emplace_back();
      items_.push_back(std::move(item));
    }
    return entry->second;
  }

  void AddNode(std::size_t item, std::size_t node) { items_[item].nodes.push_back(node); }

  void SortSiblingsByName() {
    for (std::vector<std::size_t>& siblings : children_)
      std::ranges::sort(siblings, {}, [&](std::size_t item) { return items_[item].name; });
  }

  std::vector<Tree::Item> Finish() {
    std::vector<Tree::Item> ordered;
    ordered.reserve(items_.size());
    std::vector<std::size_t> place(items_.size());
    WalkDown(children_, [&](std::size_t item, std::size_t /*depth*/) {
      place[item] = ordered.size();
      items_[item].parent = place[items_[item].parent];
      ordered.push_back(std::move(items_[item]));
    });
    return ordered;
  }

 private:
  std::vector<Tree::Item> items_ = {{.name = kRootName}};
  std::vector<std::vector<std::size_t>> children_{1};
  std::unordered_map<std::uint64_t, std::size_t> by_key_;
};

Tree ScopeTree(const Profile& profile) {
  TreeBuilder builder;
  StringTable segments;
  for (std::size_t node = 0; node < profile.nodes.size(); ++node) {
    const std::string_view name = profile.nodes[node].name;
    std::size_t item = 0;
    for (std::size_t begin = 0; begin <= name.size();) {
      const std::size_t end = std::min(name.find('/', begin), name.size());
      item = builder.Child(item, segments.Intern(name.substr(begin, end - begin)),
                           {.name = name.substr(0, end)});
      begin = end + 1;
    }
    builder.AddNode(item, node);
  }
  builder.SortSiblingsByName();
  return {.items = builder.Finish(), .own_names = {}};
}

Tree OpTree(const Profile& profile) {
  TreeBuilder builder;
  for (const std::size_t node : NodesByName(profile)) {
    const StringId op = profile.nodes[node].op;
    builder.AddNode(builder.Child(0, op, {.name = profile.strings[op]}), node);
  }
  builder.SortSiblingsByName();
  return {.items = builder.Finish(), .own_names = {}};
}

// An input that several nodes read goes under the first to reach it.
Tree GraphTree(const Profile& profile) {
  std::vector<bool> is_read(profile.nodes.size());
  for (const ProfileNode& node : profile.nodes) {
    for (const graph::Endpoint& input : node.inputs) is_read[input.first] = true;
  }
  // After those that nothing reads, only loops that nothing leaves can be left.
  std::vector<std::size_t> starts = NodesByName(profile);
  std::ranges::stable_partition(starts, [&](std::size_t node) { return !is_read[node]; });

  Tree tree{.items = {{.name = kRootName}}, .own_names = {}};
  std::vector<bool> is_placed(profile.nodes.size());
  std::vector<std::pair<std::size_t, std::size_t>> pending;  // a node, and its reader's item
  for (std::size_t i = starts.size(); i-- > 0;) pending.emplace_back(starts[i], 0);
  while (!pending.empty()) {
    const auto [node, parent] = pending.back();
    pending.pop_back();
    if (is_placed[node]) continue;
    is_placed[node] = true;
    const std::vector<graph::Endpoint>& inputs = profile.nodes[node].inputs;
    for (std::size_t i = inputs.size(); i-- > 0;)
      pending.emplace_back(inputs[i].first, tree.items.size());
    tree.items.push_back({.name = profile.nodes[node].name, .parent = parent, .nodes = {node}});
  }
  return tree;
}

// "dense/MatMul" for "gradients/dense/MatMul_grad/MatMul_1".
std::optional<std::string_view> ForwardName(std::string_view name) {
  constexpr std::string_view kScope = "gradients/";
  const std::size_t scope = name.find(kScope);
  const std::size_t end = name.find("_grad/");
  if (scope == std::string_view::npos || end == std::string_view::npos) return std::nullopt;
  const std::size_t begin = scope + kScope.size();
  return end > begin ? std::optional(name.substr(begin, end - begin)) : std::nullopt;
}

class CodeTreeMaker {
 public:
  explicit CodeTreeMaker(const Profile& profile) : profile_(&profile) {}

  // A gradient goes under the lines of the op that it is the gradient of.
  Tree Make() {
    std::map<std::string_view, std::vector<std::size_t>> gradients;
    for (const std::size_t index : NodesByName(*profile_)) {
      const ProfileNode& node = profile_->nodes[index];
      if (node.stack.empty()) {
        ++tree_.unplaced_nodes;
      } else if (const std::optional<std::string_view> forward = ForwardName(node.name)) {
        gradients[*forward].push_back(index);
      } else {
        builder_.AddNode(Leaf(node.stack, false), index);
      }
    }
    for (const auto& [name, nodes] : gradients) {
      const std::optional<std::size_t> forward = profile_->Find(name);
      if (!forward || profile_->nodes[*forward].stack.empty()) {
        tree_.unplaced_nodes += nodes.size();
        continue;
      }
      const std::size_t leaf = Leaf(profile_->nodes[*forward].stack, true);
      for (const std::size_t node : nodes) builder_.AddNode(leaf, node);
    }
    tree_.items = builder_.Finish();
    for (Tree::Item& item : tree_.items) {
      std::ranges::sort(item.nodes, {},
                        [&](std::size_t i) -> const auto& { return profile_->nodes[i].name; });
    }
    return std::move(tree_);
  }

 private:
  std::size_t Leaf(const std::vector<StackFrame>& stack, bool is_gradient) {
    std::size_t item = 0;
    for (const StackFrame& frame : stack) {
      const auto [entry, added] =
          label_of_.try_emplace({frame.line, frame.file, frame.function, is_gradient});
      if (added) entry->second = AddLabel(frame, is_gradient);
      item = builder_.Child(item, entry->second,
                            {.name = tree_.own_names[entry->second - 1], .frame = frame});
    }
    return item;
  }

  StringId AddLabel(const StackFrame& frame, bool is_gradient) {
    const std::string_view file = profile_->strings[frame.file];
    const std::string_view function = profile_->strings[frame.function];
    const bool is_long = function.size() >= 20;
    std::string label = fmt::format("{}:{}:{}{}{}", file.substr(file.rfind('/') + 1), frame.line,
                                    is_long ? base::CutUtf8(function, 17) : function,
                                    is_long ? "..." : "", is_gradient ? " (gradient)" : "");
    const StringId id = labels_.Intern(label);
    if (id > tree_.own_names.size()) tree_.own_names.push_back(std::move(label));
    return id;
  }

  const Profile* profile_;
  Tree tree_;
  TreeBuilder builder_;
  StringTable labels_;  // label n is own_names[n - 1]
  std::map<std::tuple<std::int32_t, StringId, StringId, bool>, StringId> label_of_;
};

}  // namespace

Tree MakeTree(const Profile& profile, ModelView view) {
  if (view == ModelView::kScope) return ScopeTree(profile);
  if (view == ModelView::kOp) return OpTree(profile);
  if (view == ModelView::kGraph) return GraphTree(profile);
  return CodeTreeMaker(profile).Make();
}

}  // namespace stepscope::internal::model
