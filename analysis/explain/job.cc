#include "analysis/explain/job.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>

#include "analysis/steps/statistics.h"
#include "trace/parts.h"
#include "trace/percentiles.h"

namespace stepscope::internal::analysis {
namespace {

struct OwnTime {
  std::int64_t self_ns = 0;
  std::int64_t longest_ns = -1;
  std::int64_t longest_ends_ns = 0;  // from the window's end, so never above 0
};

// The own thread's self time by name. Time in no span goes by the empty name.
std::map<StringId, OwnTime> OwnTimes(const Contents& contents, const Window& window) {
  std::map<StringId, OwnTime> times;
  const auto add = [&](StringId name, std::int64_t ns, std::int64_t end_ns) {
    OwnTime& time = times[name];
    time.self_ns += ns;
    if (ns > time.longest_ns)
      std::tie(time.longest_ns, time.longest_ends_ns) = std::pair(ns, end_ns - window.end_ns);
  };
  std::int64_t covered_until_ns = window.start_ns;
  for (const Piece& piece : contents.pieces) {
    if (piece.side != Side::kOwnThread) break;
    if (piece.start_ns > covered_until_ns)
      add(0, piece.start_ns - covered_until_ns, piece.start_ns);
    covered_until_ns = std::max(covered_until_ns, piece.end_ns);
    add(piece.name, piece.self_ns, piece.end_ns);
  }
  add(0, window.end_ns - covered_until_ns, window.end_ns);
  return times;
}

}  // namespace

std::vector<WorkerTimes> MeasureWorkers(const ContentsReader& reader, const Steps& steps) {
  std::vector<WorkerTimes> all(steps.workers.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (const std::uint32_t index : steps.workers[i].tracks) {
      const Trace::Track& track = reader.trace().tracks[index];
      const bool is_own = track.process == steps.workers[i].process;
      bool has_steps = steps.source != StepSource::kMarkers;
      for (const Trace::Span& span : track.spans) {
        has_steps = has_steps || (is_own && span.role == Trace::Role::kStep);
        const importers::Activity activity = reader.activities().Of(span);
        if (activity == importers::Activity::kCommunication) all[i].communication.Add(span);
        if (activity == importers::Activity::kWait && has_steps) all[i].waits.Add(span);
        if (activity == importers::Activity::kCompile) all[i].compilation.Add(span);
      }
    }
  }
  for (const Series& series : steps.series) {
    for (const WorkerSteps& worker : series.workers) {
      for (const Window& step : worker.steps) all[worker.worker].starts_ns.push_back(step.start_ns);
    }
  }
  for (WorkerTimes& times : all) std::ranges::sort(times.starts_ns);
  return all;
}

Job::Job(ContentsReader& reader, const Steps& steps, const Series& series,
         std::vector<WorkerTimes>& times)
    : series_(&series) {
  const auto any = [&](const auto& holds) {
    return std::ranges::any_of(series.workers, holds, &WorkerSteps::worker);
  };
  for (std::size_t peer = 0; peer < series.workers.size(); ++peer) {
    const std::vector<Window>& windows = series.workers[peer].steps;
    for (std::size_t index = 0; index < windows.size(); ++index)
      shares_.push_back(
          {.peer = peer, .index = index, .duration_ns = windows[index].duration_ns()});
  }
  const bool communicates = any([&](std::size_t i) { return !times[i].communication.empty(); });
  const bool are_distinct_ranks = !any(
      [&](std::size_t i) { return steps.workers[i].auxiliary || steps.workers[i].shares_rank; });
  if (series.workers.size() > 1 && are_distinct_ranks) {
    Group(true);
    in_lockstep_ = communicates ||
                   any([&](std::size_t i) { return steps.workers[i].states_rank; }) || KeepTime();
  }
  if (!in_lockstep_) Group(false);
  for (std::size_t step = 0; step + 1 < firsts_.size(); ++step)
    durations_ns_.push_back(Longest(step).duration_ns);
  if (in_lockstep_) MeasureWaiting(reader, times, communicates);
}

void Job::MeasureWaiting(ContentsReader& reader, std::vector<WorkerTimes>& times,
                         bool communicates) {
  const std::optional<StringId> guess = communicates ? std::nullopt : GuessWait(reader);
  for (PeerStep& share : shares_) {
    const WorkerSteps& worker = series_->workers[share.peer];
    const Window& window = WindowOf(share);
    trace::BusyTime& waits =
        communicates ? times[worker.worker].communication : times[worker.worker].waits;
    share.waiting_ns = guess ? OwnTimes(reader.Read(worker, window), window)[*guess].self_ns
                             : waits.NanosWithin(window.start_ns, window.end_ns);
    shows_waits_ = shows_waits_ || share.waiting_ns > 0;
  }
  std::vector<std::vector<std::int64_t>> slack_ns(series_->workers.size());
  for (const PeerStep& share : shares_) slack_ns[share.peer].push_back(SlackOf(share));
  for (std::vector<std::int64_t>& each : slack_ns)
    usual_slack_ns_.push_back(Median(std::move(each)));
}

// Where ranks take equally long though one spends more in some span, the others spend that much
// more in another, which comes later. That is where they wait, whatever it is called.
std::optional<StringId> Job::GuessWait(ContentsReader& reader) const {
  constexpr std::size_t kProbes = 6;
  std::set probes = {
      static_cast<std::size_t>(std::ranges::max_element(durations_ns_) - durations_ns_.begin())};
  for (std::size_t i = 0; i < kProbes; ++i) probes.insert(((2 * i) + 1) * size() / (2 * kProbes));
  std::map<StringId, std::int64_t> votes;
  for (const std::size_t step : probes) {
    std::map<StringId, std::vector<OwnTime>> by_name;
    for (const PeerStep& share : PeersOf(step)) {
      for (const auto& [name, time] :
           OwnTimes(reader.Read(series_->workers[share.peer], WindowOf(share)), WindowOf(share)))
        by_name[name].push_back(time);
    }
    const std::int64_t shortest_ns =
        std::ranges::min(PeersOf(step), {}, &PeerStep::duration_ns).duration_ns;
    const std::int64_t least_ns =
        std::max(durations_ns_[step] / 10, 2 * (durations_ns_[step] - shortest_ns));
    std::vector<std::tuple<std::int64_t, StringId, std::int64_t>> uneven;  // end, name, range
    for (auto& [name, each] : by_name) {
      each.resize(PeersOf(step).size());
      const auto [least, most] = std::ranges::minmax(each, {}, &OwnTime::self_ns);
      if (most.self_ns - least.self_ns > least_ns)
        uneven.emplace_back(most.longest_ends_ns, name, most.self_ns - least.self_ns);
    }
    if (uneven.size() < 2) continue;
    const auto [end_ns, name, range_ns] = std::ranges::max(uneven);
    trace::AddSaturating(votes[name], range_ns);
  }
  if (votes.empty()) return std::nullopt;
  return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
}

// Numbers may start again, as with each epoch, so the second step 7 goes with the second step 7.
void Job::Group(bool by_number) {
  using Key = std::pair<std::int64_t, std::int64_t>;
  std::vector<std::pair<Key, PeerStep>> keyed;
  keyed.reserve(shares_.size());
  std::unordered_map<std::int64_t, std::int64_t> uses;
  for (const PeerStep& share : shares_) {
    const Window& window = WindowOf(share);
    if (by_number && share.index == 0) uses.clear();
    keyed.emplace_back(by_number ? Key(uses[window.number]++, window.number)
                                 : Key(window.start_ns, std::ssize(keyed)),
                       share);
  }
  std::ranges::stable_sort(keyed, {}, &std::pair<Key, PeerStep>::first);
  firsts_.clear();
  for (std::size_t i = 0; i < keyed.size(); ++i) {
    if (i == 0 || keyed[i].first != keyed[i - 1].first) firsts_.push_back(i);
    shares_[i] = keyed[i].second;
  }
  firsts_.push_back(keyed.size());
}

bool Job::KeepTime() const {
  std::size_t together = 0;
  for (std::size_t step = 0; step + 1 < firsts_.size(); ++step) {
    const Window& longest = WindowOf(Longest(step));
    const auto overlaps = [&](const PeerStep& share) {
      return WindowOf(share).start_ns < longest.end_ns && WindowOf(share).end_ns > longest.start_ns;
    };
    if (PeersOf(step).size() > 1 && std::ranges::all_of(PeersOf(step), overlaps)) ++together;
  }
  return 5 * together >= 4 * (firsts_.size() - 1);
}

const PeerStep& Job::Longest(std::size_t step) const {
  return *std::ranges::max_element(PeersOf(step), {}, &PeerStep::duration_ns);
}

// A collective ends together on all ranks, so the one that spends least in it came last. That needs
// no common clock.
std::int64_t Job::SlackOf(const PeerStep& share) const {
  return shows_waits_ ? share.waiting_ns : -share.duration_ns;
}

std::optional<Lateness> Job::UnusuallyLate(std::size_t step) const {
  const std::span<const PeerStep> shares = PeersOf(step);
  if (shares.size() < 2) return std::nullopt;
  const auto beyond_usual = [&](const PeerStep& share) {
    return SlackOf(share) - usual_slack_ns_[share.peer];
  };
  const PeerStep& late = *std::ranges::min_element(shares, {}, beyond_usual);
  std::vector<std::int64_t> others_ns;
  for (const PeerStep& share : shares) {
    if (&share != &late) others_ns.push_back(beyond_usual(share));
  }
  return Lateness{.late = late, .by_ns = Median(std::move(others_ns)) - beyond_usual(late)};
}

std::size_t Job::MedianPeer() const {
  std::vector<std::size_t> peers(usual_slack_ns_.size());
  std::iota(peers.begin(), peers.end(), 0);
  std::ranges::stable_sort(peers, {}, [&](std::size_t peer) { return usual_slack_ns_[peer]; });
  return peers[peers.size() / 2];
}

std::vector<Lateness> Job::AlwaysLate() const {
  if (!in_lockstep_) return {};
  const std::size_t ordinary = MedianPeer();
  std::map<std::size_t, std::vector<std::int64_t>> behind_ns;  // that one, by rank
  for (std::size_t step = 0; step < size(); ++step) {
    const auto model = std::ranges::find(PeersOf(step), ordinary, &PeerStep::peer);
    if (model == PeersOf(step).end()) continue;
    for (const PeerStep& share : PeersOf(step))
      behind_ns[share.peer].push_back(SlackOf(*model) - SlackOf(share));
  }
  std::vector<Lateness> late;
  const std::int64_t least_ns = Median(durations_ns_) / 10;
  for (auto& [peer, each_ns] : behind_ns) {
    const std::int64_t by_ns = Median(each_ns);
    if (by_ns > least_ns && trace::Percentile(each_ns, 26) > least_ns / 2)
      late.push_back({.late = {.peer = peer}, .by_ns = by_ns});
  }
  std::ranges::stable_sort(late, std::greater(), &Lateness::by_ns);
  return late;
}

}  // namespace stepscope::internal::analysis
