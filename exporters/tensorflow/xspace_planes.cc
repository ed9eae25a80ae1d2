#include "exporters/tensorflow/xspace_planes.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "trace/conventions.h"
#include "trace/parts.h"

namespace stepscope::internal::exporters {
namespace {

Origin OriginOf(const Trace& trace, const Trace::Process& process) {
  const bool goes_by_origin = !process.rank && process.origin != 0;
  return {.host = HostAsFileName(goes_by_origin ? trace.strings[process.origin]
                                                : trace::HostOf(trace, process)),
          .rank = process.rank,
          .has_process = std::vector<bool>(trace.processes.size())};
}

// Viewers keep 32 bits of an id, and XProf has a range of those to itself.
bool IsXProfsOwnLine(const Trace& trace, const Timeline::Line& line) {
  constexpr std::uint32_t kFirstId = 0xDEADBEEF;
  constexpr std::uint32_t kIds = 512;
  return line.row != nullptr && line.row->overlap == 0 &&
         static_cast<std::uint32_t>(trace.tracks[line.row->track].tid) - kFirstId < kIds;
}

// XProf derives its own lines from a GPU's streams, and would count ours as work.
bool GoesAside(const Trace& trace, const Timeline::Line& line) {
  return line.row != nullptr && trace.tracks[line.row->track].derived &&
         trace.processes[line.process].device != Trace::Device::kTpu;
}

bool IsEmpty(const Trace& trace, const Timeline::Line& line) {
  return line.row != nullptr && line.members.empty() &&
         trace.tracks[line.row->track].spans.empty() &&
         trace.tracks[line.row->track].instants.empty();
}

}  // namespace

std::string HostAsFileName(std::string_view host) {
  constexpr std::size_t kMostBytes = 200;
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
  std::string name(host.empty() ? "localhost" : host.substr(0, kMostBytes));
  std::ranges::replace_if(
      name, [&](char c) { return kAllowed.find(c) == std::string_view::npos; }, '_');
  return name.starts_with('.') ? "host" + name : name;
}

bool WasGroupedByXProf(const Trace& trace) {
  return std::ranges::any_of(trace.tracks, [&](const Trace::Track& track) {
    return track.derived && !track.spans.empty() && track.spans[0].role == Trace::Role::kStep &&
           trace.FindArg(track.spans[0].args, kGroupKey);
  });
}

Origin WholeTrace(const Trace& trace) {
  const std::vector<Origin> origins = OriginsOf(trace);
  Origin whole = origins.size() == 1 ? origins[0] : OriginOf(trace, {});
  whole.has_process.assign(trace.processes.size(), true);
  return whole;
}

std::vector<Origin> OriginsOf(const Trace& trace) {
  if (trace.processes.empty()) return {OriginOf(trace, {})};
  std::vector<Origin> origins;
  std::map<decltype(trace::RankGroupOf({})), std::size_t> by_group;
  for (std::size_t i = 0; i < trace.processes.size(); ++i) {
    const auto [found, added] =
        by_group.try_emplace(trace::RankGroupOf(trace.processes[i]), origins.size());
    if (added) origins.push_back(OriginOf(trace, trace.processes[i]));
    origins[found->second].has_process[i] = true;
  }
  std::set<std::string> hosts;
  for (Origin& origin : origins) {
    origin.first = hosts.empty();
    if (origin.rank && origins.size() > 1) origin.host += "_rank" + std::to_string(*origin.rank);
    while (!hosts.insert(origin.host).second) origin.host += "_" + std::to_string(hosts.size());
  }
  return origins;
}

std::vector<XSpacePlane> ArrangePlanes(const Trace& trace, const Timeline& timeline,
                                       const Origin& origin) {
  std::vector<XSpacePlane> planes = {{.name = std::string(trace::kHostPlane)}};
  std::map<std::pair<std::uint32_t, bool>, std::size_t> by_process;
  std::set<std::uint32_t> device_ids;
  std::set<std::uint32_t> host_processes;
  std::uint32_t custom_planes = 0;
  const bool grouped = WasGroupedByXProf(trace);
  const auto stays_xprofs = [&](const Timeline::Line& line) {
    return grouped && IsXProfsOwnLine(trace, line);
  };
  const auto plane_for = [&](const Timeline::Line& line) -> XSpacePlane& {
    const Trace::Process& process = trace.processes[line.process];
    const bool aside = GoesAside(trace, line) && !stays_xprofs(line);
    if (!aside && process.device == Trace::Device::kHost) {
      if (host_processes.empty()) planes[0].process = &process;
      host_processes.insert(line.process);
      return planes[0];
    }
    const auto [found, added] = by_process.try_emplace({line.process, aside}, planes.size());
    if (added && aside) {
      planes.push_back({.id = custom_planes++,
                        .name = std::string(trace::kDerivedPlanePrefix) + trace.NameOf(process),
                        .process = &process,
                        .is_derived = true});
    } else if (added) {
      const std::uint32_t id = device_ids.contains(process.device_number) ? *device_ids.rbegin() + 1
                                                                          : process.device_number;
      device_ids.insert(id);
      const std::string kind = process.device == Trace::Device::kGpu ? "GPU" : "TPU";
      planes.push_back(
          {.id = id, .name = "/device:" + kind + ":" + std::to_string(id), .process = &process});
    }
    return planes[found->second];
  };

  for (const Timeline::Line& line : timeline.lines()) {
    if (!origin.has_process[line.process] || IsEmpty(trace, line)) continue;
    const std::int64_t id = stays_xprofs(line) ? trace.tracks[line.row->track].tid : line.id;
    plane_for(line).lines.push_back({.events = &line, .id = id, .name = line.name});
  }
  planes[0].is_shared = host_processes.size() > 1;
  if (planes[0].is_shared) {
    for (XSpacePlane::Line& line : planes[0].lines) {
      if (line.events->kind == Timeline::Line::Kind::kCounters) continue;
      line.name = trace.NameOf(trace.processes[line.events->process]) + ": " + line.name;
    }
  }
  return planes;
}

}  // namespace stepscope::internal::exporters
