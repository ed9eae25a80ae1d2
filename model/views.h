// The questions that are asked of a profile. Each throws Error for options that it cannot follow.
#pragma once

#include <vector>

#include "model/options.h"
#include "model/profile.h"
#include "stepscope/model_report.h"
#include "stepscope/trace.h"

namespace stepscope::internal::model {

ModelReport MakeView(const Profile& profile, const ModelOptions& options);
Trace MakeTimeline(const Profile& profile, const ModelOptions& options);
ModelAdvice MakeAdvice(const Profile& profile);

/// Throws Error, which lists the steps, unless `step` is one of them or negative.
void CheckStep(const Profile& profile, std::int64_t step);

/// For each node, whether one of its types matches.
std::vector<bool> AccountedNodes(const Profile& profile, const Patterns& types);

/// What weakens all figures from runs.
std::vector<std::string> RunWarnings(const Profile& profile);

bool HasStacks(const Profile& profile);

}  // namespace stepscope::internal::model
