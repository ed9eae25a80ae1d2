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

std::string OthersAsLate(const SeriesStudy& study) {
  constexpr std::size_t kShown = 8;
  const std::span others = std::span(study.always_late()).subspan(1);
  std::vector<std::string> labels;
  for (const Lateness& other : others.first(std::min(others.size(), kShown)))
    labels.push_back(
        fmt::format("{} ({})", study.WorkerOf(other.late.peer).label, base::Time(other.by_ns)));
  if (others.size() > kShown) labels.push_back(fmt::format("{} more", others.size() - kShown));
  return others.empty() ? "" : fmt::format("Also late: {}. ", fmt::join(labels, ", "));
}

std::string SteadyMessage(SeriesStudy& study, const Lateness& lateness) {
  const std::size_t late = lateness.late.peer;
  const std::size_t other = study.job().MedianPeer();
  const auto gap_ns = [&](std::size_t peer) { return study.TypicalGap(peer).tree().duration_ns(); };
  const bool between = gap_ns(late) - gap_ns(other) > lateness.by_ns / 2;
  const auto typical = between ? &SeriesStudy::TypicalGap : &SeriesStudy::TypicalStep;
  const std::vector<Cause> causes =
      (study.*typical)(other).CausesOf((study.*typical)(late).tree(), lateness.by_ns);
  const bool explains = !causes.empty() && causes[0].how == Cause::How::kOtherArguments;
  return fmt::format(
      "The straggler is {}: in a typical step {} {} ({}). Beside {}, it loses that "
      "time {}in {}{}. {}",
      study.WorkerOf(late).label,
      study.job().shows_waits() ? "the others wait for it for"
                                : "it takes longer than the others by",
      base::Time(lateness.by_ns), Percent(lateness.by_ns, study.summary().typical_ns),
      study.WorkerOf(other).label, between ? "between steps, " : "", ListOf(causes),
      explains ? "; " + causes[0].name + " " + causes[0].description : "",
      OthersAsLate(study) + std::string(kAdvice));
}

}  // namespace

void FindStraggler(SeriesStudy& study, Explanation& explanation) {
  struct Blame {
    std::int64_t late_ns = 0;
    std::uint64_t steps = 0;
    const SlowStep* worst = nullptr;
  };
  std::map<std::size_t, Blame> by_peer;
  for (const SeriesStudy::Slow& slow : study.slow()) {
    if (!slow.lateness) continue;
    Blame& blame = by_peer[slow.lateness->late.peer];
    trace::AddSaturating(blame.late_ns, slow.lateness->by_ns);
    ++blame.steps;
    if (blame.worst == nullptr || slow.told.excess_ns > blame.worst->excess_ns)
      blame.worst = &slow.told;
  }
  const auto report = [&](std::size_t peer, const std::string& message) {
    if (!explanation.straggler_rank) explanation.straggler_rank = study.WorkerOf(peer).rank;
    AddFinding(study, "straggler", message, explanation);
  };
  if (!study.always_late().empty())
    report(study.subject(), SteadyMessage(study, study.always_late()[0]));
  if (by_peer.empty()) return;
  const auto& [peer, blame] = *std::ranges::max_element(
      by_peer, {}, [](const auto& entry) { return entry.second.late_ns; });
  report(peer,
         fmt::format("The straggler is {}, in {} of {}: it held the others up for {} in all. "
                     "In step {} it was in {}. {}",
                     study.WorkerOf(peer).label, blame.steps,
                     base::Counted(study.slow().size(), "slow step"), base::Time(blame.late_ns),
                     blame.worst->number, ListOf(blame.worst->causes), kAdvice));
}

}  // namespace stepscope::internal::analysis
