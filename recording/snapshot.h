// What a recording held at one moment, apart from the bytes that threads go on writing.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "recording/layout.h"
#include "recording/metadata.h"
#include "recording/own_name.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// A consistent copy of an OpenSpan.
struct OpenSpanCopy {
  Word head = 0;
  Word start = 0;
  Word end = 0;  ///< 0 if it has not ended.
  Word step_number = 0;
  Word name_home = 0;
  OwnName name;
  Word late_end_id = 0;  ///< See LateEndId().
};

struct ChunkCopy {
  Word events_before = 0;
  Word sealed_at = 0;
  std::span<const Word> words;
  std::shared_ptr<const Word[]> storage;  ///< Null if the words are borrowed from the recording.
};

struct LaneSnapshot {
  std::map<std::uint32_t, OpenSpanCopy> open_spans;  ///< By entry.
  std::map<Word, ChunkCopy> chunks;                  ///< By sequence.
};

/// What becomes of events from before a snapshot's `from_ticks`.
enum class Earlier : std::uint8_t {
  kNone,     ///< There are none, except by the skew between cores, which is evened out.
  kClipped,  ///< They are left out, but for the part of a span that reaches past it.
  kLeftOut,
};

/// A span that ended while the snapshot was being taken may be both among the open spans and in a
/// chunk, with the same entry and start; none is in neither.
struct Snapshot {
  Word pid = 0;
  std::string host;
  std::string program;
  Metadata metadata;
  /// Another reader asked for these sources, so their records and statuses are left out.
  std::bitset<kSourceIdCount> hidden_sources;
  Epoch epoch = 0;
  Word level = 0;
  Word block_bytes = 0;
  bool closed = false;

  base::TickSource tick_source = base::TickSource::kMonotonic;
  base::ClockAnchor first_anchor;
  base::ClockAnchor last_anchor;
  Word from_ticks = 0;  ///< 0: from the earliest event.
  Word to_ticks = 0;    ///< 0: until the latest event or anchor.
  Earlier earlier = Earlier::kNone;

  std::vector<Word> literals;
  std::map<Word, LaneSnapshot> lanes;
  Trace::Loss loss;
};

/// The string of the kText record at `offset`, if a whole one is there.
std::optional<std::string_view> TextAt(std::span<const Word> words, std::size_t offset);

/// Calls visit(record) for each record. Returns false if it met one that cannot be stepped over.
template <typename Visit>
bool ForEachRecord(std::span<const Word> chunk, const Visit& visit) {
  for (std::size_t offset = 0; offset < chunk.size();) {
    const Word head = chunk[offset];
    // Most records are short spans. Testing for them keeps a table look-up off the loop's path.
    if (KindField::Of(head) == RecordKind::kSpan && chunk.size() - offset >= 2) [[likely]] {
      visit(&chunk[offset]);
      offset += 2;
      continue;
    }
    const std::size_t words = RecordWords(head);
    if (words == 0 || words > chunk.size() - offset) return false;
    visit(&chunk[offset]);
    offset += words;
  }
  return true;
}

Word CountEvents(std::span<const Word> chunk);

}  // namespace stepscope::internal::recording
