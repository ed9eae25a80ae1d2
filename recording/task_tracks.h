#pragma once

#include <string_view>

#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Coroutines that take turns on one thread have spans that overlap without nesting. A span, step
/// or async span may say in this argument which of its thread's task tracks it is on. Recordings
/// store the key, so it cannot change.
inline constexpr std::string_view kTaskTrackKey = "stepscope_lane";

/// Moves those spans to tracks of their own, where they nest. It takes a sorted trace, and leaves
/// it sorted.
void SplitTaskTracks(Trace& trace);

}  // namespace stepscope::internal::recording
