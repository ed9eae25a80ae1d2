#include "profiler/sources/step_usage.h"

#include <sys/resource.h>

#include <atomic>

#include "base/clock.h"
#include "base/forks.h"
#include "profiler/write/current_writer.h"
#include "trace/conventions.h"

namespace stepscope::internal::profiler {
namespace {

constinit std::atomic<unsigned> readers{0};

}  // namespace

void WantStepUsage(UsageReader reader, bool wanted) noexcept {
  if (wanted) {
    readers |= static_cast<unsigned>(reader);
  } else {
    readers &= ~static_cast<unsigned>(reader);
  }
}

StepUsage ReadStepUsage() noexcept {
  rusage usage{};
  if (readers.load(std::memory_order_relaxed) == 0 || getrusage(RUSAGE_THREAD, &usage) != 0)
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

void AddStepUsage(SpanHandle span, const StepTimer& timer) noexcept {
  // Another thread's totals, or a forked child's, are nothing to subtract from.
  if (timer.forks != base::ForkCount() || timer.open_steps != OpenStepsOfThisThread()) return;
  const StepUsage now = ReadStepUsage();
  if (!now.measured) return;
  const StepUsage& then = timer.usage;
  AddArg(span, trace::kCpuTimeKey, now.cpu_ns - then.cpu_ns);
  AddArg(span, trace::kProcessCpuTimeKey, now.process_cpu_ns - then.process_cpu_ns);
  AddArg(span, trace::kVoluntarySwitchesKey, now.voluntary_switches - then.voluntary_switches);
  AddArg(span, trace::kInvoluntarySwitchesKey,
         now.involuntary_switches - then.involuntary_switches);
  AddArg(span, trace::kMinorFaultsKey, now.minor_faults - then.minor_faults);
  AddArg(span, trace::kMajorFaultsKey, now.major_faults - then.major_faults);
}

}  // namespace stepscope::internal::profiler
