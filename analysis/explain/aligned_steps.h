// In a job of several ranks, one late rank makes the step slow on all of them, since the others
// wait for it. This file lines up the ranks' steps of one name, and tells which rank the others
// waited for. It compares only durations, so the ranks' clocks need not agree.
//
// A *peer* is an index into Series::workers, and is never shown to the user. The rank of a peer is
// Worker::rank. A peer's *slack* in a step is how long it waited for the others.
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

/// The times at which a worker did the few things that are looked for in every step. They are
/// gathered once, so that not every step's spans need be read.
struct WorkerTimes {
  trace::BusyTime communication;
  trace::BusyTime waits;
  trace::BusyTime compilation;
  std::vector<std::int64_t> starts_ns;  ///< Its steps of every name began at these, in order.
};

/// Returns an entry for each of `steps.workers`.
std::vector<WorkerTimes> MeasureWorkers(const ContentsReader& reader, const Steps& steps);

/// One peer's part in a step of the job.
struct PeerStep {
  std::size_t peer = 0;   ///< It indexes Series::workers.
  std::size_t index = 0;  ///< It indexes that peer's steps.
  std::int64_t duration_ns = 0;
  std::int64_t waiting_ns = 0;  ///< It waited this long for the other peers.
};

/// A peer that came late, and how much longer than it the others waited.
struct Lateness {
  PeerStep late;
  std::int64_t by_ns = 0;
};

/// The steps of a series as the job took them, numbered from 0 to size() - 1.
///
/// Peers are *in lockstep* if they state their ranks, communicate, or take their steps at the same
/// times, unless they are auxiliary or all of one rank. A step of the job then has one part from
/// each peer that took it. Otherwise, as with a server's processes, each step of each peer stands
/// alone.
///
/// These invariants hold:
///   1. Each finished step of each peer is a part of exactly one step of the job.
///   2. Each step of the job has at least one part, and its parts are sorted by peer.
///   3. Unless the peers are in lockstep, each step has one part, and steps are sorted by start.
class AlignedSteps {
 public:
  /// The series must have a worker, and must outlive this.
  AlignedSteps(ContentsReader& reader, const Steps& steps, const Series& series,
               std::vector<WorkerTimes>& times);

  [[nodiscard]] std::size_t size() const { return durations_ns_.size(); }
  [[nodiscard]] bool in_lockstep() const { return in_lockstep_; }

  /// A step of the job lasts as long as its longest part.
  [[nodiscard]] const std::vector<std::int64_t>& durations_ns() const { return durations_ns_; }

  [[nodiscard]] std::span<const PeerStep> PeersOf(std::size_t step) const {
    return std::span(peer_steps_).subspan(offsets_[step], offsets_[step + 1] - offsets_[step]);
  }
  [[nodiscard]] const PeerStep& Longest(std::size_t step) const;
  [[nodiscard]] const Window& WindowOf(const PeerStep& peer_step) const {
    return series_->workers[peer_step.peer].steps[peer_step.index];
  }

  /// Returns the peer whose slack in one step was furthest below its usual, if the step has
  /// several.
  [[nodiscard]] std::optional<Lateness> UnusuallyLate(std::size_t step) const;

  /// Returns the peers that are late in most steps, by enough to matter, the latest first.
  [[nodiscard]] std::vector<Lateness> AlwaysLate() const;

  /// Returns the peer whose usual slack is the median. The peers must be in lockstep.
  [[nodiscard]] std::size_t MedianPeer() const;

  /// Tells whether slack was measured from waits, and not only from the peers' own step times.
  [[nodiscard]] bool shows_waits() const { return shows_waits_; }

 private:
  void Group(bool by_number);
  [[nodiscard]] bool OverlapInTime() const;
  void MeasureWaiting(ContentsReader& reader, std::vector<WorkerTimes>& times, bool communicates);
  [[nodiscard]] std::optional<StringId> GuessWait(ContentsReader& reader) const;
  [[nodiscard]] std::int64_t SlackOf(const PeerStep& peer_step) const;

  const Series* series_;
  std::vector<PeerStep> peer_steps_;  // the parts of each step are adjacent
  std::vector<std::size_t> offsets_;  // step i has the parts from offsets_[i] to offsets_[i + 1]
  std::vector<std::int64_t> durations_ns_;
  std::vector<std::int64_t> usual_slack_ns_;  // in lockstep, it holds each peer's median
  bool in_lockstep_ = false;
  bool shows_waits_ = false;
};

}  // namespace stepscope::internal::analysis
