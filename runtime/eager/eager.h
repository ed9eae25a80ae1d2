// Runs a context's ops one at a time.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/mutex.h"
#include "runtime/eager/op_queue.h"
#include "runtime/execution/operation.h"
#include "stepscope/context.h"

namespace stepscope::internal::runtime {

/// One thread's settings in one context. Only that thread uses it, until the context ends.
struct EagerThread {
  struct Scope {
    DeviceName name;
    const Device* device;
  };

  void WaitForQueue() const {
    if (queue != nullptr) queue->WaitUntilIdle();
  }

  ExecutionMode mode;
  PlacementPolicy policy;
  std::vector<Scope> scopes;  ///< Innermost last; never empty.
  std::unique_ptr<OpQueue> queue{};
  std::string key{};  ///< Kept for its capacity.
};

/// Thread-safe.
class EagerRuntime : public std::enable_shared_from_this<EagerRuntime> {
 public:
  using Callback = std::function<void(const ExecutedOp&)>;

  EagerRuntime(std::shared_ptr<Engine> engine, const ContextOptions& options);

  /// Waits for the queues of all threads, and ends them.
  void Stop();

  EagerThread& ThisThread();

  std::vector<EagerTensor> Execute(std::string_view op, const std::vector<EagerTensor>& inputs,
                                   const Attrs& attrs);

  /// These make later ops look up their functions again, or their functions and seeds.
  void ForgetCalls();
  void ForgetOperations();

  std::uint64_t AddCallback(Callback callback);
  void RemoveCallback(std::uint64_t id);

 private:
  class ThreadRecords;
  using Callbacks = std::map<std::uint64_t, Callback>;

  std::shared_ptr<Operation> FindOperation(EagerThread& thread, std::string_view op,
                                           const std::vector<EagerTensor>& inputs,
                                           const Attrs& attrs);
  std::shared_ptr<Operation> MakeOperation(const Device& device, std::string_view op,
                                           const std::vector<EagerTensor>& inputs,
                                           const Attrs& attrs);
  std::vector<Tensor> Run(Operation& operation, const std::vector<EagerTensor>& inputs,
                          PlacementPolicy policy);
  void EndThread(const EagerThread* thread);

  static constexpr std::size_t kMaxCachedOperations = 4096;

  Environment environment_;
  const ExecutionMode first_mode_;
  const PlacementPolicy first_policy_;

  base::Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Operation>> operations_
      STEPSCOPE_GUARDED_BY(mutex_);
  std::size_t next_sweep_size_ STEPSCOPE_GUARDED_BY(mutex_) = kMaxCachedOperations;
  std::shared_ptr<const Callbacks> callbacks_ STEPSCOPE_GUARDED_BY(mutex_) =
      std::make_shared<Callbacks>();  // never changed
  std::atomic<bool> has_callbacks_{false};
  std::uint64_t last_callback_id_ STEPSCOPE_GUARDED_BY(mutex_) = 0;

  base::Mutex threads_mutex_;
  std::vector<std::shared_ptr<EagerThread>> threads_ STEPSCOPE_GUARDED_BY(threads_mutex_);
};

}  // namespace stepscope::internal::runtime
