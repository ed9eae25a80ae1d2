#include "exporters/thread_rows.h"

#include <limits>

#include "trace/conventions.h"

namespace stepscope::internal::exporters {

// Each item's own id where that can stay, and 0 elsewhere.
template <typename Item>
std::vector<std::uint32_t> ThreadRows::KeepIds(const std::vector<Item>& items,
                                               std::int64_t Item::* id) {
  std::set<std::int64_t> seen;
  std::vector<std::uint32_t> kept;
  kept.reserve(items.size());
  for (const Item& item : items) {
    const bool stays = item.*id > 0 && item.*id <= std::numeric_limits<std::int32_t>::max() &&
                       seen.insert(item.*id).second;
    kept.push_back(stays ? static_cast<std::uint32_t>(item.*id) : 0);
  }
  taken_ids_.merge(seen);
  return kept;
}

ThreadRows::ThreadRows(const Trace& trace) : trace_(&trace) {
  const std::vector<std::uint32_t> tids = KeepIds(trace.tracks, &Trace::Track::tid);
  for (const std::uint32_t pid : KeepIds(trace.processes, &Trace::Process::pid)) {
    process_ids_.push_back(pid != 0 ? pid : NewId());
  }
  for (std::uint32_t index = 0; index < trace.tracks.size(); ++index) {
    const Trace::Track& track = trace.tracks[index];
    const std::string name = trace.NameOf(track);
    first_row_.push_back(rows_.size());
    rows_.push_back({.track = index, .id = tids[index] != 0 ? tids[index] : NewId(), .name = name});
    const trace::OverlapRows& overlaps = overlaps_.emplace_back(track.spans);
    for (std::uint32_t row = 1; row <= overlaps.extra().size(); ++row) {
      rows_.push_back(
          {.track = index,
           .overlap = row,
           .id = NewId(),
           .name = name + std::string(trace::kOverlapMark) + std::to_string(row) + ")"});
    }
  }
}

std::uint32_t ThreadRows::NewId() {
  while (taken_ids_.contains(++last_new_id_)) {
  }
  return last_new_id_;
}

}  // namespace stepscope::internal::exporters
