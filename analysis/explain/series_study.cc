#include "analysis/explain/series_study.h"

#include <algorithm>

#include "analysis/figures.h"
#include "analysis/steps/statistics.h"
#include "trace/percentiles.h"

namespace stepscope::internal::analysis {

SeriesStudy::SeriesStudy(ContentsReader& reader, const Steps& steps, const Series& series,
                         std::vector<WorkerTimes>& times, double slow_factor)
    : steps_(&steps),
      series_(&series),
      times_(&times),
      maker_(reader),
      job_(reader, steps, series, times),
      usual_steps_(series.workers.size()),
      always_late_(job_.AlwaysLate()) {
  Summarize(slow_factor);
  for (std::size_t step = 0; step < job_.size(); ++step) {
    if (job_.durations_ns()[step] > summary_.slow_limit_ns) continue;
    for (const PeerStep& share : job_.PeersOf(step))
      usual_steps_[share.peer].push_back(job_.WindowOf(share));
  }
  for (std::size_t step = 0; step < job_.size(); ++step) {
    if (job_.durations_ns()[step] > summary_.slow_limit_ns) slow_.push_back(Study(step));
  }
  SetWarmUpApart();

  const std::vector<Window>& usual = usual_steps_[subject()];
  in_step_ = TimeUseOf(subject(), usual.empty() ? series.workers[subject()].steps : usual);
  std::vector<Window> gaps = Gaps(subject());
  const std::vector<std::int64_t> gaps_ns = DurationsOf(gaps);
  std::erase_if(gaps, [limit_ns = SlowLimit(gaps_ns)](const Window& gap) {
    return gap.duration_ns() > limit_ns;
  });
  between_steps_ = TimeUseOf(subject(), gaps);
  summary_.breakdown = ScaledTo(in_step_, summary_.typical_ns);
  summary_.breakdown.between_steps_ns = Median(gaps_ns);
}

void SeriesStudy::Summarize(double slow_factor) {
  std::vector<std::int64_t> durations_ns = job_.durations_ns();
  summary_.name = series_->name;
  summary_.steps.reserve(job_.size());
  for (std::size_t step = 0; step < job_.size(); ++step) {
    const Window& window = job_.WindowOf(job_.Longest(step));
    summary_.steps.push_back(
        {.number = window.number, .start_ns = window.start_ns, .duration_ns = durations_ns[step]});
  }
  summary_.ranks = job_.in_lockstep() ? series_->workers.size() : 1;
  summary_.median_ns = Median(durations_ns);
  summary_.slow_limit_ns = SlowLimit(durations_ns, slow_factor);
  summary_.min_ns = std::ranges::min(durations_ns);
  summary_.max_ns = std::ranges::max(durations_ns);
  summary_.p90_ns = trace::Percentile(durations_ns, 90);
  summary_.p99_ns = trace::Percentile(durations_ns, 99);
  std::erase_if(durations_ns, [&](std::int64_t ns) { return ns > summary_.slow_limit_ns; });
  summary_.typical_ns =
      2 * durations_ns.size() > job_.size() ? summary_.median_ns : Median(durations_ns);
}

// Slow steps at the start are warm-up, unless the trace begins in mid-run, or they only keep the
// beat of later steps with the same cause. One that is worse than the last, for another reason,
// ends it.
void SeriesStudy::SetWarmUpApart() {
  if (trace().loss.overwritten != 0) return;
  const auto cause_of = [&](std::size_t i) {
    return slow_[i].told.causes.empty() ? std::string_view() : slow_[i].told.causes[0].name;
  };
  std::size_t count = LeadingSlowSteps(job_.durations_ns(), summary_.slow_limit_ns);
  for (std::size_t i = 1; i < count; ++i) {
    if (slow_[i].told.excess_ns > slow_[i - 1].told.excess_ns && cause_of(i) != cause_of(i - 1))
      count = i;
  }
  std::vector<std::size_t> alike;
  for (std::size_t i = 0; count == 1 && i < slow_.size(); ++i) {
    if (cause_of(i) == cause_of(0)) alike.push_back(slow_[i].step);
  }
  if (alike.size() >= 3 && alike[2] == 2 * alike[1]) return;
  const auto end = slow_.begin() + static_cast<std::ptrdiff_t>(count);
  warm_up_.assign(std::make_move_iterator(slow_.begin()), std::make_move_iterator(end));
  slow_.erase(slow_.begin(), end);
  summary_.warm_up_steps = count;
}

SeriesStudy::Slow SeriesStudy::Study(std::size_t step) {
  const StepTime& time = summary_.steps[step];
  Slow slow{.step = step, .told = {}, .lateness = job_.UnusuallyLate(step)};
  SlowStep& told = slow.told;
  told.name = series_->name;
  told.number = time.number;
  told.start_ns = time.start_ns;
  told.duration_ns = time.duration_ns;
  told.excess_ns = time.duration_ns - summary_.typical_ns;
  if (slow.lateness && slow.lateness->by_ns < told.excess_ns / 2) slow.lateness.reset();

  const PeerStep* share = slow.lateness ? &slow.lateness->late : &job_.Longest(step);
  if (slow.lateness && job_.shows_waits()) {
    told.notes.push_back(fmt::format("The other ranks waited {} longer than usual for {}.",
                                     base::Time(slow.lateness->by_ns),
                                     WorkerOf(share->peer).label));
  }
  AddCauses(*share, told);
  if (told.causes.empty()) {  // it was late from an earlier step
    share = &job_.Longest(step);
    AddCauses(*share, told);
  }
  const Worker& worker = WorkerOf(share->peer);
  if (job_.in_lockstep() || worker.auxiliary) told.rank = worker.rank;
  if (!job_.in_lockstep() && series_->workers.size() > 1)
    told.notes.push_back("It ran in " + worker.label + ".");
  return slow;
}

// A rank that holds up the others may have lost the time before its own step began.
void SeriesStudy::AddCauses(const PeerStep& share, SlowStep& told) {
  Baseline& typical = TypicalStep(share.peer);
  const bool is_longest = share.duration_ns == told.duration_ns;
  std::int64_t excess_ns = share.duration_ns - typical.tree().duration_ns();
  if (is_longest || excess_ns >= told.excess_ns / 2) {
    if (excess_ns <= 0) excess_ns = told.excess_ns;
    const StepTree tree = TreeOf(share.peer, job_.WindowOf(share));
    told.causes = typical.CausesOf(tree, excess_ns);
    if (auto usage = typical.UsageOf(tree, excess_ns)) told.notes.push_back(std::move(*usage));
    return;
  }
  const std::optional<Window> gap = GapBefore(series_->workers[share.peer], share.index);
  if (!gap) return;
  Baseline& typical_gap = TypicalGap(share.peer);
  excess_ns = gap->duration_ns() - typical_gap.tree().duration_ns();
  if (excess_ns < told.excess_ns / 2) return;
  told.causes = typical_gap.CausesOf(TreeOf(share.peer, *gap), excess_ns);
  told.notes.emplace_back("It lost that time before its step began.");
}

const Worker& SeriesStudy::WorkerOf(std::size_t peer) const {
  return steps_->workers[series_->workers[peer].worker];
}

Baseline& SeriesStudy::TypicalStep(std::size_t peer) {
  if (const auto known = typical_steps_.find(peer); known != typical_steps_.end())
    return known->second;
  // One whose every step is slow is set beside one that has others.
  std::size_t model = peer;
  while (usual_steps_[model].empty()) model = (model + 1) % usual_steps_.size();
  return typical_steps_.emplace(peer, TypicalOf(model, usual_steps_[model])).first->second;
}

Baseline& SeriesStudy::TypicalGap(std::size_t peer) {
  if (const auto known = typical_gaps_.find(peer); known != typical_gaps_.end())
    return known->second;
  return typical_gaps_.emplace(peer, TypicalOf(peer, Gaps(peer))).first->second;
}

Baseline SeriesStudy::TypicalOf(std::size_t peer, std::span<const Window> windows) {
  const WorkerSteps& owner = series_->workers[peer];
  return {maker_, maker_.Typical(owner, Sample(maker_.reader(), owner, windows))};
}

StepTree SeriesStudy::TreeOf(std::size_t peer, const Window& window) {
  return maker_.TreeOf(series_->workers[peer], window);
}

TimeUse SeriesStudy::TimeUseOf(std::size_t peer, std::span<const Window> windows) {
  const WorkerSteps& owner = series_->workers[peer];
  return MeasureTimeUse(maker_.reader(), owner, Sample(maker_.reader(), owner, windows),
                        WorkerOf(peer).has_device);
}

// A gap that holds steps of another name is those steps' time.
std::vector<Window> SeriesStudy::Gaps(std::size_t peer) const {
  const std::vector<std::int64_t>& starts_ns = (*times_)[series_->workers[peer].worker].starts_ns;
  std::vector<Window> gaps;
  for (std::size_t index = 0; index < series_->workers[peer].steps.size(); ++index) {
    const std::optional<Window> gap = GapBefore(series_->workers[peer], index);
    if (gap && *std::ranges::lower_bound(starts_ns, gap->start_ns) >= gap->end_ns)
      gaps.push_back(*gap);
  }
  return gaps;
}

std::int64_t SeriesStudy::CompilationIn(std::size_t step) const {
  std::int64_t longest_ns = 0;
  for (const PeerStep& share : job_.PeersOf(step)) {
    const Window& window = job_.WindowOf(share);
    trace::BusyTime& compilation = (*times_)[series_->workers[share.peer].worker].compilation;
    // A loop that lies inside something called "compile" does not compile again in each turn.
    const std::int64_t ns = compilation.NanosWithin(window.start_ns - 1, window.end_ns + 1);
    if (ns <= window.duration_ns() + 1) longest_ns = std::max(longest_ns, ns);
  }
  return longest_ns;
}

}  // namespace stepscope::internal::analysis
