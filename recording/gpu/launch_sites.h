#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// A call to the CUDA runtime or driver.
struct ApiCall {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t correlation = 0;
  std::uint32_t tid = 0;
  StringId name = 0;
  std::uint32_t result = 0;
  std::int64_t span_start_ns = -1;  ///< Of the span that CUPTI says it was made in, if it says.

  // Where it was made.
  std::optional<std::uint32_t> track{};  ///< None if it began outside the trace's time.
  StringId span_name = 0;
  StringId op_name = 0;  ///< Of the innermost span around it that is named as `name:Type`.
  std::optional<std::int64_t> step{};
};

/// Fills in where each call was made, and adds tracks for threads that made calls and no events.
/// Without a span from CUPTI, a call belongs to the innermost that was open on its thread; and
/// without a step there, to the latest that was open on any.
void FindLaunchSites(std::vector<ApiCall>& calls, Trace& trace);

}  // namespace stepscope::internal::recording
