#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "stepscope/trace.h"

namespace stepscope::internal::trace {

/// The time during which any of some spans was open. They may come in any order.
class BusyTime {
 public:
  void Add(const Trace::Span& span) { Add(span.start_ns, span.end_ns()); }

  void Add(std::int64_t start_ns, std::int64_t end_ns) {
    if (!runs_.empty() && start_ns >= runs_.back().first && start_ns <= runs_.back().second) {
      runs_.back().second = std::max(runs_.back().second, end_ns);
    } else {
      apart_ = apart_ && (runs_.empty() || start_ns > runs_.back().second);
      runs_.emplace_back(start_ns, end_ns);
    }
  }

  BusyTime& Add(const BusyTime& other) {
    for (const auto& [start_ns, end_ns] : other.runs_) Add(start_ns, end_ns);
    return *this;
  }

  [[nodiscard]] bool empty() const { return runs_.empty(); }

  std::int64_t TotalNanos() { return NanosWithin(0, std::numeric_limits<std::int64_t>::max()); }

  std::int64_t NanosWithin(std::int64_t from_ns, std::int64_t to_ns) {
    if (!apart_) JoinRuns();
    std::int64_t total_ns = 0;
    for (auto run = std::ranges::upper_bound(runs_, from_ns, {}, &Run::second);
         run != runs_.end() && run->first < to_ns; ++run) {
      total_ns += std::min(run->second, to_ns) - std::max(run->first, from_ns);
    }
    return total_ns;
  }

 private:
  using Run = std::pair<std::int64_t, std::int64_t>;

  void JoinRuns() {
    std::vector<Run> runs = std::exchange(runs_, {});
    std::ranges::stable_sort(runs, {}, &Run::first);  // quick on a few sorted lists end to end
    apart_ = true;
    for (const auto& [start_ns, end_ns] : runs) Add(start_ns, end_ns);
  }

  std::vector<Run> runs_;
  bool apart_ = true;  // the runs are in order, and none touches another
};

}  // namespace stepscope::internal::trace
