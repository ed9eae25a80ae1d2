#pragma once

#include <vector>

#include "runtime/execution/operation.h"
#include "runtime/execution/thread_pool.h"
#include "runtime/session/plan.h"

namespace stepscope::internal::runtime {

/// Runs a plan and returns its fetches. The calling thread does the work, and hands a task to the
/// pool only when it has more than one costly task to choose from. No task is running when it
/// returns or throws.
std::vector<Tensor> Execute(const Plan& plan, std::vector<Tensor> feeds, ThreadPool& pool,
                            const RunScope& scope);

}  // namespace stepscope::internal::runtime
