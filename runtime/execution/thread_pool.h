#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "stepscope/metric_cells.h"

namespace stepscope::internal::runtime {

/// The cores that this process may run on.
int UsableCores();

/// Runs jobs in order of arrival, on threads that start when they are first needed. Thread-safe.
class ThreadPool {
 public:
  /// `name` is for its threads and its metric.
  ThreadPool(std::string name, int threads);

  /// Runs the jobs that are left. One of its own jobs must not destroy it.
  ~ThreadPool();

  [[nodiscard]] int threads() const { return max_threads_; }

  /// `job` must not throw. Throws Error if the pool has no thread and can start none.
  void Schedule(std::function<void()> job);

  /// Asks for a thread to help with work that the caller will otherwise do itself. So the request
  /// is dropped when no thread could get to it soon, and no wait for help can deadlock.
  void AskForHelp(std::function<void()> job);

  /// Calls `body` for each of `shards` ranges that cover 0 up to `count`, with the calling thread
  /// taking part. Throws the first exception once all have ended. `op` is for the helpers' spans.
  void ParallelFor(std::string_view op, std::int64_t count, std::int64_t shards,
                   const std::function<void(std::int64_t, std::int64_t)>& body);

 private:
  struct Job {
    std::function<void()> run;
    std::chrono::steady_clock::time_point queued;
  };

  bool Push(std::function<void()>& job, std::size_t max_waiting);
  void Serve(std::size_t number);

  const std::string name_;
  const int max_threads_;
  const SamplerCell queue_delay_;

  base::Mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> jobs_ STEPSCOPE_GUARDED_BY(mutex_);
  std::atomic<bool> has_jobs_{false};  // a hint, for reading without the lock
  std::size_t idle_threads_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  bool stopping_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::runtime
