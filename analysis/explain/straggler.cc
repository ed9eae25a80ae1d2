// A straggler is a rank that the others wait for. One that is late in every step makes no step
// slow, so it is compared with another rank. One that is late now and then is found in the slow
// steps.
#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "analysis/explain/findings.h"
#include "analysis/explain/wording.h"
#include "analysis/figures.h"
#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

constexpr std::string_view kAdvice =
    "Even out the work between the ranks, or look at that rank's machine and data.";

// Lists the peers that are always late too, after the latest.
std::string OthersAsLate(const SeriesAnalysis& analyzed) {
  constexpr std::size_t kShown = 8;  // these are enough to show the ranks of one machine
  const std::span others = std::span(analyzed.always_late()).subspan(1);
  std::vector<std::string> labels;
  for (const Lateness& other : others.first(std::min(others.size(), kShown)))
    labels.push_back(
        fmt::format("{} ({})", analyzed.WorkerOf(other.late.peer).label, base::Time(other.by_ns)));
  if (others.size() > kShown) labels.push_back(fmt::format("{} more", others.size() - kShown));
  return others.empty() ? "" : fmt::format("Also late: {}. ", fmt::join(labels, ", "));
}

// Describes a peer that is late in most steps. Its typical step is compared with the median peer's,
// or its typical gap is, if the gaps hold over half of its lateness.
std::string SteadyMessage(SeriesAnalysis& analyzed, const Lateness& lateness) {
  const std::size_t late = lateness.late.peer;
  const std::size_t other = analyzed.aligned().MedianPeer();
  const auto gap_ns = [&](std::size_t peer) {
    return analyzed.TypicalGap(peer).tree().duration_ns();
  };
  const bool between = gap_ns(late) - gap_ns(other) > lateness.by_ns / 2;
  const auto typical = between ? &SeriesAnalysis::TypicalGap : &SeriesAnalysis::TypicalStep;
  const std::vector<Cause> causes =
      (analyzed.*typical)(other).CausesOf((analyzed.*typical)(late).tree(), lateness.by_ns);
  const bool explains = !causes.empty() && causes[0].how == Cause::How::kOtherArguments;
  return fmt::format(
      "The straggler is {}: in a typical step {} {} ({}). Beside {}, it loses that "
      "time {}in {}{}. {}",
      analyzed.WorkerOf(late).label,
      analyzed.aligned().shows_waits() ? "the others wait for it for"
                                       : "it takes longer than the others by",
      base::Time(lateness.by_ns), Percent(lateness.by_ns, analyzed.summary().typical_ns),
      analyzed.WorkerOf(other).label, between ? "between steps, " : "", ListOf(causes),
      explains ? "; " + causes[0].name + " " + causes[0].description : "",
      OthersAsLate(analyzed) + std::string(kAdvice));
}

}  // namespace

void FindStraggler(SeriesAnalysis& analyzed, Explanation& explanation) {
  // The slow steps in which one peer held up the others.
  struct Delays {
    std::int64_t late_ns = 0;
    std::uint64_t steps = 0;
    const SlowStep* worst = nullptr;
  };
  std::map<std::size_t, Delays> by_peer;
  for (const SeriesAnalysis::Outlier& slow : analyzed.slow()) {
    if (!slow.lateness) continue;
    Delays& delays = by_peer[slow.lateness->late.peer];
    trace::AddSaturating(delays.late_ns, slow.lateness->by_ns);
    ++delays.steps;
    if (delays.worst == nullptr || slow.result.excess_ns > delays.worst->excess_ns)
      delays.worst = &slow.result;
  }
  // The first straggler that is reported, of any series, is the explanation's.
  const auto report = [&](std::size_t peer, const std::string& message) {
    if (!explanation.straggler_rank) explanation.straggler_rank = analyzed.WorkerOf(peer).rank;
    AddFinding(analyzed, "straggler", message, explanation);
  };
  if (!analyzed.always_late().empty())
    report(analyzed.focus_peer(), SteadyMessage(analyzed, analyzed.always_late()[0]));
  if (by_peer.empty()) return;
  const auto& [peer, delays] = *std::ranges::max_element(
      by_peer, {}, [](const auto& entry) { return entry.second.late_ns; });
  report(peer,
         fmt::format("The straggler is {}, in {} of {}: it held the others up for {} in all. "
                     "In step {} it was in {}. {}",
                     analyzed.WorkerOf(peer).label, delays.steps,
                     base::Counted(analyzed.slow().size(), "slow step"), base::Time(delays.late_ns),
                     delays.worst->number, ListOf(delays.worst->causes), kAdvice));
}

}  // namespace stepscope::internal::analysis
