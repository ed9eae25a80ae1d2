#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/explain/causes.h"
#include "analysis/explain/job.h"
#include "analysis/explain/time_use.h"
#include "stepscope/explain.h"

namespace stepscope::internal::analysis {

/// What is known of the steps of one name: which are slow, why, and what a typical one does.
/// Findings are drawn from it. Borrows all that it is given.
class SeriesStudy {
 public:
  struct Slow {
    std::size_t step = 0;  ///< Of the job.
    SlowStep told;
    std::optional<Lateness> lateness;
  };

  SeriesStudy(ContentsReader& reader, const Steps& steps, const Series& series,
              std::vector<WorkerTimes>& times, double slow_factor);
  SeriesStudy(const SeriesStudy&) = delete;
  SeriesStudy& operator=(const SeriesStudy&) = delete;
  ~SeriesStudy() = default;

  [[nodiscard]] const StepSeries& summary() const { return summary_; }
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const Series& series() const { return *series_; }
  [[nodiscard]] const Trace& trace() const { return maker_.reader().trace(); }
  [[nodiscard]] const Worker& WorkerOf(std::size_t peer) const;

  /// In order of time.
  [[nodiscard]] const std::vector<Slow>& warm_up() const { return warm_up_; }
  [[nodiscard]] const std::vector<Slow>& slow() const { return slow_; }

  [[nodiscard]] const std::vector<Lateness>& always_late() const { return always_late_; }

  /// The rank whose time is broken down: the one that the others wait for, or else the first.
  [[nodiscard]] std::size_t subject() const {
    return always_late_.empty() ? 0 : always_late_[0].late.peer;
  }
  [[nodiscard]] const TimeUse& in_step() const { return in_step_; }
  [[nodiscard]] const TimeUse& between_steps() const { return between_steps_; }

  /// A rank's typical step, and its typical gap between two.
  Baseline& TypicalStep(std::size_t peer);
  Baseline& TypicalGap(std::size_t peer);

  /// A baseline of any of a rank's windows.
  Baseline TypicalOf(std::size_t peer, std::span<const Window> windows);
  StepTree TreeOf(std::size_t peer, const Window& window);
  TimeUse TimeUseOf(std::size_t peer, std::span<const Window> windows);

  /// The time before each of a rank's steps but the first. There is none between concurrent ones.
  [[nodiscard]] std::vector<Window> Gaps(std::size_t peer) const;

  /// The time that one step of the job spent compiling, on the rank that spent most.
  [[nodiscard]] std::int64_t CompilationIn(std::size_t step) const;

 private:
  void Summarize(double slow_factor);
  void SetWarmUpApart();
  Slow Study(std::size_t step);
  void AddCauses(const PeerStep& share, SlowStep& told);

  const Steps* steps_;
  const Series* series_;
  std::vector<WorkerTimes>* times_;
  TreeMaker maker_;
  Job job_;
  StepSeries summary_;
  std::vector<std::vector<Window>> usual_steps_;  // by peer
  std::map<std::size_t, Baseline> typical_steps_;
  std::map<std::size_t, Baseline> typical_gaps_;
  std::vector<Slow> warm_up_;
  std::vector<Slow> slow_;
  std::vector<Lateness> always_late_;
  TimeUse in_step_;
  TimeUse between_steps_;
};

}  // namespace stepscope::internal::analysis
