#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>

#include "importers/recognize/args.h"
#include "importers/recognize/recognize.h"
#include "trace/parts.h"

namespace stepscope::internal::importers {
namespace {

constexpr std::string_view kCorrelationKey = "correlation_id";

// XProf lists only kernels that have this, so one of which Kineto says nothing gets zeros.
std::string KernelDetails(const Trace& trace, const Trace::Span& kernel) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kFields = {
      {{"regs", "registers per thread"},
       {"static_shared", "shared memory"},
       {"grid", "grid"},
       {"block", "block"},
       {"occ_pct", "est. achieved occupancy %"}}};
  std::string details;
  for (const auto& [field, key] : kFields) {
    const std::optional<Trace::Value> value = trace.FindArg(kernel.args, key);
    if (!value) continue;
    std::string text = trace.ToString(*value);
    std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == ' '; });
    details.append(details.empty() ? "" : " ").append(field).append(":").append(text);
  }
  return details.empty() ? "regs:0" : details;
}

void AddXProfArgs(Trace& trace, Trace::Span& span, bool on_gpu) {
  if (const auto id = IntegerArg(trace, span.args, "correlation"))
    SetArg(trace, span, kCorrelationKey, *id);
  const bool is_kernel = span.role == Trace::Role::kKernel || span.role == Trace::Role::kCollective;
  if (on_gpu && is_kernel && !trace.FindArg(span.args, "kernel_details")) {
    SetArg(trace, span, "kernel_details",
           Trace::Text{trace.strings.Intern(KernelDetails(trace, span))});
  }
}

// Calls visit(key, where) for each span that has a correlation id, on hosts or on devices.
template <typename Visit>
void ForEachCorrelated(const Trace& trace, bool on_device, const Visit& visit) {
  for (std::uint32_t index = 0; index < trace.tracks.size(); ++index) {
    const Trace::Track& track = trace.tracks[index];
    const Trace::Process& process = trace.processes[track.process];
    if (track.derived || (process.device != Trace::Device::kHost) != on_device) continue;
    for (const Trace::Span& span : track.spans) {
      if (const auto id = IntegerArg(trace, span.args, kCorrelationKey)) {
        visit(std::pair(trace::GroupOf(process), *id),
              Trace::Flow::End{.track = index, .time_ns = span.start_ns});
      }
    }
  }
}

}  // namespace

void RecognizeLaunches(Trace& trace) {
  const auto on_device = [&](std::uint32_t track) {
    return trace.processes[trace.tracks[track].process].device != Trace::Device::kHost;
  };
  if (std::ranges::all_of(trace.processes, [](const auto& process) {
        return process.device == Trace::Device::kHost;
      }))
    return;
  for (Trace::Track& track : trace.tracks) {
    if (track.derived) continue;
    for (Trace::Span& span : track.spans)
      AddXProfArgs(trace, span, trace.processes[track.process].device == Trace::Device::kGpu);
  }

  if (std::ranges::any_of(trace.flows,
                          [&](const Trace::Flow& flow) { return on_device(flow.to.track); }))
    return;
  std::map<std::pair<decltype(trace::GroupOf({})), std::int64_t>, Trace::Flow::End> launches;
  ForEachCorrelated(trace, false, [&](const auto& key, Trace::Flow::End call) {
    launches.try_emplace(key, call);
  });
  const StringId name = trace.strings.Intern("launch");
  ForEachCorrelated(trace, true, [&](const auto& key, Trace::Flow::End work) {
    if (const auto call = launches.find(key); call != launches.end())
      trace.flows.push_back({.name = name, .from = call->second, .to = work});
  });
}

}  // namespace stepscope::internal::importers
