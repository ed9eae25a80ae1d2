// What a Step does besides being a span, whether or not anything is recording.
#include <exception>

#include "base/clock.h"
#include "base/forks.h"
#include "base/text.h"
#include "monitoring/metric.h"
#include "profiler/write/current_writer.h"
#include "profiler/write/step_feed.h"
#include "profiler/write/step_observer.h"
#include "stepscope/span.h"

namespace stepscope {
namespace internal::profiler {
namespace {

// From 10 microseconds to 700 seconds, six to a decade, in numbers that print shortly.
Buckets StepBuckets() {
  std::vector<double> limits;
  for (std::int64_t micros = 1; micros <= 10'000'000; micros *= 10) {
    for (const int factor : {10, 15, 20, 30, 50, 70}) {
      limits.push_back(static_cast<double>(micros * factor) / 1e6);
    }
  }
  return Buckets(std::move(limits));
}

class StepSampler : public Sampler {
 public:
  StepSampler()
      : Sampler("/stepscope/step/duration_seconds", "How long steps took.", StepBuckets(), {"name"},
                {.max_series = 100}) {}

  [[nodiscard]] const monitoring::Series& SeriesOf(std::string_view name) const {
    return metric().Find({&name, 1});
  }
};

struct StepMetrics {
  StepSampler durations;
  CallbackGauge open{"/stepscope/step/open", "Steps that have begun and not ended.",
                     [] { return static_cast<double>(OpenSteps()); }};
};

const StepMetrics& TheStepMetrics() {
  static const auto* const never_destroyed = new StepMetrics;
  return *never_destroyed;
}

// So that they are exported before the first step.
[[maybe_unused]] const StepMetrics& registered_at_load = TheStepMetrics();

}  // namespace

const Sampler& StepDurations() { return TheStepMetrics().durations; }

StepTimer StartStepTimer(std::string_view name, std::int64_t number) noexcept {
  constexpr std::size_t kMostNameBytes = 256;
  StepTimer timer;
  try {
    timer.series = &TheStepMetrics().durations.SeriesOf(base::CutUtf8(name, kMostNameBytes));
  } catch (const std::exception&) {
    return {};  // there is no memory for a new name
  }
  timer.open_steps = OpenStepsOfThisThread();
  if (timer.open_steps != nullptr) ++*timer.open_steps;
  timer.number = number;
  timer.forks = base::ForkCount();
  if (const StepObserver* const observer = step_observer.load(std::memory_order_acquire))
    timer.usage = observer->begin();
  timer.start_ns = base::MonotonicNanos();
  return timer;
}

void AddStepUsage(SpanHandle span, const StepTimer& timer) noexcept {
  // Another thread's totals, or a forked child's, are nothing to subtract from.
  if (timer.forks != base::ForkCount() || timer.open_steps != OpenStepsOfThisThread()) return;
  step_observer.load()->end(span, timer.usage);
}

void StopStepTimer(const StepTimer& timer) noexcept {
  StopStepTimerAt(timer, base::MonotonicNanos());
}

void StopStepTimerAt(const StepTimer& timer, std::int64_t end_ns) noexcept {
  if (timer.forks != base::ForkCount()) return;  // The step is the parent's.
  const std::int64_t duration_ns = end_ns - timer.start_ns;
  static_cast<const SamplerCell*>(timer.series->cell)->Add(static_cast<double>(duration_ns) / 1e9);
  FeedStep({.name = timer.series->labels.data(),
            .number = timer.number,
            .end_ns = end_ns,
            .duration_ns = duration_ns});
  if (timer.open_steps != nullptr) --*timer.open_steps;
}

}  // namespace internal::profiler

bool InStep() noexcept {
  const std::atomic<int>* const open_steps = internal::profiler::OpenStepsOfThisThread();
  return open_steps != nullptr && open_steps->load(std::memory_order_relaxed) > 0;
}

}  // namespace stepscope
