// The steps of one name, lined up across the ranks that take them together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analysis/steps/contents.h"
#include "analysis/steps/steps.h"
#include "trace/busy_time.h"

namespace stepscope::internal::analysis {

/// When a worker did the few things that are looked for in every step.
struct WorkerTimes {
  trace::BusyTime communication;
  trace::BusyTime waits;
  trace::BusyTime compilation;
  std::vector<std::int64_t> starts_ns;  ///< Of its steps of every name, in order.
};

/// For each of `steps.workers`.
std::vector<WorkerTimes> MeasureWorkers(const ContentsReader& reader, const Steps& steps);

/// One rank's share in a step.
struct PeerStep {
  std::size_t peer = 0;   ///< An index into Series::workers.
  std::size_t index = 0;  ///< Into that one's steps.
  std::int64_t duration_ns = 0;
  std::int64_t waiting_ns = 0;  ///< For the other ranks.
};

/// A rank that came late, and how much longer than it the others waited.
struct Lateness {
  PeerStep late;
  std::int64_t by_ns = 0;
};

/// Workers that neither have ranks, nor communicate, nor keep time with each other, such as a
/// server's processes, are not lined up: each of their steps stands alone.
class Job {
 public:
  /// Borrows the series.
  Job(ContentsReader& reader, const Steps& steps, const Series& series,
      std::vector<WorkerTimes>& times);

  [[nodiscard]] std::size_t size() const { return durations_ns_.size(); }
  [[nodiscard]] bool in_lockstep() const { return in_lockstep_; }

  /// Of each step, on the rank that took longest.
  [[nodiscard]] const std::vector<std::int64_t>& durations_ns() const { return durations_ns_; }

  [[nodiscard]] std::span<const PeerStep> PeersOf(std::size_t step) const {
    return std::span(shares_).subspan(firsts_[step], firsts_[step + 1] - firsts_[step]);
  }
  [[nodiscard]] const PeerStep& Longest(std::size_t step) const;
  [[nodiscard]] const Window& WindowOf(const PeerStep& share) const {
    return series_->workers[share.peer].steps[share.index];
  }

  /// The rank that the others waited for in one step, beyond what they usually do.
  [[nodiscard]] std::optional<Lateness> UnusuallyLate(std::size_t step) const;

  /// The ranks that are late in most steps, by enough to matter, the latest first.
  [[nodiscard]] std::vector<Lateness> AlwaysLate() const;

  /// The rank in the middle, by how long it usually waits.
  [[nodiscard]] std::size_t MedianPeer() const;

  /// Whether lateness is told from waits, and not only from the ranks' own step times.
  [[nodiscard]] bool shows_waits() const { return shows_waits_; }

 private:
  void Group(bool by_number);
  [[nodiscard]] bool KeepTime() const;
  void MeasureWaiting(ContentsReader& reader, std::vector<WorkerTimes>& times, bool communicates);
  [[nodiscard]] std::optional<StringId> GuessWait(ContentsReader& reader) const;
  [[nodiscard]] std::int64_t SlackOf(const PeerStep& share) const;

  const Series* series_;
  std::vector<PeerStep> shares_;
  std::vector<std::size_t> firsts_;  // of each step's shares, and their end
  std::vector<std::int64_t> durations_ns_;
  std::vector<std::int64_t> usual_slack_ns_;  // by peer
  bool in_lockstep_ = false;
  bool shows_waits_ = false;
};

}  // namespace stepscope::internal::analysis
