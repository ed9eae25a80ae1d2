// What launchers and schedulers tell a process about its job, through the environment.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "stepscope/identity.h"

namespace stepscope::internal::profiler {

/// `get_variable` is like getenv(). A STEPSCOPE_ variable that has a bad value is left out, and
/// adds a sentence to `problems`. Other variables with bad values are taken to be meant for
/// somebody else.
Identity IdentityFromEnvironment(const std::function<const char*(const char*)>& get_variable,
                                 std::vector<std::string>& problems);

/// Each member of `preferred` that is known, and otherwise that of `fallback`.
Identity Overlay(const Identity& preferred, const Identity& fallback);

}  // namespace stepscope::internal::profiler
