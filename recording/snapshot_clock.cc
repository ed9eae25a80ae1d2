#include "recording/snapshot_clock.h"

#include <algorithm>
#include <cmath>

namespace stepscope::internal::recording {
namespace {

// Anchors are noted several times a second, so an event much later than the last one is damage.
constexpr double kMostNanosPastAnchor = 30 * 86'400e9;

// A rate that no processor has comes from damaged anchors, and is replaced by 1.
double NanosPerTick(const Snapshot& snapshot) {
  if (snapshot.tick_source == base::TickSource::kMonotonic) return 1;
  const base::ClockAnchor& first = snapshot.first_anchor;
  const base::ClockAnchor& last = snapshot.last_anchor;
  const double rate = static_cast<double>(last.monotonic_ns - first.monotonic_ns) /
                      static_cast<double>(static_cast<std::int64_t>(last.ticks - first.ticks));
  return rate > 1e-3 && rate < 1e3 ? rate : 1;
}

// The moment of `ticks` on the line through both anchors. Its date is counted from the nearer
// anchor, because the wall clock may have been set between the two.
base::ClockAnchor AnchorAt(const Snapshot& snapshot, Word ticks) {
  const auto nanos_from = [&](const base::ClockAnchor& anchor) {
    const auto distance = static_cast<double>(static_cast<std::int64_t>(ticks - anchor.ticks));
    return std::llround(std::clamp(distance * NanosPerTick(snapshot), -1e18, 1e18));
  };
  const base::ClockAnchor& nearer =
      std::abs(nanos_from(snapshot.first_anchor)) < std::abs(nanos_from(snapshot.last_anchor))
          ? snapshot.first_anchor
          : snapshot.last_anchor;
  return {.ticks = ticks,
          .monotonic_ns = nearer.monotonic_ns + nanos_from(nearer),
          .unix_ns = nearer.unix_ns + nanos_from(nearer)};
}

// Calls visit(ticks) with the start and end of every event, and with some zeros.
template <typename Visit>
void ForEachTime(const Snapshot& snapshot, const Visit& visit) {
  for (const auto& [number, lane] : snapshot.lanes) {
    for (const auto& [entry, open] : lane.open_spans) {
      visit(open.start);
      visit(open.end);
    }
    for (const auto& [sequence, chunk] : lane.chunks) {
      ForEachRecord(chunk.words, [&](const Word* record) {
        const RecordKind kind = KindField::Of(record[0]);
        if (!IsEvent(record[0])) return;
        visit(record[1]);
        if (kind == RecordKind::kSpan) visit(record[1] + DurationField::Of(record[0]));
        if (kind == RecordKind::kLongSpan || kind == RecordKind::kStep ||
            kind == RecordKind::kExtension)
          visit(record[2]);
      });
    }
  }
}

}  // namespace

// Where a snapshot does not say when it begins or ends, its earliest or latest event does.
SnapshotClock::Extent SnapshotClock::ExtentOf(const Snapshot& snapshot) {
  Word from = snapshot.from_ticks;
  Word to = snapshot.to_ticks;
  if (from == 0 || to == 0) {
    const Word ceiling = snapshot.last_anchor.ticks +
                         static_cast<Word>(kMostNanosPastAnchor / NanosPerTick(snapshot));
    Word earliest = snapshot.last_anchor.ticks;
    Word latest = earliest;
    ForEachTime(snapshot, [&](Word ticks) {
      if (ticks < snapshot.first_anchor.ticks || ticks > ceiling) return;
      earliest = std::min(earliest, ticks);
      latest = std::max(latest, ticks);
    });
    if (from == 0) from = earliest;
    if (to == 0) to = latest;
  }
  return {.from = AnchorAt(snapshot, from),
          .to = AnchorAt(snapshot, std::max(from, to)),
          .nanos_per_tick = NanosPerTick(snapshot)};
}

SnapshotClock::SnapshotClock(const Snapshot& snapshot, const SnapshotClock* first)
    : extent_(ExtentOf(snapshot)), converter_(extent_.from, extent_.to) {
  if (first != nullptr)
    offset_ns_ = std::max<std::int64_t>(from().monotonic_ns - first->from().monotonic_ns, 0);
}

std::int64_t SnapshotClock::ToNanosUnbounded(Word ticks) const {
  constexpr double kMostNanosOutside = 1e15;  // Damaged ticks must not overflow the sum.
  const Word nearest = std::clamp(ticks, from().ticks, to().ticks);
  if (ticks == nearest) return ToNanos(ticks);
  const auto outside = static_cast<double>(static_cast<std::int64_t>(ticks - nearest));
  return ToNanos(ticks) + std::llround(std::clamp(outside * extent_.nanos_per_tick,
                                                  -kMostNanosOutside, kMostNanosOutside));
}

}  // namespace stepscope::internal::recording
