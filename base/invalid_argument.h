// Not for the core library, which does without fmt.
#pragma once

#include <utility>

#include <fmt/core.h>

#include "stepscope/error.h"

namespace stepscope::internal::base {

template <typename... Args>
Error InvalidArgument(fmt::format_string<Args...> format, Args&&... args) {
  return {ErrorCode::kInvalidArgument, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace stepscope::internal::base
