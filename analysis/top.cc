#include "analysis/top.h"

namespace stepscope::internal::analysis {

std::vector<const TreeRow*> TopOfTree(const std::vector<TreeRow>& tree, std::size_t top) {
  std::vector<const TreeRow*> shown;
  std::vector<std::size_t> siblings;  // how many have been shown at each depth down to the last row
  for (const TreeRow& row : tree) {
    if (row.depth > siblings.size() || (row.depth > 0 && top != 0 && siblings[row.depth - 1] > top))
      continue;
    siblings.resize(row.depth + 1);
    if (++siblings[row.depth] <= top || top == 0) shown.push_back(&row);
  }
  return shown;
}

}  // namespace stepscope::internal::analysis
