// Finding the steps of a trace, for explain and diff.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/steps/workers.h"
#include "stepscope/step_source.h"
#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

/// A stretch of one thread's time: a step, or the gap before one.
struct Window {
  std::int64_t number = 0;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t track = 0;
  const Trace::Span* span = nullptr;  ///< The step's own, if it has one.

  [[nodiscard]] std::int64_t duration_ns() const { return end_ns - start_ns; }
};

/// The finished steps of one name on one worker, by start.
struct WorkerSteps {
  std::size_t worker = 0;  ///< An index into Steps::workers.
  std::vector<Window> steps;
  bool concurrent = false;  ///< They overlap, as a server's requests do.
};

/// The steps of one name. Its workers are all auxiliary, or none is.
struct Series {
  std::string name;  ///< No other series has the same.

  /// The workers that finished a step of this name. An index into this list is called a peer.
  std::vector<WorkerSteps> workers;
  std::vector<Window> unfinished;
};

/// Borrows the trace's spans.
struct Steps {
  StepSource source = StepSource::kNone;
  std::vector<Worker> workers;
  std::vector<Series> series;  ///< The main one first. With no source there is none.
};

/// The spans called `step_name`, or if that is empty the marked steps, or else the span that
/// repeats. Throws Error if no span has that name.
Steps FindSteps(const Trace& trace, std::string_view step_name);

/// The whole trace as one step of one worker, on the busiest thread.
Steps WholeTrace(const Trace& trace);

struct Repeating {
  std::string name;
  std::vector<Window> steps;
};

/// The outermost span that repeats and fills most of a thread's time, if there is one.
std::optional<Repeating> FindRepeatingSpan(const Trace& trace);

/// The time from the step before to the one at `index`. The first has none, nor has a concurrent
/// one.
std::optional<Window> GapBefore(const WorkerSteps& owner, std::size_t index);

std::vector<std::int64_t> DurationsOf(const std::vector<Window>& windows);

}  // namespace stepscope::internal::analysis
