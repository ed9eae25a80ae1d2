#pragma once

#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "profiler/write/ring.h"
#include "profiler/write/step_feed.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// Why to save.
struct Cause {
  std::string_view kind;  ///< For the file's name.
  std::string reason;
  std::int64_t began_ns = 0;  ///< By MonotonicNanos().
  bool is_hang = false;
  std::optional<FinishedStep> step{};
};

/// Makes `signal` harmless from now on, and a trigger once there is a Detector. Throws Error.
struct sigaction HandleTriggerSignal(int signal);

/// The median of the latest durations.
class RunningMedian {
 public:
  void Add(std::int64_t duration_ns);

  /// Nothing until there have been enough to go by.
  [[nodiscard]] std::optional<std::int64_t> Median() const;

 private:
  std::vector<std::int64_t> latest_;
  std::size_t added_ = 0;
};

/// Notices what the triggers ask about, from outside the recording threads. It handles the
/// triggers' signal while it lives. Borrows both arguments; for one thread at a time.
class Detector {
 public:
  Detector(const FlightTriggers& triggers, Ring& ring);
  Detector(const Detector&) = delete;
  Detector& operator=(const Detector&) = delete;
  ~Detector();

  /// Whether Look() can find anything at all.
  [[nodiscard]] bool is_watching() const;

  /// What has happened since the last call, hangs first. Each hang is told of once, so ask for them
  /// only when they can be saved.
  std::vector<Cause> Look(bool for_hangs);

  /// Gives the signal back to the program. A forked child, which destroys nothing, may call it.
  void RestoreSignal() const noexcept;

 private:
  void LookAtSteps(const std::vector<FinishedStep>& steps, std::vector<Cause>& causes);
  void LookForHangs(std::vector<Cause>& causes);
  void LookAtSpans(std::vector<Cause>& causes);

  const FlightTriggers* triggers_;
  Ring* ring_;
  std::optional<StepWatcher> steps_;
  std::map<const std::string*, RunningMedian> medians_;  // by the steps' name
  std::set<std::pair<Word, Word>> known_hangs_;          // lane and start
  std::int64_t next_hang_check_ns_ = 0;
  struct sigaction earlier_action_{};
};

}  // namespace stepscope::internal::profiler
