// The durations of steps as they end, for whoever watches: the monitor and the flight recorder.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/monitoring.h"
#include "stepscope/span.h"

namespace stepscope::internal::profiler {

struct FinishedStep {
  const std::string* name = nullptr;  ///< Never freed, and the same pointer for the same name.
  std::int64_t number = 0;
  std::int64_t end_ns = 0;  ///< By MonotonicNanos().
  std::int64_t duration_ns = 0;
};

/// Does the work of StopStepTimer(), for a step that ended at `end_ns` by MonotonicNanos().
void StopStepTimerAt(const StepTimer& timer, std::int64_t end_ns) noexcept;

/// Lock-free, and a single load while nobody watches.
void FeedStep(const FinishedStep& step) noexcept;

/// Sees the steps that end, on any thread, while it lives. Steps wait for it in a ring of 65,536
/// that all watchers share and none holds up. For one thread at a time.
class STEPSCOPE_API StepWatcher {
 public:
  StepWatcher();
  StepWatcher(const StepWatcher&) = delete;
  StepWatcher& operator=(const StepWatcher&) = delete;
  ~StepWatcher();

  /// The steps since the last call.
  std::vector<FinishedStep> Take();

  /// Steps that were overwritten before Take() came for them.
  [[nodiscard]] std::uint64_t missed() const noexcept { return missed_; }

 private:
  std::uint64_t next_;
  std::uint64_t missed_ = 0;
};

/// The histogram that every Step feeds, in seconds, with the label `name`.
const Sampler& StepDurations();

/// Steps that have begun and not ended, on all threads.
STEPSCOPE_API std::int64_t OpenSteps() noexcept;

}  // namespace stepscope::internal::profiler
