#include "trace/nesting.h"

#include <algorithm>
#include <limits>

namespace stepscope::internal::trace {
namespace {

struct FlowEndQuery {
  std::int64_t time_ns;
  FlowBinding* answer;
};

FlowBinding FindInstant(const Trace::Track& track, std::int64_t time_ns) {
  const auto found =
      std::ranges::lower_bound(track.instants, time_ns, {}, &Trace::Instant::time_ns);
  if (found == track.instants.end() || found->time_ns != time_ns) return {};
  return {.kind = FlowBinding::Kind::kInstant,
          .index = static_cast<std::size_t>(found - track.instants.begin()),
          .start_ns = time_ns};
}

void BindOnTrack(const Trace::Track& track, std::vector<FlowEndQuery>& queries) {
  std::ranges::sort(queries, {}, &FlowEndQuery::time_ns);
  std::vector<std::size_t> open;
  const auto close_before = [&](std::int64_t time_ns) {
    while (!open.empty() && track.spans[open.back()].end_ns() < time_ns) open.pop_back();
  };
  std::size_t next = 0;
  for (const FlowEndQuery& query : queries) {
    for (; next < track.spans.size() && track.spans[next].start_ns <= query.time_ns; ++next) {
      close_before(track.spans[next].start_ns);
      open.push_back(next);
    }
    close_before(query.time_ns);
    *query.answer = open.empty() ? FindInstant(track, query.time_ns)
                                 : FlowBinding{.kind = FlowBinding::Kind::kSpan,
                                               .index = open.back(),
                                               .start_ns = track.spans[open.back()].start_ns};
  }
}

}  // namespace

std::vector<std::int64_t> SelfTimes(std::span<const Trace::Span> spans) {
  std::vector<std::int64_t> self(spans.size());
  std::vector<std::size_t> open;
  std::int64_t now = 0;
  const auto advance_to = [&](std::int64_t time_ns) {
    while (!open.empty()) {
      const std::int64_t end_ns = spans[open.back()].end_ns();
      const std::int64_t until = std::max(now, std::min(end_ns, time_ns));
      self[open.back()] += until - now;
      now = until;
      if (end_ns > time_ns) break;
      open.pop_back();
    }
    now = time_ns;
  };
  for (std::size_t i = 0; i < spans.size(); ++i) {
    advance_to(spans[i].start_ns);
    open.push_back(i);
  }
  advance_to(std::numeric_limits<std::int64_t>::max());
  return self;
}

std::uint32_t RowPacker::Place(std::int64_t start_ns, std::int64_t end_ns) {
  auto row = static_cast<std::uint32_t>(rows_.size());
  if (!rows_.empty() && rows_.top().first <= start_ns) {
    row = rows_.top().second;
    rows_.pop();
  }
  rows_.emplace(end_ns, row);
  return row;
}

OverlapRows::OverlapRows(std::span<const Trace::Span> spans) {
  std::vector<std::size_t> open;
  std::vector<std::size_t> open_on_main;
  RowPacker packer;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const Trace::Span& span = spans[i];
    const auto fits_in_last = [&](std::vector<std::size_t>& stack) {
      while (!stack.empty() && spans[stack.back()].end_ns() <= span.start_ns) stack.pop_back();
      return stack.empty() || span.end_ns() <= spans[stack.back()].end_ns();
    };
    const bool fits_on_main = fits_in_last(open_on_main);
    std::uint32_t row = 0;
    if (fits_in_last(open) && !open.empty()) {
      row = RowOf(open.back());
    } else if (!fits_on_main) {
      row = packer.Place(span.start_ns, span.end_ns()) + 1;
    }
    open.push_back(i);
    if (row == 0) {
      open_on_main.push_back(i);
      continue;
    }
    if (row > extra_.size()) extra_.emplace_back();
    extra_[row - 1].push_back(i);
    row_of_.resize(spans.size());
    row_of_[i] = row;
  }
}

std::vector<BoundFlow> BindFlows(const Trace& trace) {
  std::vector<BoundFlow> bound(trace.flows.size());
  std::vector<std::vector<FlowEndQuery>> queries(trace.tracks.size());
  for (std::size_t i = 0; i < trace.flows.size(); ++i) {
    const Trace::Flow& flow = trace.flows[i];
    queries[flow.from.track].push_back({.time_ns = flow.from.time_ns, .answer = &bound[i].from});
    queries[flow.to.track].push_back({.time_ns = flow.to.time_ns, .answer = &bound[i].to});
  }
  for (std::size_t i = 0; i < trace.tracks.size(); ++i) BindOnTrack(trace.tracks[i], queries[i]);
  for (std::size_t i = 0; i < bound.size(); ++i) {
    bound[i].drawable = bound[i].from.kind != FlowBinding::Kind::kNone &&
                        bound[i].to.kind != FlowBinding::Kind::kNone &&
                        trace.flows[i].to.time_ns >= bound[i].from.start_ns;
  }
  return bound;
}

}  // namespace stepscope::internal::trace
