#include "profiler/sources/step_usage.h"

#include <sys/resource.h>

#include <atomic>

#include "base/clock.h"
#include "base/forks.h"
#include "profiler/sources/switch_source.h"
#include "profiler/write/step_observer.h"
#include "trace/conventions.h"

namespace stepscope::internal::profiler {
namespace {

constinit std::atomic<int> usage_users{0};

[[maybe_unused]] const bool kUsageHandlesForks = base::HandleForks(
    base::ForkParticipant::kStepUsageSource, {.in_child = [] { usage_users = 0; }});

// The calling thread's totals so far, or nothing if nobody wants them.
StepUsage ReadStepUsage() noexcept {
  rusage usage{};
  if (usage_users.load(std::memory_order_relaxed) == 0 || getrusage(RUSAGE_THREAD, &usage) != 0)
    return {};
  // `usage` has CPU times too, but they may be a scheduler's tick behind.
  return {.measured = true,
          .cpu_ns = base::ThreadCpuNanos(),
          .process_cpu_ns = base::ProcessCpuNanos(),
          .voluntary_switches = usage.ru_nvcsw,
          .involuntary_switches = usage.ru_nivcsw,
          .minor_faults = usage.ru_minflt,
          .major_faults = usage.ru_majflt};
}

void AddUsageSince(SpanHandle span, const StepUsage& then) noexcept {
  const StepUsage now = ReadStepUsage();
  if (!now.measured) return;
  AddArg(span, trace::kCpuTimeKey, now.cpu_ns - then.cpu_ns);
  AddArg(span, trace::kProcessCpuTimeKey, now.process_cpu_ns - then.process_cpu_ns);
  AddArg(span, trace::kVoluntarySwitchesKey, now.voluntary_switches - then.voluntary_switches);
  AddArg(span, trace::kInvoluntarySwitchesKey,
         now.involuntary_switches - then.involuntary_switches);
  AddArg(span, trace::kMinorFaultsKey, now.minor_faults - then.minor_faults);
  AddArg(span, trace::kMajorFaultsKey, now.major_faults - then.major_faults);
}

constexpr StepObserver kUsageObserver = {.begin = ReadStepUsage, .end = AddUsageSince};

}  // namespace

std::unique_ptr<Source> MakeStepUsageSource() {
  step_observer = &kUsageObserver;
  return std::make_unique<SwitchSource>(SourceId::kStepUsage, usage_users);
}

}  // namespace stepscope::internal::profiler
