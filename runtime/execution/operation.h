// A node made ready to run, and the one place where nodes are run and measured.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "runtime/execution/devices.h"
#include "runtime/execution/engine.h"
#include "stepscope/kernel.h"
#include "stepscope/span.h"

namespace stepscope::internal::runtime {

class Callee;
class Cancellation;
class Operation;
struct Fusion;

/// Where nodes are: at the top of a session's graph, in one use of a function, or nowhere, as eager
/// ops are.
struct Site {
  Environment* environment;
  const Device* device;      ///< For nodes that ask for none.
  std::string prefix{};      ///< Of the nodes' names.
  Callee* callee = nullptr;  ///< The use of a function.
  bool is_eager = false;
};

/// What all the ops of one run, at one depth of calls, share.
struct RunScope {
  RunStats* stats = nullptr;
  PlacementPolicy policy = PlacementPolicy::kSilent;
  int depth = 0;
  Cancellation* cancellation = nullptr;
};

/// Room for an op's outputs, which a thread reuses from op to op.
struct Workspace {
  std::vector<Tensor> outputs;
  std::vector<PartialShape> shapes;
};

/// An execution's part in a fusion, if it has one.
struct FusedRole {
  Fusion* followers = nullptr;         ///< It is a product, and these ops come after it.
  const Operation* done_by = nullptr;  ///< Or this product has done its work,
  std::size_t result_input = 0;        ///< and this input is the result.
};

/// Thread-safe. It borrows its site's environment.
class Operation {
 public:
  /// Throws Error if the node does not suit its op, or no kernel or device suits the node.
  Operation(const Node& node, std::shared_ptr<const OpDef> op, const Site& site);

  /// Leaves the results at the front of `workspace.outputs`. It may change or take `inputs`. What
  /// it throws is an Error that names the node.
  void Run(std::span<Tensor> inputs, Workspace& workspace, const RunScope& scope,
           const FusedRole& role = {});

  [[nodiscard]] const CheckedNode& node() const { return node_; }
  [[nodiscard]] const Device& device() const { return *device_; }
  [[nodiscard]] Environment& environment() const { return *environment_; }
  [[nodiscard]] Callee* callee() const { return callee_; }
  [[nodiscard]] const OpName& op_name() const { return op_name_; }
  [[nodiscard]] bool is_eager() const { return is_eager_; }
  [[nodiscard]] bool calls_functions() const { return calls_functions_; }
  [[nodiscard]] bool is_trivial() const { return kernel_->cost == KernelCost::kTrivial; }

  /// The device that it runs on for these inputs: that of the variable that it works on, if any.
  [[nodiscard]] const Device& DeviceFor(std::span<const Tensor> inputs) const;

  /// Whether it is likely to take longer than waking a thread does.
  [[nodiscard]] bool is_costly() const { return is_costly_.load(std::memory_order_relaxed); }

  /// As KernelContext::State().
  void* FindState(const std::function<std::shared_ptr<void>()>& make);

 private:
  void Invoke(std::span<Tensor> inputs, Workspace& workspace, const RunScope& scope,
              const FusedRole& role);
  void Describe(Span& span, const KernelContext& context, const FusedRole& role) const;
  void BringInputs(std::span<Tensor> inputs, const Device& device, PlacementPolicy policy) const;
  void CheckOutputs(std::span<const Tensor> outputs) const;
  void Record(const Invocation& invocation, std::int64_t start_ns) const;
  [[noreturn]] void Rethrow() const;

  const std::shared_ptr<const OpDef> op_;
  const CheckedNode node_;
  const KernelDef* const kernel_;
  Environment* const environment_;
  const Device* const device_;
  Callee* const callee_;
  const bool is_eager_;
  const bool calls_functions_;
  const bool follows_variable_;
  const OpName op_name_;
  const std::string span_name_;
  const std::string label_;
  const std::string gradient_of_;
  const CounterCell executions_;
  std::atomic<bool> is_costly_;

  base::Mutex state_mutex_;
  std::shared_ptr<void> state_ STEPSCOPE_GUARDED_BY(state_mutex_);
  std::atomic<void*> ready_state_{nullptr};
};

/// One execution of an operation.
struct Invocation {
  static Invocation& Of(const KernelContext& context) { return *context.invocation_; }

  Operation* operation;
  const RunScope* scope;
  const Device* device;
  std::span<Tensor> inputs;
  std::span<Tensor> outputs;
  std::span<PartialShape> shapes;
  Fusion* fusion;  ///< May be null.
  std::atomic<std::int64_t> allocated_bytes{0};
};

/// The kernel for a node of an op or a function. Throws Error if there is none for its types.
const KernelDef& FindKernel(const CheckedNode& node);

}  // namespace stepscope::internal::runtime
