// The rows that a ReportView's `top` lets through.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "stepscope/report.h"

namespace stepscope::internal::analysis {

/// The first `top` rows, or all if that is 0.
template <typename Row>
std::span<const Row> Top(const std::vector<Row>& rows, std::size_t top) {
  return std::span(rows).first(top == 0 ? rows.size() : std::min(top, rows.size()));
}

/// The rows that are among the first `top` under their parent, and whose parent is too.
std::vector<const TreeRow*> TopOfTree(const std::vector<TreeRow>& tree, std::size_t top);

}  // namespace stepscope::internal::analysis
