#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "stepscope/memory_trace.h"
#include "stepscope/metric_cells.h"
#include "stepscope/tensor.h"

namespace stepscope::internal::runtime {

class Allocator;
class Variable;
struct TensorList;

/// The name of the node or op that a block is counted against.
using OpName = std::shared_ptr<const std::string>;

/// The head of a tensor's memory. The elements follow it.
struct Block : SharedBytes {
  std::int64_t bytes = 0;
  std::shared_ptr<Allocator> allocator;
  OpName op_name;
  std::shared_ptr<Variable> variable;  ///< For a handle, which has no elements.
  std::shared_ptr<TensorList> list;    ///< For a list, likewise.

  // The allocator's own, under its lock.
  Block* older = nullptr;
  Block* newer = nullptr;
  std::uint64_t serial = 0;
};

std::int64_t MachineMemoryBytes();

/// Where tensors get their memory. It tells the profiler and the metrics of every block, and is
/// thread-safe. Its blocks keep it alive.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  /// For the tensors that users make.
  static Allocator& Host();

  /// `name` is short, for traces and metrics.
  Allocator(std::string name, std::string device, std::int64_t limit);
  ~Allocator();

  /// Aligned for any vector instruction. Throws Error rather than go past the limit.
  BytesOwner Allocate(std::int64_t bytes, const OpName& op_name);

  /// Takes back a block that has no owner left.
  static void Free(Block* block) noexcept;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& device() const { return device_; }
  [[nodiscard]] std::int64_t limit() const { return limit_; }
  [[nodiscard]] std::int64_t bytes_in_use() const;

  /// Does nothing if there is a trace already.
  void StartTrace(std::size_t max_events);
  void StopTrace();

  /// Throws Error if there is none.
  MemoryTrace ReadTrace(bool restart);

 private:
  struct Spare {
    void* memory;
    std::int64_t bytes;
  };

  // What was live at the peak is the blocks up to `peak_serial` that still are, and those of them
  // that have been freed since.
  struct Tracing {
    std::size_t max_events;
    MemoryTrace trace;
    std::uint64_t peak_serial;
  };

  void* TakeMemory(std::int64_t bytes) STEPSCOPE_REQUIRES(mutex_);
  void GiveBack(void* memory, std::int64_t bytes) noexcept STEPSCOPE_REQUIRES(mutex_);
  void Account(const Block& block, std::int64_t change) noexcept STEPSCOPE_REQUIRES(mutex_);
  void AddToTrace(Tracing& tracing, const Block& block, std::int64_t change) const
      STEPSCOPE_REQUIRES(mutex_);
  [[nodiscard]] Tracing NewTracing(std::size_t max_events) const STEPSCOPE_REQUIRES(mutex_);
  [[noreturn]] void Refuse(std::int64_t bytes) const STEPSCOPE_REQUIRES(mutex_);

  const std::string name_;
  const std::string device_;
  const std::int64_t limit_;
  const GaugeCell<std::int64_t> gauge_;

  mutable base::Mutex mutex_;
  std::int64_t in_use_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::uint64_t last_serial_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  Block* newest_ STEPSCOPE_GUARDED_BY(mutex_) = nullptr;
  std::vector<Spare> spares_ STEPSCOPE_GUARDED_BY(mutex_);  // oldest first
  std::int64_t spare_bytes_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::optional<Tracing> tracing_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::runtime
