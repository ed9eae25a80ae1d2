#include "runtime/session/executor.h"

#include <atomic>
#include <cassert>
#include <condition_variable>
#include <exception>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/nodes.h"
#include "runtime/execution/cancellation.h"
#include "runtime/execution/node_error.h"
#include "runtime/kernels/fusion.h"
#include "stepscope/events.h"

namespace stepscope::internal::runtime {
namespace {

constexpr int kDetailLevel = 2;

void CheckFeed(const Plan::Feed& feed, const Tensor& tensor) {
  if (feed.dtype && *feed.dtype != tensor.dtype()) {
    throw base::InvalidArgument("the feed for '{}' must be {}, not {}", feed.name,
                                ToString(*feed.dtype), ToString(tensor.dtype()));
  }
  if (!feed.shape.Admits(tensor.shape())) {
    throw base::InvalidArgument("the feed for '{}' must have shape {}, not {}", feed.name,
                                ToString(feed.shape), ToString(tensor.shape()));
  }
}

// The node of a task that has this slot among its inputs.
std::string DescribeReader(const Plan::Task& task, std::size_t slot) {
  const Operation* reader = task.operation;
  for (const Plan::Follower& follower : task.followers) {
    if (follower.first_slot <= slot) reader = follower.operation;
  }
  return graph::DescribeNode(reader->node().name(), reader->node().op().name);
}

// Whether each handle in `reads` is followed by its variable's value. A value that is held is never
// changed in place, so any change to the variable shows as other memory.
bool IsCurrent(std::span<const Tensor> reads) {
  for (std::size_t i = 0; i < reads.size(); i += 2) {
    const Tensor value = VariableOf(reads[i]).Read();
    if (value.data() != reads[i + 1].data() || value.shape() != reads[i + 1].shape()) return false;
  }
  return true;
}

// The tasks that a run has offered to other threads. A helper may arrive after the run has ended,
// so it touches the run only once it has taken a task.
struct Offers {
  struct Offer {
    std::uint32_t task;
    Flow flow;
  };

  base::Mutex mutex;
  std::condition_variable changed;
  std::vector<Offer> open STEPSCOPE_GUARDED_BY(mutex);
  int helpers STEPSCOPE_GUARDED_BY(mutex) = 0;
};

class Run {
 public:
  Run(const Plan& plan, ThreadPool& pool, const RunScope& scope)
      : plan_(&plan),
        pool_(&pool),
        scope_(&scope),
        slots_(plan.slot_count),
        waiting_for_(plan.predecessor_counts) {}

  // NOLINTNEXTLINE(misc-no-recursion)
  std::vector<Tensor> Execute(std::vector<Tensor>& feeds) {
    assert(feeds.size() == plan_->feeds.size());
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      CheckFeed(plan_->feeds[i], feeds[i]);
      for (const std::size_t slot : plan_->feeds[i].slots) slots_[slot] = feeds[i];
    }
    feeds.clear();
    if (plan_->folded != nullptr) TakeFolded(*plan_->folded);
    Work(plan_->first_tasks);
    if (offers_ != nullptr) WorkUntilAllIsDone();
    if (failure_) std::rethrow_exception(failure_);

    for (const std::size_t slot : plan_->fetched_variables)
      slots_[slot] = VariableOf(slots_[slot]).Read();
    const auto first = slots_.begin() + static_cast<std::ptrdiff_t>(plan_->first_fetch_slot);
    return {std::make_move_iterator(first), std::make_move_iterator(slots_.end())};
  }

 private:
  // The tasks that one thread has made ready. Cheap ones go first, to find all the costly ones.
  struct ReadyTasks {
    std::vector<std::uint32_t> cheap;
    std::vector<std::uint32_t> costly;
  };

  // NOLINTNEXTLINE(misc-no-recursion): a folded part has none of its own
  void TakeFolded(FoldedPart& folded) {
    assert(folded.plan.folded == nullptr);
    const base::MutexLock lock(folded.mutex);
    if (!folded.fetched || !IsCurrent(std::span(*folded.fetched).subspan(folded.slots.size()))) {
      STEPSCOPE_SPAN("Planner.Fold");
      folded.fetched.reset();
      folded.fetched = runtime::Execute(folded.plan, {}, *pool_, *scope_);
    }
    for (std::size_t i = 0; i < folded.slots.size(); ++i) {
      for (const std::size_t slot : folded.slots[i]) slots_[slot] = (*folded.fetched)[i];
    }
  }

  void MakeReady(std::uint32_t task, ReadyTasks& ready) const {
    const Operation* const operation = plan_->tasks[task].operation;
    (operation != nullptr && operation->is_costly() ? ready.costly : ready.cheap).push_back(task);
  }

  // Runs these tasks and all that they make ready.
  void Work(std::span<const std::uint32_t> first) noexcept {
    try {
      Workspace workspace;
      ReadyTasks ready;
      for (const std::uint32_t task : first) MakeReady(task, ready);
      while (!failed_.load(std::memory_order_relaxed)) {
        if (scope_->cancellation != nullptr) scope_->cancellation->ThrowIfCancelled();
        std::vector<std::uint32_t>& tasks = ready.cheap.empty() ? ready.costly : ready.cheap;
        if (tasks.empty()) return;
        const std::uint32_t task = tasks.back();
        tasks.pop_back();
        if (&tasks == &ready.costly && !tasks.empty() && pool_->threads() > 0) Offer(tasks);
        RunTask(plan_->tasks[task], workspace, ready);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  [[nodiscard]] std::span<Tensor> InputsOf(const Operation& operation, std::size_t first_slot) {
    return std::span(slots_).subspan(first_slot, operation.node().inputs().size());
  }

  void RunNode(Operation& operation, std::size_t first_slot, Workspace& workspace,
               const FusedRole& role) {
    const std::span<Tensor> inputs = InputsOf(operation, first_slot);
    operation.Run(inputs, workspace, *scope_, role);
    for (Tensor& input : inputs) TensorAccess::Release(input);
  }

  void RunFused(const Plan::Task& task, Workspace& workspace) {
    Fusion fusion{};
    for (const Plan::Follower& follower : task.followers) {
      const std::span<Tensor> inputs = InputsOf(*follower.operation, follower.first_slot);
      fusion.ops[fusion.count++] = {
          .node = &follower.operation->node(),
          .finish = follower.finish,
          .operand = inputs.size() == 1 ? nullptr : &inputs[1 - follower.chained_input]};
    }
    RunNode(*task.operation, task.first_slot, workspace, {.followers = &fusion});
    for (std::size_t i = 0; i < task.followers.size(); ++i) {
      const Plan::Follower& follower = task.followers[i];
      slots_[follower.first_slot + follower.chained_input] = std::move(workspace.outputs[0]);
      RunNode(*follower.operation, follower.first_slot, workspace,
              {.done_by = i < fusion.done ? task.operation : nullptr,
               .result_input = follower.chained_input});
    }
  }

  void Compute(const Plan::Task& task, Workspace& workspace) {
    const CheckedNode& node = task.operation->node();
    for (const std::size_t slot : task.variable_reads) {
      slots_[slot] = OnBehalfOfNode([&] { return DescribeReader(task, slot); },
                                    [&] { return VariableOf(slots_[slot]).Read(); });
    }
    if (task.followers.empty()) {
      RunNode(*task.operation, task.first_slot, workspace, {});
    } else {
      RunFused(task, workspace);
    }
    for (const Plan::Delivery& delivery : task.deliveries) {
      if (delivery.is_last) {
        slots_[delivery.slot] = std::move(workspace.outputs[delivery.output]);
      } else {
        slots_[delivery.slot] = workspace.outputs[delivery.output];
      }
    }
    for (std::size_t i = 0; i < node.outputs().size(); ++i)
      TensorAccess::Release(workspace.outputs[i]);
  }

  void RunTask(const Plan::Task& task, Workspace& workspace, ReadyTasks& ready) {
    if (task.operation != nullptr) Compute(task, workspace);
    for (const std::uint32_t successor : task.successors) {
      // The last to count down sees what all the others delivered.
      std::uint32_t& count = waiting_for_[successor];
      const std::uint32_t left = offers_ == nullptr ? --count : --std::atomic_ref(count);
      assert(left < plan_->predecessor_counts[successor]);
      if (left == 0) MakeReady(successor, ready);
    }
  }

  void Offer(std::vector<std::uint32_t>& tasks) {
    if (offers_ == nullptr) offers_ = std::make_shared<Offers>();  // no helper exists before this
    const Flow flow = BeginFlow("ready ops", kDetailLevel);
    {
      const base::MutexLock lock(offers_->mutex);
      for (const std::uint32_t task : tasks) offers_->open.push_back({.task = task, .flow = flow});
    }
    offers_->changed.notify_one();
    for (auto i = std::min<std::int64_t>(std::ssize(tasks), pool_->threads()); i > 0; --i) {
      pool_->AskForHelp([run = this, offers = offers_] { Help(run, *offers); });
    }
    tasks.clear();
  }

  static void Help(Run* run, Offers& offers) {
    base::MutexLock lock(offers.mutex);
    while (!offers.open.empty()) {
      const Offers::Offer offer = offers.open.back();
      offers.open.pop_back();
      ++offers.helpers;
      lock.unlock();
      {
        STEPSCOPE_SPAN("Executor.Help", kDetailLevel);
        EndFlow(offer.flow);
        run->Work({&offer.task, 1});
      }
      lock.lock();
      if (--offers.helpers == 0) offers.changed.notify_one();
    }
  }

  void WorkUntilAllIsDone() {
    base::MutexLock lock(offers_->mutex);
    while (!offers_->open.empty() || offers_->helpers > 0) {
      if (offers_->open.empty()) {
        STEPSCOPE_SPAN("Executor.Wait", kDetailLevel);
        if (scope_->cancellation == nullptr) {
          offers_->changed.wait(lock);
          continue;
        }
        offers_->changed.wait_for(lock, Cancellation::kInterval);
        lock.unlock();
        scope_->cancellation->Poll();
        lock.lock();
        continue;
      }
      const std::uint32_t task = offers_->open.back().task;
      offers_->open.pop_back();
      lock.unlock();
      Work({&task, 1});
      lock.lock();
    }
  }

  const Plan* plan_;
  ThreadPool* pool_;
  const RunScope* scope_;
  std::vector<Tensor> slots_;
  std::vector<std::uint32_t> waiting_for_;  // for each task, its predecessors that have not ended
  std::shared_ptr<Offers> offers_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion)
std::vector<Tensor> Execute(const Plan& plan, std::vector<Tensor> feeds, ThreadPool& pool,
                            const RunScope& scope) {
  return Run(plan, pool, scope).Execute(feeds);
}

}  // namespace stepscope::internal::runtime
