// The tasks that answer a request, ready for the executor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "graph/order.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/numeric.h"
#include "runtime/session/draft.h"

namespace stepscope::internal::runtime {

struct FoldedPart;

/// A run keeps its tensors in slots: one for each input of each node, then one for each fetch.
struct Plan {
  struct Delivery {
    std::size_t output;
    std::size_t slot;
    bool is_last;  ///< Of this output, so the tensor can be moved.
  };

  /// A node that takes the result of the one before it in a task, and may be done by its kernel.
  struct Follower {
    Operation* operation;
    std::size_t first_slot;
    std::size_t chained_input;
    Finish finish;
  };

  struct Task {
    Operation* operation;  ///< Null if it only orders other tasks.
    std::size_t first_slot;
    std::vector<Follower> followers{};
    std::vector<std::size_t> variable_reads{};  ///< Slots that get a variable, and need its value.
    std::vector<Delivery> deliveries{};         ///< Of the last follower, if there is one.
    std::vector<std::uint32_t> successors{};
  };

  struct Feed {
    std::string name;
    graph::Endpoint endpoint;
    std::optional<DType> dtype{};
    PartialShape shape{};
    std::vector<std::size_t> slots{};
  };

  std::vector<std::size_t> nodes;  ///< All of the graph's that the request needs, in order.
  std::vector<Feed> feeds;
  std::unique_ptr<FoldedPart> folded;  ///< May be null.
  std::vector<Task> tasks;
  std::vector<std::uint32_t> predecessor_counts;  ///< For each task.
  std::vector<std::uint32_t> first_tasks;         ///< Those with none, last first.
  std::size_t first_fetch_slot = 0;
  std::size_t slot_count = 0;
  std::vector<std::size_t> fetched_variables;  ///< Slots, as in `variable_reads`.
};

/// The nodes of a plan that run only when it first does, and again when a variable that they read
/// has changed. Their plan fetches a tensor for each of `slots`, then each read's handle and value.
struct FoldedPart {
  Plan plan;
  std::vector<std::vector<std::size_t>> slots;

  base::Mutex mutex;
  std::optional<std::vector<Tensor>> fetched STEPSCOPE_GUARDED_BY(mutex);
};

/// `feeds` have no slots yet.
Plan MakePlan(const Draft& draft, std::vector<Plan::Feed> feeds);

}  // namespace stepscope::internal::runtime
