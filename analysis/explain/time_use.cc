#include "analysis/explain/time_use.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "analysis/figures.h"
#include "analysis/steps/statistics.h"
#include "trace/busy_time.h"
#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

// These are in order of precedence. Idle time is what they leave.
constexpr std::array kBusyParts = {&Breakdown::device_compute_ns,
                                   &Breakdown::exposed_communication_ns, &Breakdown::copies_ns,
                                   &Breakdown::input_wait_ns, &Breakdown::host_compute_ns};

// A span that loads input on another thread is a producer, which the step need not be waiting for.
// A graph's input op holds the step up on any thread.
bool IsInputWait(const Piece& piece) {
  return piece.activity == importers::Activity::kInputOp ||
         (piece.activity == importers::Activity::kInput && piece.side == Side::kOwnThread);
}

// The intervals of one window during which each kind of activity was going on.
struct Timelines {
  trace::BusyTime kernels;
  trace::BusyTime copies;
  trace::BusyTime device;
  trace::BusyTime communication;
  trace::BusyTime input;
  trace::BusyTime own_spans;
  trace::BusyTime own_waits;
  trace::BusyTime other_threads;
  trace::BusyTime host_leaves;  // a span with others inside it may only be waiting for them

  void Add(const Piece& piece) {
    const auto add_to = [&](trace::BusyTime& time) { time.Add(piece.start_ns, piece.end_ns); };
    if (piece.side == Side::kDevice) add_to(device);
    if (piece.side == Side::kOwnThread) add_to(own_spans);
    if (piece.activity == importers::Activity::kCommunication) return add_to(communication);
    if (piece.side == Side::kDevice)
      return add_to(piece.span->role == Trace::Role::kCopy ? copies : kernels);
    if (IsInputWait(piece)) return add_to(input);
    if (piece.activity == importers::Activity::kWait) {
      if (piece.side == Side::kOwnThread) add_to(own_waits);
      return;
    }
    if (piece.side == Side::kOtherThread) add_to(other_threads);
    if (piece.leaf) add_to(host_leaves);
  }

  // Adds the window's breakdown to `sums`. The timelines are united in order of precedence, and
  // each part is the time that its timeline adds to the union.
  void AddParts(Breakdown& sums, bool has_device) && {
    trace::BusyTime& compute = has_device ? kernels : host_leaves;
    const std::int64_t exposed_ns =
        trace::BusyTime(compute).Add(communication).TotalNanos() - compute.TotalNanos();
    const std::int64_t kernel_ns = kernels.TotalNanos();
    trace::BusyTime all = std::move(kernels);
    all.Add(communication);
    const auto added_by = [&](const trace::BusyTime& more) {
      const std::int64_t before_ns = all.TotalNanos();
      return all.Add(more).TotalNanos() - before_ns;
    };
    const std::int64_t copy_ns = added_by(copies);
    const std::int64_t input_ns = added_by(input);
    // The step's own wait is idle time only while no other thread works.
    all.Add(other_threads);
    const std::int64_t waiting_ns = added_by(own_waits);
    const std::int64_t busy_ns = all.Add(own_spans).TotalNanos() - waiting_ns;

    trace::AddSaturating(sums.device_compute_ns, kernel_ns);
    trace::AddSaturating(sums.exposed_communication_ns, exposed_ns);
    trace::AddSaturating(sums.overlapped_communication_ns, communication.TotalNanos() - exposed_ns);
    trace::AddSaturating(sums.copies_ns, copy_ns);
    trace::AddSaturating(sums.input_wait_ns, input_ns);
    trace::AddSaturating(sums.host_compute_ns,
                         busy_ns - kernel_ns - exposed_ns - copy_ns - input_ns);
  }
};

using Totals = std::map<StringId, std::int64_t>;

}  // namespace

TimeUse MeasureTimeUse(ContentsReader& reader, const WorkerSteps& owner,
                       std::span<const Window> windows, bool has_device) {
  TimeUse use;
  if (windows.empty()) return use;
  Totals inputs;
  Totals communication;
  Totals ops;
  std::vector<std::int64_t> kernels_ns;
  for (const Window& window : windows) {
    Timelines timelines;
    const std::vector<Piece>& pieces = reader.Read(owner, window).pieces;
    for (const Piece& piece : pieces) {
      timelines.Add(piece);
      if (piece.span->role == Trace::Role::kKernel) kernels_ns.push_back(piece.span->duration_ns);
      if (IsInputWait(piece)) {
        trace::AddSaturating(inputs[piece.name], piece.duration_ns());
      } else if (piece.activity == importers::Activity::kCommunication) {
        trace::AddSaturating(communication[piece.name], piece.duration_ns());
      } else if (piece.activity == importers::Activity::kLaunch) {
        trace::AddSaturating(use.launch_ns, piece.self_ns);
      } else if (piece.activity == importers::Activity::kWork &&
                 has_device == (piece.side == Side::kDevice) &&
                 reader.activities().IsOp(*piece.span)) {
        trace::AddSaturating(ops[piece.name], piece.self_ns);
        trace::AddSaturating(use.all_ops_ns, piece.self_ns);
      }
    }
    trace::AddSaturating(use.duration_ns, window.duration_ns());
    trace::AddSaturating(use.device_busy_ns, timelines.device.TotalNanos());
    std::move(timelines).AddParts(use.parts, has_device);
  }

  const std::int64_t count = std::ssize(windows);
  const auto largest = [&](const Totals& totals) -> TimeUse::Named {
    const auto found = std::ranges::max_element(totals, {}, &Totals::value_type::second);
    if (found == totals.end()) return {};
    return {.name = std::string(reader.names()[found->first]), .ns = found->second / count};
  };
  use.input = largest(inputs);
  use.communication = largest(communication);
  use.op = largest(ops);
  use.op_names = ops.size();
  use.kernels = Fraction(kernels_ns.size(), count);
  use.median_kernel_ns = Median(std::move(kernels_ns));
  for (std::int64_t* sum : {&use.duration_ns, &use.device_busy_ns, &use.launch_ns, &use.all_ops_ns,
                            &use.parts.overlapped_communication_ns})
    *sum /= count;
  for (const auto part : kBusyParts) use.parts.*part /= count;
  use.parts = ScaledTo(use, use.duration_ns);
  return use;
}

Breakdown ScaledTo(const TimeUse& use, std::int64_t duration_ns) {
  const auto scaled = [&](std::int64_t ns) {
    return static_cast<std::int64_t>(static_cast<double>(ns) *
                                     Fraction(duration_ns, use.duration_ns));
  };
  Breakdown parts{.idle_ns = duration_ns,
                  .overlapped_communication_ns = scaled(use.parts.overlapped_communication_ns)};
  for (const auto part : kBusyParts) {
    parts.*part = std::min(scaled(use.parts.*part), parts.idle_ns);
    parts.idle_ns -= parts.*part;
  }
  return parts;
}

}  // namespace stepscope::internal::analysis
