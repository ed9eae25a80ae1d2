#pragma once

#include <cassert>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>

#include "base/mutex.h"
#include "graph/run_record.h"

namespace stepscope::internal::runtime {

/// Gathers what goes into a RunMetadata. Thread-safe.
class RunStats {
 public:
  /// Unix time that never steps back.
  static std::int64_t Now() {
    using std::chrono::nanoseconds;
    const nanoseconds steady = std::chrono::steady_clock::now().time_since_epoch();
    static const nanoseconds offset = std::chrono::system_clock::now().time_since_epoch() - steady;
    return (steady + offset).count();
  }

  void Add(graph::NodeRecord node) {
    const base::MutexLock lock(mutex_);
    if (record_.nodes.size() < kMaxNodes) {
      record_.nodes.push_back(std::move(node));
    } else {
      ++dropped_;
    }
  }

  /// Each graph is kept once, however often it runs.
  void AddGraph(const std::shared_ptr<const Graph>& graph, bool is_function) {
    const base::MutexLock lock(mutex_);
    if (!graphs_seen_.insert(graph.get()).second) return;
    (is_function ? record_.function_graphs : record_.graphs).push_back(graph);
  }

  /// `run` must have ended, so that it can be read without its lock.
  void AddAll(const RunStats& run) STEPSCOPE_UNCHECKED_LOCKING {
    assert(&run != this);
    for (const graph::NodeRecord& node : run.record_.nodes) Add(node);
    for (const auto& graph : run.record_.graphs) AddGraph(graph, false);
    for (const auto& graph : run.record_.function_graphs) AddGraph(graph, true);
    const base::MutexLock lock(mutex_);
    dropped_ += run.dropped_;
  }

  /// All that was added since the last call, as a serialized RunMetadata.
  std::string Export() {
    base::MutexLock lock(mutex_);
    graph::RunRecord record = std::exchange(record_, {});
    const std::uint64_t dropped = std::exchange(dropped_, 0);
    graphs_seen_.clear();
    lock.unlock();
    if (dropped > 0) {  // the format has no place for a count, so it goes where it will be seen
      const std::string name = std::to_string(dropped) + "_later_ops_were_not_recorded";
      record.nodes.push_back({.device = graph::kDroppedDevice,
                              .name = name,
                              .label = name + " = Dropped()",
                              .start_unix_ns = Now()});
    }
    return graph::SerializeRunMetadata(record);
  }

 private:
  static constexpr std::size_t kMaxNodes = 500'000;

  base::Mutex mutex_;
  graph::RunRecord record_ STEPSCOPE_GUARDED_BY(mutex_);
  std::unordered_set<const Graph*> graphs_seen_ STEPSCOPE_GUARDED_BY(mutex_);
  std::uint64_t dropped_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
};

}  // namespace stepscope::internal::runtime
