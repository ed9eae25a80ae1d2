// Kernels that call functions: directly, by a condition, or in a loop.
#include <map>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/function.h"
#include "graph/inference.h"
#include "graph/nodes.h"
#include "runtime/execution/run_stats.h"
#include "runtime/kernels/families.h"
#include "runtime/session/executor.h"
#include "runtime/session/planner.h"

namespace stepscope::internal::runtime {
namespace {

// For all the calls below one node of a graph. Thread-safe.
class SharedAllowance {
 public:
  void Take(const graph::FunctionBody& body, const std::string& prefix) {
    const base::MutexLock lock(mutex_);
    if (!allowance_.is_spent() && allowance_.Take(body, prefix.size())) return;
    throw Error(ErrorCode::kResourceExhausted,
                fmt::format("the calls below one node may have only {} nodes",
                            graph::kMaxSpelledCallNodes));
  }

 private:
  base::Mutex mutex_;
  graph::CallAllowance allowance_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace

/// A function, planned for one node that calls it. Its nodes are named after that node.
class Callee {
 public:
  Callee(graph::FunctionBody body, std::string key, const Operation& caller, std::string prefix)
      : key_(std::move(key)),
        outer_(caller.callee()),
        allowance_(outer_ == nullptr ? std::make_shared<SharedAllowance>() : outer_->allowance_),
        pool_(&caller.environment().engine->inter_op_pool()),
        planner_(std::move(body.graph), {.environment = &caller.environment(),
                                         .device = &caller.device(),
                                         .prefix = std::move(prefix),
                                         .callee = this}),
        plan_(&planner_.PlanFor(body.ends)) {}

  /// This, or the one that it is called from, if it is of that key. Recursion then reuses a plan.
  Callee* FindEnclosing(const std::string& key) {
    Callee* callee = this;
    while (callee != nullptr && callee->key_ != key) callee = callee->outer_;
    return callee;
  }

  SharedAllowance& allowance() { return *allowance_; }

  std::vector<Tensor> Call(std::vector<Tensor> arguments, RunScope scope) {
    constexpr int kMaxDepth = 200;
    if (++scope.depth > kMaxDepth) {
      throw Error(ErrorCode::kResourceExhausted,
                  fmt::format("calls may nest only {} deep", kMaxDepth));
    }
    scope.policy = PlacementPolicy::kSilent;
    if (scope.stats != nullptr) scope.stats->AddGraph(planner_.ExecutedGraph(*plan_), true);
    return Execute(*plan_, std::move(arguments), *pool_, scope);
  }

 private:
  const std::string key_;  // the function, its attributes, its number of arguments and its device
  Callee* const outer_;
  const std::shared_ptr<SharedAllowance> allowance_;
  ThreadPool* const pool_;
  Planner planner_;
  const Plan* const plan_;
};

namespace {

// The functions that one node has called so far, by their role in it.
class Callees {
 public:
  // The arguments are the node's inputs from `first_argument` on.
  static Callee& Find(KernelContext& context, const std::string& role, const FunctionRef& function,
                      std::size_t first_argument) {
    Callees& self = context.State([] { return std::make_shared<Callees>(); });
    const base::MutexLock lock(self.mutex_);
    Callee*& callee = self.by_role_[role];
    if (callee == nullptr)
      callee = &self.Make(*Invocation::Of(context).operation, role, function, first_argument);
    return *callee;
  }

 private:
  Callee& Make(const Operation& caller, const std::string& role, FunctionRef named,
               std::size_t first_argument) STEPSCOPE_REQUIRES(mutex_) {
    const std::shared_ptr<const Function> function = caller.environment().FindFunction(named.name);
    if (function == nullptr)
      throw Error(ErrorCode::kNotFound, fmt::format("there is no function '{}'", named.name));
    std::vector<DType> types;
    for (const CheckedNode::Port& port :
         std::span(caller.node().inputs()).subspan(first_argument)) {
      types.push_back(port.dtype);
    }
    const graph::SignatureFinder finder = caller.environment().Finder();
    const auto describe = [&] { return fmt::format("function '{}'", named.name); };
    base::WithContext(describe,
                      [&] { graph::InferAttrs(function->signature, types, finder, named.attrs); });
    std::string key = fmt::format("{} {}", types.size(), caller.device().index);
    graph::AppendKey(named, key);
    if (Callee* const same =
            caller.callee() == nullptr ? nullptr : caller.callee()->FindEnclosing(key))
      return *same;

    // For a graph, the planner has seen to this.
    if (caller.is_eager()) RefuseMissingOps(caller.environment(), named.name);
    graph::FunctionBody body = base::WithContext(
        describe, [&] { return graph::Instantiate(*function, named.attrs, types.size(), finder); });
    std::string prefix = caller.node().name() + (role.empty() ? "/" : "/" + role + "/");
    if (caller.callee() != nullptr) caller.callee()->allowance().Take(body, prefix);
    return *owned_.emplace_back(
        std::make_unique<Callee>(std::move(body), std::move(key), caller, std::move(prefix)));
  }

  base::Mutex mutex_;
  std::map<std::string, Callee*> by_role_ STEPSCOPE_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Callee>> owned_ STEPSCOPE_GUARDED_BY(mutex_);
};

std::vector<Tensor> TakeInputs(KernelContext& context, std::size_t first) {
  std::vector<Tensor> inputs;
  for (std::size_t i = first; i < context.input_count(); ++i)
    inputs.push_back(context.TakeInput(i));
  return inputs;
}

void CheckCount(const std::vector<Tensor>& results, std::size_t count,
                const FunctionRef& function) {
  if (results.size() != count) {
    throw base::InvalidArgument("function '{}' returns {} tensors, not {}", function.name,
                                results.size(), count);
  }
}

void SetOutputs(KernelContext& context, std::vector<Tensor> results) {
  for (std::size_t i = 0; i < results.size(); ++i) context.SetOutput(i, std::move(results[i]));
}

void CallOnce(KernelContext& context, const std::string& role, const FunctionRef& function,
              std::size_t first_argument) {
  Callee& callee = Callees::Find(context, role, function, first_argument);
  std::vector<Tensor> results =
      callee.Call(TakeInputs(context, first_argument), *Invocation::Of(context).scope);
  CheckCount(results, context.output_count(), function);
  SetOutputs(context, std::move(results));
}

// A scalar is true unless it is zero, and any other tensor unless it is empty.
bool IsTrue(const Tensor& tensor) {
  bool truth = tensor.size() > 0;
  if (tensor.shape().empty()) {
    graph::AllTypes::Dispatch(tensor.dtype(),
                              [&]<typename T>(T zero) { truth = tensor.values<T>()[0] != zero; });
  }
  return truth;
}

void PartitionedCall(KernelContext& context) {
  CallOnce(context, "", context.Attr("f").AsFunction(), 0);
}

void If(KernelContext& context) {
  const bool truth = IsTrue(context.input(0));
  CallOnce(context, truth ? "then" : "else",
           context.Attr(truth ? "then_branch" : "else_branch").AsFunction(), 1);
}

void Case(KernelContext& context) {
  const std::vector<AttrValue>& branches = context.Attr("branches").AsList();
  const std::size_t index = std::min<std::size_t>(context.Integer(0), branches.size() - 1);
  CallOnce(context, fmt::format("branch{}", index), branches[index].AsFunction(), 1);
}

void While(KernelContext& context) {
  const FunctionRef& condition_function = context.Attr("cond").AsFunction();
  const FunctionRef& body_function = context.Attr("body").AsFunction();
  Callee& condition = Callees::Find(context, "cond", condition_function, 0);
  Callee& body = Callees::Find(context, "body", body_function, 0);
  const RunScope& scope = *Invocation::Of(context).scope;
  std::vector<Tensor> state = TakeInputs(context, 0);
  const auto goes_on = [&] {
    const std::vector<Tensor> answer = condition.Call(state, scope);
    CheckCount(answer, 1, condition_function);
    return IsTrue(answer[0]);
  };
  while (goes_on()) {
    state = body.Call(std::move(state), scope);
    CheckCount(state, context.output_count(), body_function);
  }
  SetOutputs(context, std::move(state));
}

constexpr BuiltInKernel Calling(std::string_view op, void (*compute)(KernelContext&)) {
  return {.op = op, .compute = compute, .cost = KernelCost::kUnknown};
}

constexpr BuiltInKernel kCallKernels[] = {
    Calling("PartitionedCall", PartitionedCall),
    Calling("StatefulPartitionedCall", PartitionedCall),
    Calling("If", If),
    Calling("StatelessIf", If),
    Calling("Case", Case),
    Calling("StatelessCase", Case),
    Calling("While", While),
    Calling("StatelessWhile", While),
};

}  // namespace

void CallFunction(KernelContext& context) {
  CallOnce(context, "", {.name = context.node().op().name, .attrs = context.node().attrs()}, 0);
}

std::span<const BuiltInKernel> CallKernels() { return kCallKernels; }

}  // namespace stepscope::internal::runtime
