// Runs ops and functions at once, and holds what sessions run on: devices, threads and functions.
//
//     stepscope::Context context;
//     const auto x = stepscope::Tensor({2}, std::vector<float>{1, 2});
//     const stepscope::Tensor sum = context.Execute("AddV2", {x, x})[0].Get();
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"
#include "stepscope/memory_trace.h"
#include "stepscope/tensor.h"

namespace stepscope {

namespace internal::runtime {
class Engine;
class EagerRuntime;
class PendingOutputs;
struct EagerThread;
}  // namespace internal::runtime

/// What an eager op does about an input that is on another device. Graphs always copy it.
enum class PlacementPolicy : std::uint8_t {
  kExplicit,        ///< Fails.
  kWarn,            ///< Copies it, and logs that.
  kSilent,          ///< Copies it.
  kSilentForInt32,  ///< Copies it if it is int32, and otherwise fails.
};

enum class ExecutionMode : std::uint8_t { kSync, kAsync };

struct PhysicalDevice {
  std::string name;
  std::int64_t memory_bytes;
  int cores;
};

/// A share of the CPU that is to be a logical device.
struct VirtualDevice {
  std::int64_t memory_limit = 0;  ///< In bytes; 0 for all that the machine has.
};

struct LogicalDevice {
  std::string name;
  std::int64_t memory_limit;
  std::int64_t bytes_in_use;
};

/// How graphs and functions are simplified before they run. docs/runtime.md has the rules.
struct GraphPasses {
  /// Leaves out nodes that have no effect and whose results nothing reads.
  bool prune = true;

  /// Computes once what is the same in every run.
  bool fold_constants = true;

  /// Leaves out nodes that only pass a tensor on.
  bool remove_identities = true;

  /// Has a matrix product or convolution do the bias, scaling and activation that follow it.
  bool fuse = true;
};

struct ContextOptions {
  /// The logical devices, from CPU:0 on. With none, there is one with no limit.
  std::vector<VirtualDevice> virtual_devices{};

  /// How many ops of a run may execute at once, and how many threads may share one op. Both count
  /// the calling thread, and 0 is one for each core. Threads start when they are first needed.
  int inter_op_threads = 0;
  int intra_op_threads = 0;

  GraphPasses passes{};

  /// What each thread starts with.
  ExecutionMode mode = ExecutionMode::kSync;
  PlacementPolicy placement_policy = PlacementPolicy::kSilent;

  /// Whether an op that asks for a device that is not there runs on CPU:0, or fails.
  bool soft_placement = true;

  /// Logs the device of each eager op as it runs, and of each node as it is planned.
  bool log_placement = false;

  /// Takes each line of the log, on any thread. By default they go to stderr.
  std::function<void(std::string_view line)> log{};
};

/// The result of an eager op, which in async mode may not be computed yet.
class STEPSCOPE_API EagerTensor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): any tensor can be an input
  EagerTensor(Tensor value) : value_(std::move(value)), dtype_(value_.dtype()) {}

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] bool ready() const;

  /// Waits for it. Throws the Error that kept it from being computed.
  [[nodiscard]] Tensor Get() const;

 private:
  friend class internal::runtime::EagerRuntime;
  EagerTensor(DType dtype, std::shared_ptr<internal::runtime::PendingOutputs> pending,
              std::size_t index)
      : dtype_(dtype), pending_(std::move(pending)), index_(index) {}

  Tensor value_;
  DType dtype_;
  std::shared_ptr<internal::runtime::PendingOutputs> pending_;
  std::size_t index_ = 0;
};

/// An eager op or function that has just run.
struct ExecutedOp {
  const CheckedNode* node;  ///< Its op and attributes.
  std::string_view device;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
};

/// Everything may be called from any thread, and throws Error for what it cannot do.
class STEPSCOPE_API Context {
 public:
  explicit Context(const ContextOptions& options = {});
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// Waits for the ops that are still queued.
  ~Context();

  /// Runs an op or a function. Attributes that follow from the inputs may be left out.
  std::vector<EagerTensor> Execute(std::string_view op, const std::vector<EagerTensor>& inputs = {},
                                   const Attrs& attrs = {});

  // ---- The calling thread's own settings ----

  /// In async mode, Execute() queues the op for another thread and returns. The first op to fail
  /// cancels those behind it, and its error sticks: Execute() and Wait() throw it until
  /// ClearError(). Leaving async mode waits for the queue.
  void SetMode(ExecutionMode mode);
  [[nodiscard]] ExecutionMode mode() const;
  void Wait();
  void ClearError();

  void SetPlacementPolicy(PlacementPolicy policy);
  [[nodiscard]] PlacementPolicy placement_policy() const;

  /// The full name of the device that ops run on. DeviceScope changes it.
  [[nodiscard]] std::string device() const;

  // ---- Devices and threads ----

  static std::vector<PhysicalDevice> PhysicalDevices();
  [[nodiscard]] std::vector<LogicalDevice> LogicalDevices() const;

  /// A copy in the memory of a device, whose name may be partial, as in "CPU:1".
  Tensor CopyToDevice(const Tensor& tensor, std::string_view device);

  void SetSoftPlacement(bool soft);
  void SetLogPlacement(bool log);
  [[nodiscard]] int inter_op_threads() const;
  [[nodiscard]] int intra_op_threads() const;

  // ---- Functions, seeds and callbacks ----

  /// Adding the same function again does nothing.
  void AddFunction(Function function);
  void RemoveFunction(std::string_view name);
  [[nodiscard]] bool HasFunction(std::string_view name) const;

  /// Makes random ops that have no seed of their own repeatable, and starts every eager random op's
  /// sequence again. A session's node takes the seed that is set when it first runs.
  void SetSeed(std::optional<std::int64_t> seed);

  /// `callback` is called after each eager op, on the thread that ran it, and what it throws fails
  /// the op. Ops that it executes call no callbacks. Returns a number to remove it by.
  std::uint64_t AddOpCallback(std::function<void(const ExecutedOp&)> callback);
  void RemoveOpCallback(std::uint64_t id);

  // ---- Records of what ran, kept whatever the profiler is doing ----

  /// Export gives TensorFlow's RunMetadata, serialized, for the eager ops, functions and session
  /// runs since the last export. It throws Error unless collection is enabled. All three first wait
  /// for the calling thread's queue.
  void EnableRunMetadata();
  std::string ExportRunMetadata();
  void DisableRunMetadata();

  /// There is a trace for each device, of at most `max_events`. Flushing reads them and starts them
  /// again. Both throw Error unless tracing is enabled.
  void EnableMemoryTrace(std::size_t max_events = 1'000'000);
  [[nodiscard]] std::vector<MemoryTrace> ReadMemoryTrace() const;
  std::vector<MemoryTrace> FlushMemoryTrace();
  void DisableMemoryTrace();

 private:
  friend class DeviceScope;
  friend class Session;

  std::shared_ptr<internal::runtime::Engine> engine_;
  std::shared_ptr<internal::runtime::EagerRuntime> eager_;
};

/// While it lives, the calling thread's eager ops run on a device. A partial name, such as "CPU:1"
/// or "/job:localhost", takes its other parts from the enclosing scope, and "" leaves all scopes.
/// An op on a variable always runs where the variable is. Scopes must end in the reverse order, on
/// their own thread, and before their context does.
class STEPSCOPE_API DeviceScope {
 public:
  [[nodiscard]] DeviceScope(Context& context, std::string_view device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  internal::runtime::EagerThread* thread_;
};

}  // namespace stepscope
