// Lets a source measure something over each step.
#pragma once

#include <atomic>

#include "stepscope/span.h"

namespace stepscope::internal::profiler {

struct StepObserver {
  /// Takes the readings at a step's start, on the step's thread.
  StepUsage (*begin)() noexcept;

  /// Adds arguments to the step. It is called only if those readings were `measured`, and only if
  /// the step ends on the thread and in the process where it began.
  void (*end)(SpanHandle step, const StepUsage& at_start) noexcept;
};

/// It stays set once it has been set. An observer must never be destroyed.
[[gnu::visibility("hidden")]] inline constinit std::atomic<const StepObserver*> step_observer{
    nullptr};

}  // namespace stepscope::internal::profiler
