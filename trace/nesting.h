// How the spans of one track lie within each other. All of these take spans in a track's order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/trace.h"

namespace stepscope::internal::trace {

/// Whether `span` lies inside one that began no later, and ends at `outer_end_ns`.
inline bool Holds(std::int64_t outer_end_ns, const Trace::Span& span) {
  return outer_end_ns > span.start_ns && outer_end_ns >= span.end_ns();
}

/// Each span's self time: how long it was the open span that began last. Never negative, and the
/// sum is the time during which any span was open, even where spans overlap without nesting.
STEPSCOPE_API std::vector<std::int64_t> SelfTimes(std::span<const Trace::Span> spans);

/// Deals out intervals, given in order of start, to rows on which none overlap.
class STEPSCOPE_API RowPacker {
 public:
  std::uint32_t Place(std::int64_t start_ns, std::int64_t end_ns);

 private:
  using BusyUntil = std::pair<std::int64_t, std::uint32_t>;
  std::priority_queue<BusyUntil, std::vector<BusyUntil>, std::greater<>> rows_;
};

/// Viewers drop or misdraw spans that overlap without nesting. This finds the few that must move to
/// extra rows so that every row nests. What lies inside a span moves with it.
class OverlapRows {
 public:
  explicit OverlapRows(std::span<const Trace::Span> spans);

  /// 0 for a span that stays on its track.
  [[nodiscard]] std::uint32_t RowOf(std::size_t span) const {
    return row_of_.empty() ? 0 : row_of_[span];
  }

  /// The spans of row 1, row 2 and so on.
  [[nodiscard]] const std::vector<std::vector<std::size_t>>& extra() const { return extra_; }

 private:
  std::vector<std::uint32_t> row_of_;  // empty if all spans nest
  std::vector<std::vector<std::size_t>> extra_;
};

/// The event that one end of a flow belongs to.
struct FlowBinding {
  enum class Kind : std::uint8_t { kNone, kSpan, kInstant };
  Kind kind = Kind::kNone;
  std::size_t index = 0;  // into the track's spans or instants
  std::int64_t start_ns = 0;
};

struct BoundFlow {
  FlowBinding from;
  FlowBinding to;

  /// Whether a viewer can draw it: it joins two events, and arrives after the first has begun.
  bool drawable = false;
};

/// The events that each of `trace.flows` joins.
STEPSCOPE_API std::vector<BoundFlow> BindFlows(const Trace& trace);

}  // namespace stepscope::internal::trace
