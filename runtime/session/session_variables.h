// The variables of a session's graph, to and from checkpoints.
#pragma once

#include <map>
#include <string>

#include "runtime/session/planner.h"

namespace stepscope::internal::runtime {

/// These do what Session's members of the same names do.
std::map<std::string, Tensor> ReadVariables(Planner& planner);
void RestoreVariables(Planner& planner, const std::string& checkpoint,
                      const std::map<std::string, std::string>& keys);

}  // namespace stepscope::internal::runtime
