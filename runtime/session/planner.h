// Turns a request into the plan that answers it.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "runtime/execution/operation.h"
#include "runtime/session/plan.h"
#include "stepscope/graph.h"

namespace stepscope::internal::runtime {

/// Throws Error if a function, or one that it calls, needs ops that the runtime lacks.
void RefuseMissingOps(const Environment& environment, const std::string& function);

/// Plans the runs of one graph. Its plans share their operations, and so the state of those, and
/// last as long as it does. Thread-safe.
class Planner {
 public:
  Planner(Graph graph, Site site);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// `request.inputs` are the feeds. Throws Error for all that can be found wrong before running.
  const Plan& PlanFor(const Subgraph& request);

  /// The nodes that a plan stands for, on their devices, with placeholders for its feeds.
  std::shared_ptr<const Graph> ExecutedGraph(const Plan& plan);

  /// One node, to be run by itself. Throws Error if it cannot be.
  Operation& OperationFor(std::size_t node);

 private:
  class Builder;

  Operation& OperationAt(std::size_t index) STEPSCOPE_REQUIRES(mutex_);
  [[nodiscard]] std::string DescribeAt(std::size_t index) const;

  const Graph graph_;
  const Site site_;

  base::Mutex mutex_;
  // Each node's operation is made when it is first needed.
  std::vector<std::unique_ptr<Operation>> operations_ STEPSCOPE_GUARDED_BY(mutex_);
  std::map<std::string, Plan> plans_ STEPSCOPE_GUARDED_BY(mutex_);
  std::map<const Plan*, std::shared_ptr<const Graph>> executed_graphs_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::runtime
