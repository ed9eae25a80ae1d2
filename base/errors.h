#pragma once

#include <string>

#include "stepscope/error.h"

namespace stepscope::internal::base {

/// An Error for a failed system call, reading "<action>: <the system's reason>".
STEPSCOPE_API Error SystemError(const std::string& action, int error_number);

/// Runs `body`. An Error that it throws is rethrown with "<context()>: " before its message.
template <typename Context, typename Body>
decltype(auto) WithContext(const Context& context, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    throw Error(error.code(), std::string(context()) + ": " + error.what());
  }
}

}  // namespace stepscope::internal::base
