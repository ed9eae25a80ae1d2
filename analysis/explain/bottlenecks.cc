#include <algorithm>

#include "analysis/explain/findings.h"
#include "analysis/figures.h"
#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

constexpr std::string_view kInputAdvice =
    "Load in more threads or processes, prefetch further ahead, or cache or simplify the "
    "preprocessing.";

// The share of the time from which a wait is worth a finding.
constexpr double kNotable = 0.2;

std::string_view Subject(const Explanation& explanation) {
  return explanation.source == StepSource::kNone ? "the whole trace" : "a typical step";
}

// A loader that runs dry every few steps leaves the typical step alone.
void FindInputStalls(SeriesStudy& study, Explanation& explanation) {
  const std::size_t steps = study.summary().steps.size();
  if (study.slow().size() < std::max<std::size_t>(steps / 8, 2)) return;
  std::vector<Window> slow_steps;
  for (const SeriesStudy::Slow& slow : study.slow()) {
    for (const PeerStep& share : study.job().PeersOf(slow.step)) {
      if (share.peer == study.subject()) slow_steps.push_back(study.job().WindowOf(share));
    }
  }
  const TimeUse use = study.TimeUseOf(study.subject(), slow_steps);
  const double slow_share = Fraction(slow_steps.size(), steps);
  const double share =
      Fraction(slow_share * static_cast<double>(use.parts.input_wait_ns),
               (slow_share * static_cast<double>(use.duration_ns)) +
                   ((1 - slow_share) * static_cast<double>(study.summary().typical_ns)));
  if (share < kNotable) return;
  AddFinding(study, "input_bound",
             fmt::format("Input-bound: {} of {} steps wait about {} each for input, in {}; that is "
                         "{} of the job's time. {}",
                         slow_steps.size(), steps, base::Time(use.parts.input_wait_ns),
                         use.input.name, Percent(share, 1), kInputAdvice),
             explanation);
}

bool FindInputWait(SeriesStudy& study, Explanation& explanation) {
  const TimeUse& inside = study.in_step();
  const TimeUse& between = study.between_steps();
  const std::int64_t wait_ns = inside.parts.input_wait_ns + between.parts.input_wait_ns;
  const std::int64_t whole_ns = inside.duration_ns + between.duration_ns;
  if (Fraction(wait_ns, whole_ns) < kNotable) return false;
  const bool mostly_between = between.parts.input_wait_ns > inside.parts.input_wait_ns;
  AddFinding(study, "input_bound",
             fmt::format("Input-bound: {} waits {} for input{}, {} of its time, in {}. {}",
                         Subject(explanation), base::Time(wait_ns),
                         mostly_between ? " before it begins" : "", Percent(wait_ns, whole_ns),
                         (mostly_between ? between : inside).input.name, kInputAdvice),
             explanation);
  return true;
}

void FindIdleDevice(SeriesStudy& study, Explanation& explanation) {
  constexpr double kNotablyIdle = 0.3;
  constexpr double kManyKernels = 20;
  constexpr std::int64_t kShortKernelNanos = 30'000;  // a few launches' worth
  const TimeUse& use = study.in_step();
  const TimeUse& between = study.between_steps();
  const std::int64_t whole_ns = use.duration_ns + between.duration_ns;
  const std::int64_t idle_ns = whole_ns - use.device_busy_ns - between.device_busy_ns;
  if (!study.WorkerOf(study.subject()).has_device || Fraction(idle_ns, whole_ns) < kNotablyIdle)
    return;
  const std::int64_t input_ns = use.parts.input_wait_ns + between.parts.input_wait_ns;
  const std::int64_t host_ns = use.parts.host_compute_ns + between.parts.host_compute_ns;
  AddFinding(
      study, "device_idle",
      fmt::format(
          "The device is idle for {} of {} ({}), while the host computes for {}{}. Give it "
          "larger batches, or move host work and synchronisation out of the step.",
          base::Time(idle_ns), Subject(explanation), Percent(idle_ns, whole_ns),
          base::Time(host_ns),
          input_ns > idle_ns / 20 ? " and waits " + base::Time(input_ns) + " for input" : ""),
      explanation);

  // What a framework spends around each launch is some ten times the call itself.
  constexpr double kMostHostNanosEach = 100e3;
  if (use.kernels < kManyKernels || use.median_kernel_ns > kShortKernelNanos ||
      input_ns > idle_ns / 2 || Fraction(idle_ns - input_ns, use.kernels) > kMostHostNanosEach)
    return;
  AddFinding(
      study, "launch_bound",
      fmt::format("Launch-bound: {} runs {:.0f} kernels, half of them in under "
                  "{}, and the device idles {} for each; the launch calls alone take {}. "
                  "Fuse small ops, replay the step as a CUDA graph, or use larger batches.",
                  Subject(explanation), use.kernels, base::Time(use.median_kernel_ns),
                  base::Time(Fraction(idle_ns - input_ns, use.kernels)), base::Time(use.launch_ns)),
      explanation);
}

void FindExposedCommunication(SeriesStudy& study, Explanation& explanation) {
  constexpr double kNotablyExposed = 0.3;
  const TimeUse& use = study.in_step();
  const std::int64_t exposed_ns = use.parts.exposed_communication_ns;
  if (Fraction(exposed_ns, use.duration_ns) < kNotablyExposed) return;
  AddFinding(study, "exposed_communication",
             fmt::format("Communication takes {} of {} ({}) while nothing is computed, "
                         "most of all in {}. Overlap that with compute, send less, or look for a "
                         "rank that comes late.",
                         base::Time(exposed_ns), Subject(explanation),
                         Percent(exposed_ns, use.duration_ns), use.communication.name),
             explanation);
}

// It is no news that a model of matrix products spends much of its time in them.
void FindDominantOp(SeriesStudy& study, Explanation& explanation) {
  constexpr double kDominant = 0.7;
  const TimeUse& use = study.in_step();
  const double share = Fraction(use.op.ns, std::max(use.duration_ns, use.all_ops_ns));
  if (use.op_names < 2 || share < kDominant) return;
  AddFinding(
      study, kDominantOpFinding,
      fmt::format("One op dominates: {} takes {} of {} ({}). Tune or replace it "
                  "before any other: check its shapes, types and layout.",
                  use.op.name, base::Time(use.op.ns), Subject(explanation), Percent(share, 1)),
      explanation);
}

}  // namespace

void FindBottlenecks(SeriesStudy& study, Explanation& explanation) {
  const bool input_bound = FindInputWait(study, explanation);
  if (!input_bound) FindInputStalls(study, explanation);
  FindIdleDevice(study, explanation);
  FindExposedCommunication(study, explanation);
  if (!input_bound && study.always_late().empty()) FindDominantOp(study, explanation);
}

}  // namespace stepscope::internal::analysis
