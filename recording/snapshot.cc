#include "recording/snapshot.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace stepscope::internal::recording {
namespace {

// Anchors are noted several times a second, so an event much later than the last one is damage.
constexpr double kMostNanosPastAnchor = 30 * 86'400e9;

double NanosPerTick(const Snapshot& snapshot) {
  if (snapshot.tick_source == base::TickSource::kMonotonic) return 1;
  const base::ClockAnchor& first = snapshot.first_anchor;
  const base::ClockAnchor& last = snapshot.last_anchor;
  const double rate = static_cast<double>(last.monotonic_ns - first.monotonic_ns) /
                      static_cast<double>(static_cast<std::int64_t>(last.ticks - first.ticks));
  return rate > 1e-3 && rate < 1e3 ? rate : 1;
}

// Along the line through both anchors. The date comes from the nearer one, as it may have been set.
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
        if (!IsEvent(kind)) return;
        visit(record[1]);
        if (kind == RecordKind::kSpan) visit(record[1] + DurationField::Of(record[0]));
        if (kind == RecordKind::kLongSpan || kind == RecordKind::kStep ||
            kind == RecordKind::kDevice)
          visit(record[2]);
      });
    }
  }
}

}  // namespace

std::optional<std::string_view> TextAt(std::span<const Word> words, std::size_t offset) {
  if (offset >= words.size() || KindField::Of(words[offset]) != RecordKind::kText ||
      RecordWords(words[offset]) > words.size() - offset) {
    return std::nullopt;
  }
  return TextOfRecord(&words[offset]);
}

Word CountEvents(std::span<const Word> chunk) {
  Word events = 0;
  ForEachRecord(chunk,
                [&](const Word* record) { events += IsEvent(KindField::Of(*record)) ? 1 : 0; });
  return events;
}

Extent ExtentOf(const Snapshot& snapshot) {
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

}  // namespace stepscope::internal::recording
