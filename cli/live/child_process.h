#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::internal::cli {

/// Runs a command with these variables added to the environment, and passes on the signals that
/// come meanwhile. Returns its exit status, or 128 and the signal that killed it. Throws Error if
/// it cannot be started. `meanwhile` is called a few times a second, and must not throw.
int RunCommand(const std::vector<std::string>& command,
               const std::vector<std::pair<std::string, std::string>>& variables,
               const std::function<void()>& meanwhile);

}  // namespace stepscope::internal::cli
