#include "runtime/session/plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "runtime/kernels/fusion.h"

namespace stepscope::internal::runtime {
namespace {

using Fate = Draft::Fate;
using Source = Draft::Source;

// Makes tasks of some of a draft's nodes, and gives slots to their inputs.
class Layout {
 public:
  Layout(const Draft& draft, std::vector<Plan::Feed> feeds)
      : draft_(&draft), tasks_(draft.nodes.size(), kNoTask) {
    plan_.feeds = std::move(feeds);
  }

  // What it needs and has no task for must be folded.
  void AddTask(std::uint32_t node) {
    const Draft::Entry& entry = draft_->nodes[node];
    std::vector<std::uint32_t> members = entry.chain;
    members.push_back(node);
    Plan::Task task{
        .operation = entry.fate == Fate::kDropped ? nullptr : draft_->nodes[members[0]].operation,
        .first_slot = plan_.slot_count};
    std::set<std::uint32_t> predecessors;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Draft::Entry& member = draft_->nodes[members[i]];
      AddInputs(member, i == 0 ? std::nullopt : std::optional(members[i - 1]), task);
      for (const Source& input : member.inputs) {
        if (!input.is_fed()) predecessors.insert(tasks_[input.node]);
      }
      for (const std::uint32_t earlier : member.after) predecessors.insert(tasks_[earlier]);
    }
    predecessors.erase(kNoTask);
    if (task.operation == nullptr && predecessors.empty()) return;

    tasks_[node] = static_cast<std::uint32_t>(plan_.tasks.size());
    for (const std::uint32_t earlier : predecessors)
      plan_.tasks[earlier].successors.push_back(tasks_[node]);
    plan_.predecessor_counts.push_back(static_cast<std::uint32_t>(predecessors.size()));
    plan_.tasks.push_back(std::move(task));
  }

  Plan Finish(const std::vector<Source>& fetches) {
    plan_.first_fetch_slot = plan_.slot_count;
    for (const Source& fetch : fetches) {
      if (draft_->IsReferenceVariable(fetch)) plan_.fetched_variables.push_back(plan_.slot_count);
      Deliver(fetch);
    }
    for (auto number = static_cast<std::uint32_t>(plan_.tasks.size()); number-- > 0;) {
      if (plan_.predecessor_counts[number] == 0) plan_.first_tasks.push_back(number);
      Plan::Task& task = plan_.tasks[number];
      std::ranges::reverse(task.successors);  // the executor takes the last that became ready
      std::set<std::size_t> delivered_later;
      for (std::size_t i = task.deliveries.size(); i-- > 0;)
        task.deliveries[i].is_last = delivered_later.insert(task.deliveries[i].output).second;
    }
    return std::move(plan_);
  }

  // The slots that each folded tensor goes to.
  [[nodiscard]] const std::map<Source, std::vector<std::size_t>>& folded() const { return folded_; }

 private:
  static constexpr std::uint32_t kNoTask = ~std::uint32_t{0};

  void AddInputs(const Draft::Entry& member, std::optional<std::uint32_t> follows,
                 Plan::Task& task) {
    const std::size_t first_slot = plan_.slot_count;
    for (std::size_t i = 0; i < member.inputs.size(); ++i) {
      const Source input = member.inputs[i];
      const std::optional<runtime::Finish> finish =
          input.node == follows ? FinishFor(member.node(), i) : std::nullopt;
      if (finish) {
        task.followers.push_back({member.operation, first_slot, i, *finish});
        ++plan_.slot_count;
        continue;
      }
      if (draft_->IsReferenceVariable(input) && !member.node().inputs()[i].arg->is_ref)
        task.variable_reads.push_back(plan_.slot_count);
      Deliver(input);
    }
  }

  // Sends a tensor to a new slot.
  void Deliver(Source source) {
    const std::size_t slot = plan_.slot_count++;
    if (source.is_fed()) {
      plan_.feeds[source.output].slots.push_back(slot);
    } else if (tasks_[source.node] == kNoTask) {
      folded_[source].push_back(slot);
    } else {
      plan_.tasks[tasks_[source.node]].deliveries.push_back(
          {.output = source.output, .slot = slot, .is_last = false});
    }
  }

  const Draft* draft_;
  Plan plan_;
  std::vector<std::uint32_t> tasks_;  // by node
  std::map<Source, std::vector<std::size_t>> folded_;
};

}  // namespace

Plan MakePlan(const Draft& draft, std::vector<Plan::Feed> feeds) {
  Layout each_run(draft, std::move(feeds));
  Layout once(draft, {});
  std::vector<Source> reads;
  for (std::uint32_t i = 0; i < draft.nodes.size(); ++i) {
    const Draft::Entry& entry = draft.nodes[i];
    if (entry.fate == Fate::kFused) continue;
    (entry.fate == Fate::kFolded ? once : each_run).AddTask(i);
    if (entry.fate == Fate::kFolded && entry.op() == "ReadVariableOp")
      reads.insert(reads.end(), {entry.inputs[0], {.node = i, .output = 0}});
  }
  Plan plan = each_run.Finish(draft.fetches);
  if (std::ranges::count(draft.nodes, Fate::kFolded, &Draft::Entry::fate) == 0) return plan;

  plan.folded = std::make_unique<FoldedPart>();
  std::vector<Source> fetches;
  for (const auto& [source, slots] : each_run.folded()) {
    fetches.push_back(source);
    plan.folded->slots.push_back(slots);
  }
  fetches.insert(fetches.end(), reads.begin(), reads.end());
  plan.folded->plan = once.Finish(fetches);
  return plan;
}

}  // namespace stepscope::internal::runtime
