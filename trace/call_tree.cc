#include "trace/call_tree.h"

#include <unordered_map>

#include "trace/nesting.h"
#include "trace/parts.h"

namespace stepscope::internal::trace {

std::vector<CallNode> BuildCallTree(const Trace& trace, const std::vector<bool>& tracks,
                                    const std::vector<StringId>& names) {
  struct Open {
    std::int64_t end_ns;
    std::size_t node;
  };
  std::vector<CallNode> nodes(1);
  std::unordered_map<std::uint64_t, std::size_t> by_parent_and_name;
  for (std::size_t index = 0; index < trace.tracks.size(); ++index) {
    const Trace::Track& track = trace.tracks[index];
    if (track.derived || (!tracks.empty() && !tracks[index])) continue;
    const std::vector<std::int64_t> self_ns = SelfTimes(track.spans);
    std::vector<Open> open;
    for (std::size_t i = 0; i < track.spans.size(); ++i) {
      const Trace::Span& span = track.spans[i];
      while (!open.empty() && !Holds(open.back().end_ns, span)) open.pop_back();
      const std::size_t parent = open.empty() ? 0 : open.back().node;
      const StringId name = names.empty() ? span.name : names[span.name];
      const auto [found, added] =
          by_parent_and_name.try_emplace((parent << 32U) | name, nodes.size());
      if (added) nodes.push_back({.parent = parent, .depth = open.size() + 1, .name = name});
      open.push_back({.end_ns = span.end_ns(), .node = found->second});
      if (span.unfinished) continue;
      CallNode& node = nodes[found->second];
      ++node.count;
      AddSaturating(node.total_ns, span.duration_ns);
      AddSaturating(node.self_ns, self_ns[i]);
    }
  }
  return nodes;
}

}  // namespace stepscope::internal::trace
