#include "trace/completion.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "trace/nesting.h"

namespace stepscope::internal::trace {

void AnchorLooseFlows(Trace& trace) {
  const std::vector<BoundFlow> bound = BindFlows(trace);
  std::set<std::pair<std::uint32_t, std::int64_t>> anchored;
  const auto anchor = [&](const FlowBinding& binding, Trace::Flow::End at, StringId name) {
    if (binding.kind != FlowBinding::Kind::kNone) return;
    if (!anchored.emplace(at.track, at.time_ns).second) return;
    trace.tracks[at.track].instants.push_back({.time_ns = at.time_ns, .name = name, .args = {}});
  };
  for (std::size_t i = 0; i < bound.size(); ++i) {
    const Trace::Flow& flow = trace.flows[i];
    anchor(bound[i].from, flow.from, flow.name);
    anchor(bound[i].to, flow.to, flow.name);
  }
  if (!anchored.empty()) trace.Sort();
}

void FillInBytesInUse(Trace& trace) {
  struct Seen {
    std::unordered_set<std::uint64_t> live;
    std::uint64_t bytes = 0;
  };
  std::unordered_map<StringId, Seen> by_allocator;
  for (Trace::Allocation& event : trace.allocations) {
    if (event.bytes_in_use >= 0) continue;
    Seen& seen = by_allocator[event.allocator];
    const auto bytes = static_cast<std::uint64_t>(event.bytes);
    if (!event.freed) {
      seen.live.insert(event.address);
      seen.bytes += bytes;
    } else if (event.address == 0 || seen.live.erase(event.address) != 0) {
      seen.bytes -= std::min(seen.bytes, bytes);
    }
    event.bytes_in_use = static_cast<std::int64_t>(seen.bytes);
  }
}

}  // namespace stepscope::internal::trace
