// What async mode is made of.
#pragma once

#include <cassert>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "runtime/execution/thread_pool.h"
#include "stepscope/events.h"
#include "stepscope/tensor.h"

namespace stepscope::internal::runtime {

/// The outputs of a queued op. Thread-safe.
class PendingOutputs {
 public:
  void Settle(std::vector<Tensor> outputs, std::exception_ptr failure) {
    const base::MutexLock lock(mutex_);
    assert(!ready_);
    outputs_ = std::move(outputs);
    failure_ = std::move(failure);
    ready_ = true;
    settled_.notify_all();
  }

  bool ready() {
    const base::MutexLock lock(mutex_);
    return ready_;
  }

  Tensor Get(std::size_t index) {
    base::MutexLock lock(mutex_);
    settled_.wait(lock, [this]() STEPSCOPE_REQUIRES(mutex_) { return ready_; });
    if (failure_) std::rethrow_exception(failure_);
    assert(index < outputs_.size());
    return outputs_[index];
  }

 private:
  base::Mutex mutex_;
  std::condition_variable settled_;
  bool ready_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  std::vector<Tensor> outputs_ STEPSCOPE_GUARDED_BY(mutex_);
  std::exception_ptr failure_ STEPSCOPE_GUARDED_BY(mutex_);
};

/// Runs ops in order on a thread of its own. After one fails, the rest fail likewise without
/// running, until ClearError(). Thread-safe.
class OpQueue {
 public:
  /// Waits while the queue is full, so that inputs cannot pile up without bound.
  std::shared_ptr<PendingOutputs> Push(std::function<std::vector<Tensor>()> op) {
    STEPSCOPE_SPAN("Context.Enqueue", 2);
    auto outputs = std::make_shared<PendingOutputs>();
    base::MutexLock lock(mutex_);
    progressed_.wait(lock,
                     [this]() STEPSCOPE_REQUIRES(mutex_) { return unfinished_ < kMaxUnfinished; });
    worker_.Schedule(
        [this, outputs, op = std::move(op), flow = BeginFlow("queued op", 2)]() mutable {
          Run(std::move(op), flow, std::move(outputs));
        });
    ++unfinished_;
    return outputs;
  }

  void WaitUntilIdle() {
    base::MutexLock lock(mutex_);
    progressed_.wait(lock, [this]() STEPSCOPE_REQUIRES(mutex_) { return unfinished_ == 0; });
  }

  void ThrowIfFailed() {
    const base::MutexLock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  }

  void ClearError() {
    WaitUntilIdle();
    const base::MutexLock lock(mutex_);
    failure_ = nullptr;
  }

 private:
  static constexpr std::size_t kMaxUnfinished = 4096;

  void Run(std::function<std::vector<Tensor>()> op, Flow flow,
           std::shared_ptr<PendingOutputs> outputs) {
    std::vector<Tensor> results;
    std::exception_ptr failure;
    try {
      STEPSCOPE_SPAN("Context.RunQueued", 2);
      EndFlow(flow);
      ThrowIfFailed();
      results = op();
    } catch (...) {
      failure = std::current_exception();
    }
    op = nullptr;  // whoever has waited for the queue must find the inputs freed
    const base::MutexLock lock(mutex_);
    failure_ = failure;
    std::exchange(outputs, nullptr)->Settle(std::move(results), std::move(failure));
    assert(unfinished_ > 0);
    --unfinished_;
    progressed_.notify_all();
  }

  base::Mutex mutex_;
  std::condition_variable progressed_;
  std::size_t unfinished_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::exception_ptr failure_ STEPSCOPE_GUARDED_BY(mutex_);
  ThreadPool worker_{"async", 1};  // last, so that it ends before the rest goes
};

}  // namespace stepscope::internal::runtime
