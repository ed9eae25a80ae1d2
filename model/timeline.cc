// The runs of a profile as a Trace: a process for each device, with its ops and its memory.
#include <utility>

#include "base/invalid_argument.h"
#include "model/views.h"
#include "trace/nesting.h"

namespace stepscope::internal::model {
namespace {

// Later times, some 146 years on, could not be added up as nanoseconds.
constexpr std::int64_t kLatestMicros = kLargestFigure / 2000;

std::int64_t Nanos(std::int64_t micros) { return std::min(micros, kLatestMicros) * 1000; }

// Times are Unix nanoseconds until the trace's start is known.
struct DeviceEvents {
  std::vector<Trace::Span> spans;
  std::map<std::int64_t, double> changes;
  std::map<std::int64_t, std::int64_t> in_use;
};

class TimelineMaker {
 public:
  explicit TimelineMaker(const Profile& profile) : profile_(&profile) {}

  void AddRuns(const ProfileNode& node, std::int64_t number, const NodeStep& step) {
    if (step.executions.empty()) return;
    const auto key = [&](std::string_view name) { return trace_.strings.Intern(name); };
    const Trace::ArgRange args =
        trace_.AddArgs({{key("op"), Trace::Text{key(profile_->strings[node.op])}},
                        {key("step"), number},
                        {key("flops"), node.flops},
                        {key("bytes"), node.bytes}});
    for (const NodeStep::Execution& run : step.executions) {
      EventsOf(run.device, run.start)
          .spans.push_back(
              {.start_ns = Nanos(run.start),
               .duration_ns = Nanos(run.micros),
               .name = key(node.name),
               .args = args,
               .role = run.on_accelerator ? Trace::Role::kKernel : Trace::Role::kPlain});
    }
  }

  void AddMemory(const ProfileNode& node, const NodeStep& step) {
    for (const NodeStep::Allocation& change : step.allocations) {
      if (change.time == 0) continue;
      EventsOf(node.device, change.time).changes[Nanos(change.time)] +=
          static_cast<double>(change.bytes);
    }
    for (const NodeStep::Memory& memory : step.memory) {
      if (memory.allocator_in_use == 0 || memory.time == 0) continue;
      std::int64_t& bytes = EventsOf(node.device, memory.time).in_use[Nanos(memory.time)];
      bytes = std::max(bytes, memory.allocator_in_use);
    }
  }

  Trace Finish() {
    trace_.start_unix_ns = devices_.empty() ? 0 : Nanos(first_micros_);
    trace_.notes = RunWarnings(*profile_);
    for (auto& [name, events] : devices_) {
      const auto process = static_cast<std::uint32_t>(trace_.processes.size());
      trace_.processes.push_back({.pid = process + 1, .name = trace_.strings.Intern(name)});
      if (SumsStreams(name)) {
        trace_.processes.back().device = Trace::Device::kGpu;
        trace_.processes.back().device_number = gpus_++;
      }
      AddTracks(process, events.spans);
      AddCounters(process, events);
    }
    if (trace_.counters.empty())
      trace_.notes.emplace_back("the runs hold no allocations, so there are no memory counters");
    trace_.Sort();
    return std::move(trace_);
  }

 private:
  DeviceEvents& EventsOf(StringId device, std::int64_t micros) {
    first_micros_ = std::min(first_micros_, micros);
    return devices_[profile_->strings[device]];
  }

  std::int64_t SinceStart(std::int64_t unix_ns, std::int64_t duration_ns = 0) {
    const std::int64_t time_ns = unix_ns - trace_.start_unix_ns;
    trace_.duration_ns = std::max(trace_.duration_ns, time_ns + duration_ns);
    return time_ns;
  }

  // A profile does not say which thread ran an op, so those that overlap get rows of their own.
  void AddTracks(std::uint32_t process, std::vector<Trace::Span>& spans) {
    std::ranges::stable_sort(spans, {}, &Trace::Span::start_ns);
    const std::size_t first = trace_.tracks.size();
    trace::RowPacker packer;
    for (Trace::Span& span : spans) {
      span.start_ns = SinceStart(span.start_ns, span.duration_ns);
      const std::uint32_t row = packer.Place(span.start_ns, span.end_ns());
      if (first + row == trace_.tracks.size()) {
        Trace::Track& track = trace_.tracks.emplace_back();
        track.process = process;
        track.tid = std::ssize(trace_.tracks);
        track.name = trace_.strings.Intern(fmt::format("ops {}", row + 1));
      }
      trace_.tracks[first + row].spans.push_back(span);
    }
  }

  void AddCounters(std::uint32_t process, const DeviceEvents& events) {
    const auto add = [&](std::string_view name, std::vector<Trace::Counter::Sample> samples) {
      if (samples.empty()) return;
      trace_.counters.push_back(
          {.process = process, .name = trace_.strings.Intern(name), .samples = std::move(samples)});
    };
    std::vector<Trace::Counter::Sample> held;
    held.reserve(events.changes.size());
    double bytes = 0;
    for (const auto& [time, change] : events.changes)
      held.push_back({.time_ns = SinceStart(time), .value = bytes += change});
    add("bytes held by traced ops", std::move(held));
    std::vector<Trace::Counter::Sample> in_use;
    in_use.reserve(events.in_use.size());
    for (const auto& [time, value] : events.in_use)
      in_use.push_back({.time_ns = SinceStart(time), .value = value});
    add("allocator bytes in use", std::move(in_use));
  }

  const Profile* profile_;
  Trace trace_;
  std::map<std::string_view, DeviceEvents> devices_;
  std::int64_t first_micros_ = kLargestFigure;
  std::uint32_t gpus_ = 0;
};

}  // namespace

Trace MakeTimeline(const Profile& profile, const ModelOptions& options) {
  const OptionPatterns patterns(options);
  CheckStep(profile, options.step);
  if (profile.steps.empty())
    throw Error(ErrorCode::kFailedPrecondition, "a timeline needs a RunMetadata");
  const std::vector<bool> accounted = AccountedNodes(profile, patterns.account);
  TimelineMaker maker(profile);
  for (std::size_t i = 0; i < profile.nodes.size(); ++i) {
    const ProfileNode& node = profile.nodes[i];
    const bool is_shown = accounted[i] && patterns.Shows(node.name);
    for (const auto& [number, step] : node.steps) {
      if (options.step >= 0 && number != options.step) continue;
      if (is_shown) maker.AddRuns(node, number, step);
      maker.AddMemory(node, step);
    }
  }
  return maker.Finish();
}

}  // namespace stepscope::internal::model
