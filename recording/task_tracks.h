#pragma once

#include <string_view>

#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Coroutines that take turns on one thread have spans that overlap without nesting. Each may say,
/// in this argument of a span, step or async span, which lane of the thread it is on.
inline constexpr std::string_view kTaskLaneKey = "stepscope_lane";

/// Gives each lane a track, on which its spans nest. Takes a sorted trace, and leaves it sorted.
void SplitTaskLanes(Trace& trace);

}  // namespace stepscope::internal::recording
