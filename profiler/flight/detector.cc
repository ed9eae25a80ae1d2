#include "profiler/flight/detector.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>

#include "base/errors.h"
#include "base/text.h"
#include "recording/view.h"
#include "trace/percentiles.h"

namespace stepscope::internal::profiler {
namespace {

constinit std::atomic<bool> signalled{false};
static_assert(decltype(signalled)::is_always_lock_free);

extern "C" void NoteSignal(int /*number*/) { signalled = true; }

std::string Millis(std::int64_t nanos) {
  return base::ToDecimal(std::round(static_cast<double>(nanos) / 1e3) / 1e3) + " ms";
}

std::string StepName(std::string_view name, std::int64_t number) {
  return "step " + std::to_string(number) + " of '" + std::string(name) + "'";
}

}  // namespace

struct sigaction HandleTriggerSignal(int signal) {
  struct sigaction action{};
  struct sigaction earlier{};
  action.sa_handler = NoteSignal;
  action.sa_flags = SA_RESTART;
  if (sigaction(signal, &action, &earlier) == 0) return earlier;
  const int error_number = errno;
  throw base::SystemError("the flight recorder cannot handle signal " + std::to_string(signal),
                          error_number);
}

void RunningMedian::Add(std::int64_t duration_ns) {
  constexpr std::size_t kLatest = 256;
  if (latest_.size() < kLatest) latest_.emplace_back();
  latest_[added_++ % kLatest] = duration_ns;
}

std::optional<std::int64_t> RunningMedian::Median() const {
  constexpr std::size_t kEnough = 10;
  if (latest_.size() < kEnough) return std::nullopt;
  std::vector<std::int64_t> copy = latest_;
  return trace::Percentile(copy, 50);
}

Detector::Detector(const FlightTriggers& triggers, Ring& ring)
    : triggers_(&triggers), ring_(&ring) {
  if (triggers.slow_step.count() > 0 || triggers.slow_step_factor > 0) steps_.emplace();
  if (triggers.signal == 0) return;
  signalled = false;
  earlier_action_ = HandleTriggerSignal(triggers.signal);
}

Detector::~Detector() { RestoreSignal(); }

void Detector::RestoreSignal() const noexcept {
  if (triggers_->signal != 0) sigaction(triggers_->signal, &earlier_action_, nullptr);
}

bool Detector::is_watching() const {
  return steps_ || triggers_->hung_step.count() > 0 || !triggers_->slow_spans.empty() ||
         triggers_->signal != 0;
}

std::vector<Cause> Detector::Look(bool for_hangs) {
  std::vector<Cause> causes;
  if (for_hangs && triggers_->hung_step.count() > 0) LookForHangs(causes);
  if (steps_) LookAtSteps(steps_->Take(), causes);
  LookAtSpans(causes);
  if (triggers_->signal != 0 && signalled.exchange(false)) {
    causes.push_back({.kind = "signal",
                      .reason = "the process got signal " + std::to_string(triggers_->signal),
                      .began_ns = base::MonotonicNanos()});
  }
  return causes;
}

void Detector::LookAtSteps(const std::vector<FinishedStep>& steps, std::vector<Cause>& causes) {
  const std::int64_t limit_ns = triggers_->slow_step.count();
  const double factor = triggers_->slow_step_factor;
  for (const FinishedStep& step : steps) {
    RunningMedian& usual = medians_[step.name];
    std::string against;
    if (limit_ns > 0 && step.duration_ns > limit_ns) {
      against = "over the limit of " + Millis(limit_ns);
    } else if (factor > 0 && step.duration_ns > triggers_->slow_step_floor.count()) {
      const std::optional<std::int64_t> median = usual.Median();
      if (median && static_cast<double>(step.duration_ns) > factor * static_cast<double>(*median)) {
        against = "against a median of " + Millis(*median);
      }
    }
    usual.Add(step.duration_ns);
    if (against.empty()) continue;
    causes.push_back({.kind = "slow-step",
                      .reason = StepName(*step.name, step.number) + " took " +
                                Millis(step.duration_ns) + ", " + against,
                      .began_ns = step.end_ns - step.duration_ns,
                      .step = step});
  }
}

void Detector::LookForHangs(std::vector<Cause>& causes) {
  const std::int64_t now_ns = base::MonotonicNanos();
  const std::int64_t limit_ns = triggers_->hung_step.count();
  if (now_ns < next_hang_check_ns_) return;
  next_hang_check_ns_ = now_ns + std::min<std::int64_t>(limit_ns / 10, 1'000'000'000);

  const Word now = base::ReadTicks(ring_->tick_source());
  Snapshot state;
  RecordingView(ring_->bytes()).ReadState(state);
  std::set<std::pair<Word, Word>> hangs;
  for (const auto& [number, lane] : state.lanes) {
    for (const auto& [entry, open] : lane.open_spans) {
      if (KindField::Of(open.head) != RecordKind::kStep || open.end != 0 || open.start > now)
        continue;
      const std::int64_t open_ns = ring_->ToNanos(now - open.start);
      if (open_ns <= limit_ns) continue;
      hangs.emplace(number, open.start);
      if (known_hangs_.contains({number, open.start})) continue;
      causes.push_back(
          {.kind = "hung-step",
           .reason = StepName(open.name.text(), static_cast<std::int64_t>(open.step_number)) +
                     " had been open for " + Millis(open_ns),
           .began_ns = now_ns - open_ns,
           .is_hang = true});
    }
  }
  known_hangs_ = std::move(hangs);
}

void Detector::LookAtSpans(std::vector<Cause>& causes) {
  for (Ring::SpanWatch& watch : ring_->watches()) {
    const Word ticks = watch.ticks.exchange(0);
    if (ticks == 0) continue;
    const Word start = watch.start;
    const Word ago = std::max(base::ReadTicks(ring_->tick_source()), start) - start;
    causes.push_back({.kind = "slow-span",
                      .reason = "span '" + watch.name + "' took " + Millis(ring_->ToNanos(ticks)) +
                                ", over the limit of " + Millis(watch.limit_ns),
                      .began_ns = base::MonotonicNanos() - ring_->ToNanos(ago)});
  }
}

}  // namespace stepscope::internal::profiler
