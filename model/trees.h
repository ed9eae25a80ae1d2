// How each view arranges the nodes, before any option applies.
#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "model/profile.h"
#include "stepscope/model_report.h"

namespace stepscope::internal::model {

/// It borrows the profile's names.
struct Tree {
  struct Item {
    std::string_view name;
    std::size_t parent = 0;
    std::vector<std::size_t> nodes{};  ///< Indices into Profile::nodes, by name.
    StackFrame frame{};
  };

  /// The root first, then each item before those below it. The order of siblings is tfprof's,
  /// which shows in how it breaks ties.
  std::vector<Item> items;
  std::deque<std::string> own_names;
  std::size_t unplaced_nodes = 0;  ///< The code view has no line for these.
};

Tree MakeTree(const Profile& profile, ModelView view);

/// Calls visit(item, depth) on the root, which is item 0, and then depth first on all below it.
template <typename Visit>
void WalkDown(const std::vector<std::vector<std::size_t>>& children, const Visit& visit) {
  std::vector<std::pair<std::size_t, std::size_t>> pending = {{0, 0}};
  while (!pending.empty()) {
    const auto [item, depth] = pending.back();
    pending.pop_back();
    visit(item, depth);
    for (std::size_t i = children[item].size(); i-- > 0;)
      pending.emplace_back(children[item][i], depth + 1);
  }
}

}  // namespace stepscope::internal::model
