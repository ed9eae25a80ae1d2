#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stepscope/trace.h"
#include "trace/nesting.h"

namespace stepscope::internal::exporters {

/// The rows that a viewer shows a trace's tracks as: one for each track, and one for each of its
/// overlap rows.
///
/// Viewers merge rows that have the same id and keep only 32 bits of it, so each row gets a
/// distinct positive one, which is its thread's wherever that can be.
class ThreadRows {
 public:
  struct Row {
    std::uint32_t track = 0;
    std::uint32_t overlap = 0;  ///< 0 for the main row, and from 1 for the overlap rows.
    std::uint32_t id = 0;
    std::string name;
  };

  /// Borrows `trace`.
  explicit ThreadRows(const Trace& trace);

  /// Each track's main row, followed by its overlap rows.
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }

  /// The one that holds all but the displaced spans.
  [[nodiscard]] const Row& MainRow(std::uint32_t track) const { return rows_[first_row_[track]]; }

  [[nodiscard]] const Row& RowOfSpan(std::uint32_t track, std::size_t span) const {
    return rows_[first_row_[track] + overlaps_[track].RowOf(span)];
  }

  /// Calls visit(index) for each of the row's spans, in order.
  template <typename Visit>
  void ForEachSpan(const Row& row, const Visit& visit) const {
    const trace::OverlapRows& overlaps = overlaps_[row.track];
    if (row.overlap != 0) {
      for (const std::size_t index : overlaps.extra()[row.overlap - 1]) visit(index);
      return;
    }
    const std::size_t count = trace_->tracks[row.track].spans.size();
    for (std::size_t index = 0; index < count; ++index) {
      if (overlaps.RowOf(index) == 0) visit(index);
    }
  }

  /// Distinct and positive too.
  [[nodiscard]] std::uint32_t ProcessId(std::uint32_t process) const {
    return process_ids_[process];
  }

  /// An id that no row or process has.
  std::uint32_t NewId();

 private:
  template <typename Item>
  std::vector<std::uint32_t> KeepIds(const std::vector<Item>& items, std::int64_t Item::* id);

  const Trace* trace_;
  std::vector<trace::OverlapRows> overlaps_;
  std::vector<std::size_t> first_row_;
  std::vector<Row> rows_;
  std::vector<std::uint32_t> process_ids_;
  std::set<std::int64_t> taken_ids_;
  std::uint32_t last_new_id_ = 1'000'000'000;  // far above any real thread's
};

}  // namespace stepscope::internal::exporters
