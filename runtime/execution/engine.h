// What a context shares with its sessions.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "graph/function.h"
#include "runtime/execution/devices.h"
#include "runtime/execution/thread_pool.h"
#include "runtime/tensors/variable.h"
#include "stepscope/context.h"

namespace stepscope::internal::runtime {

class RunStats;

/// Thread-safe.
class Engine {
 public:
  explicit Engine(const ContextOptions& options);

  [[nodiscard]] const DeviceSet& devices() const { return devices_; }

  /// Each has one thread fewer than was asked for, since the caller works too.
  ThreadPool& inter_op_pool() { return inter_op_pool_; }
  ThreadPool& intra_op_pool() { return intra_op_pool_; }

  void Log(const std::string& line) const;

  void AddFunction(Function function);
  void RemoveFunction(std::string_view name);
  [[nodiscard]] std::shared_ptr<const Function> FindFunction(std::string_view name) const;

  void SetSeed(std::optional<std::int64_t> seed);
  [[nodiscard]] std::optional<std::int64_t> seed() const;

  /// Null unless RunMetadata is enabled.
  [[nodiscard]] std::shared_ptr<RunStats> stats() const;
  void CollectStats(bool collect);

  const GraphPasses passes;
  std::atomic<bool> soft_placement;
  std::atomic<bool> log_placement;

 private:
  const DeviceSet devices_;
  const std::function<void(std::string_view)> log_;

  mutable base::Mutex mutex_;
  Graph::Functions functions_ STEPSCOPE_GUARDED_BY(mutex_);
  std::optional<std::int64_t> seed_ STEPSCOPE_GUARDED_BY(mutex_);
  std::shared_ptr<RunStats> stats_ STEPSCOPE_GUARDED_BY(mutex_);
  std::atomic<bool> has_stats_{false};

  ThreadPool inter_op_pool_;
  ThreadPool intra_op_pool_;
};

/// What the names in a session's nodes, or in a context's eager ops, refer to.
struct Environment {
  /// Both are null if there is no such thing.
  [[nodiscard]] std::shared_ptr<const Function> FindFunction(std::string_view name) const;
  [[nodiscard]] std::shared_ptr<const OpDef> FindSignature(std::string_view name) const;

  /// For the code in graph/. What it finds lasts as long as it does.
  [[nodiscard]] graph::SignatureFinder Finder() const;

  std::shared_ptr<Engine> engine;
  Graph::Functions functions{};  ///< They come before the engine's.
  VariableStore variables{};
};

}  // namespace stepscope::internal::runtime
