// The bytes of a recording. Writers and the decoder share this file and nothing else.
//
//   | RecordingHeader | literal names | block | block | block | ...
//
// A block belongs to one lane, and is either a chunk of records or a table of open spans.
// Nothing here is a pointer, so the bytes mean the same wherever they are mapped or copied to.
// Zeroed memory is a valid set of free blocks. docs/recording-format.md describes the same as a
// file.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/clock.h"

namespace stepscope::internal::recording {

using Word = std::uint64_t;
static_assert(std::endian::native == std::endian::little);

/// A word that one thread writes while others read it.
using SharedWord = std::atomic<Word>;
static_assert(SharedWord::is_always_lock_free && sizeof(SharedWord) == sizeof(Word));

/// A chunk's words are plain once published. These are for where a ring may use the chunk again
/// while it is being copied: a reader that sees a new word then also sees the block's new state.
inline void StoreWord(Word& word, Word value) noexcept {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}
inline Word LoadWord(const Word& word) noexcept { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }

/// Numbers the times that threads were sent to a recording in this process, from 1.
using Epoch = std::uint32_t;

/// `kWidth` bits of a word, starting at bit `kShift`.
template <typename Value, unsigned kShift, unsigned kWidth>
struct Field {
  static constexpr Word kMax = (Word{1} << kWidth) - 1;
  static constexpr Word kMask = kMax << kShift;

  static constexpr Word Pack(Value value) { return static_cast<Word>(value) << kShift; }
  static constexpr Value Of(Word word) { return static_cast<Value>((word >> kShift) & kMax); }
};

// Several words are an epoch and something that is valid in it.
using EpochField = Field<Epoch, 32, 32>;
using SerialField = Field<std::uint32_t, 0, 32>;

// ---- Records ----

/// A record is a head word, which holds its kind and the fields in braces, and the words after
/// them.
enum class RecordKind : std::uint8_t {
  kSpan = 1,         ///< {entry, name, duration} start
  kLongSpan = 2,     ///< {entry, name} start, end (0: the thread ended first)
  kStep = 3,         ///< {entry, name} start, end (likewise), number
  kInstant = 4,      ///< {entry, name} time
  kArg = 5,          ///< {entry, name, type} value; belongs to the entry's next span or instant
  kText = 6,         ///< {length} the bytes, padded with zeros to whole words
  kThread = 7,       ///< {name} owner, tid; whose records follow. Every chunk has one first
  kCounter = 8,      ///< {name, type} time, value
  kFlowBegin = 9,    ///< {name} time, id
  kFlowEnd = 10,     ///< {} time, id
  kAsyncBegin = 11,  ///< {name} time, id
  kAsyncEnd = 12,    ///< {} time, id
  kAsyncArg = 13,    ///< {name, type} time, id, value
  kAllocation = 14,  ///< {name, freed} time, address, bytes, bytes in use, limit
  kDevice = 15,      ///< {type, name, words} the start of a DeviceRecord; see gpu/device_record.h
};

enum class ValueType : std::uint8_t { kInt = 0, kUint = 1, kDouble = 2, kBool = 3, kText = 4 };

constexpr bool HasName(RecordKind kind) {
  return kind != RecordKind::kText && kind != RecordKind::kFlowEnd && kind != RecordKind::kAsyncEnd;
}

constexpr bool IsEvent(RecordKind kind) {
  return kind != RecordKind::kArg && kind != RecordKind::kText && kind != RecordKind::kThread &&
         kind != RecordKind::kAsyncArg;
}

/// The word offset of a kText record: in the literal table or, with kInChunk, in the same chunk.
using NameRef = std::uint32_t;
inline constexpr NameRef kInChunk = 1U << 16U;

using KindField = Field<RecordKind, 0, 4>;
using EntryField = Field<std::uint32_t, 4, 12>;  ///< Index into the lane's open spans.
using NameField = Field<NameRef, 16, 17>;
using DurationField = Field<Word, 33, 31>;
using TypeField = Field<std::uint8_t, 33, 3>;  ///< An ArgType. A text value is a NameRef.
using FreedField = Field<bool, 33, 1>;
using DeviceWordsField = Field<std::size_t, 33, 5>;  ///< Beyond the head and the first two.
using LengthField = Field<std::size_t, 32, 32>;

/// The size of a kText record.
constexpr std::size_t TextWords(std::size_t bytes) {
  return 1 + ((bytes + sizeof(Word) - 1) / sizeof(Word));
}

/// Writes a kText record of TextWords(text.size()) words.
inline void WriteTextRecord(Word* out, std::string_view text) noexcept {
  StoreWord(*out, KindField::Pack(RecordKind::kText) | LengthField::Pack(text.size()));
  for (std::size_t i = 0; i < text.size(); i += sizeof(Word)) {
    Word word = 0;
    if (text.size() - i >= sizeof(Word)) {
      std::memcpy(&word, &text[i], sizeof(Word));
    } else {
      for (std::size_t j = text.size(); j-- > i;)
        word = (word << 8U) | static_cast<unsigned char>(text[j]);
    }
    StoreWord(*++out, word);
  }
}

/// The string in a kText record that is known to be whole.
inline std::string_view TextOfRecord(const Word* record) noexcept {
  return {reinterpret_cast<const char*>(record + 1), LengthField::Of(*record)};
}

/// The size of the record that starts with `head`, or 0 if it is of no known kind.
constexpr std::size_t RecordWords(Word head) {
  constexpr std::array<std::uint8_t, KindField::kMax + 1> kWordsByKind = {0, 2, 3, 4, 2, 2, 0, 3,
                                                                          3, 3, 3, 3, 3, 4, 6, 0};
  if (KindField::Of(head) == RecordKind::kText) return TextWords(LengthField::Of(head));
  if (KindField::Of(head) == RecordKind::kDevice) return 3 + DeviceWordsField::Of(head);
  return kWordsByKind[head & KindField::kMask];
}

// ---- Open spans ----

/// An open span's own copy of a run-time name is cut to this length.
inline constexpr std::size_t kOpenNameBytes = 72;

/// Set in OpenSpan::end while the span is open. The other bits are its owner.
inline constexpr Word kStillOpen = Word{1} << 63U;

/// Where a run-time name was defined.
using HomeBlockField = Field<std::uint32_t, 32, 32>;
using HomeSequenceField = Field<std::uint32_t, 0, 32>;

/// A span that has no record yet. Its owner stores `start` last on opening, and clears it only
/// after publishing the record. So a reader that sees the same non-zero `start` before and after
/// the other words has a consistent copy, and one that reads open spans before chunks misses
/// nothing.
struct OpenSpan {
  SharedWord start;  ///< In ticks; 0 if the entry is free.
  SharedWord head;   ///< {entry, name}, and kSpan, kStep or kInstant.
  SharedWord end;    ///< kStillOpen, or ticks: it ended on another thread, or with the pool empty.
  SharedWord step_number;
  SharedWord name_home;
  SharedWord next_free;  ///< Byte offset in the recording, or 0. Only the owner reads it.
  std::array<SharedWord, TextWords(kOpenNameBytes)> name;  ///< The start of a kText record.
};
static_assert(sizeof(OpenSpan) == 128);

/// A span that ends after the threads have moved to another recording leaves a kAsyncEnd there,
/// with this id, which its arguments there have too. It means something only in the process that
/// wrote it.
inline Word LateEndId(Epoch epoch, const OpenSpan* entry) noexcept {
  return kStillOpen | (Word{epoch} << 41U) |
         (reinterpret_cast<std::uintptr_t>(entry) / sizeof(OpenSpan));
}

constexpr bool AreOfOneEpoch(Word late_end_id, Word other) {
  return late_end_id >> 41U == other >> 41U;
}

// ---- Blocks ----

/// See Trace::Loss.
struct LossCounters {
  SharedWord buffer_full;
  SharedWord too_deep;
  SharedWord arguments;
  SharedWord cut_strings;
};

inline void ClearLoss(LossCounters& loss) noexcept {
  for (SharedWord* counter :
       {&loss.buffer_full, &loss.too_deep, &loss.arguments, &loss.cut_strings}) {
    counter->store(0, std::memory_order_relaxed);
  }
}

enum class BlockUse : std::uint8_t {
  kFree = 0,
  kClaimed = 1,      ///< Being set up; not to be read.
  kOpenSpans = 2,    ///< A table of OpenSpan, held by its lane.
  kActiveChunk = 3,  ///< Records, held by its lane and still growing.
  kSealedChunk = 4,  ///< Records. Free for any later epoch, and in a ring for this one.
  kLeftSpans = 5,    ///< A table whose thread has moved on. Free for any later epoch.
};
using UseField = Field<BlockUse, 0, 8>;
using GenerationField =
    Field<Word, 8, 24>;  ///< Goes up each time that a ring uses the block again.

constexpr Word WithUse(Word state, BlockUse use) {
  return (state & ~UseField::kMask) | UseField::Pack(use);
}

/// The first 128 bytes of a block. `state` is stored last, and `used` after the words it covers.
struct alignas(sizeof(OpenSpan)) BlockHeader {
  SharedWord state;          ///< {epoch, generation, use}
  SharedWord lane;           ///< Threads take turns in a lane.
  SharedWord sequence;       ///< Its place among the lane's chunks, or among its tables.
  SharedWord used;           ///< Published words of a chunk; initialised entries of a table.
  LossCounters loss;         ///< The lane's, in its first table.
  SharedWord events_before;  ///< In the lane's earlier chunks, so that missing ones can be counted.
  SharedWord sealed_at;      ///< In ticks; 0 while the chunk may grow.
};

// ---- The whole ----

inline constexpr std::array<char, 8> kMagic = {'\x89', 'S', 'T', 'E', 'P', 'S', 'C', '\n'};
inline constexpr Word kFormatVersion = 1;

struct StoredAnchor {
  SharedWord ticks;
  std::atomic<std::int64_t> monotonic_ns;
  std::atomic<std::int64_t> unix_ns;

  void Store(const base::ClockAnchor& anchor) noexcept {
    ticks = anchor.ticks;
    monotonic_ns = anchor.monotonic_ns;
    unix_ns = anchor.unix_ns;
  }
  [[nodiscard]] base::ClockAnchor Load() const noexcept {
    return {.ticks = ticks, .monotonic_ns = monotonic_ns, .unix_ns = unix_ns};
  }
};

struct RecordingHeader {
  std::array<char, 8> magic;
  Word version;
  Word literals_offset;
  Word literals_bytes;
  Word blocks_offset;
  Word block_bytes;

  Word pid;
  std::array<char, 72> host;
  std::array<char, 72> program;

  Word epoch;  ///< Blocks of any other epoch are not part of this recording.
  SharedWord level;
  Word tick_source;
  StoredAnchor first_anchor;
  /// Written in turn, so that the one that the count names is whole whenever the process dies.
  std::array<StoredAnchor, 2> later_anchors;
  SharedWord later_anchor_count;
  SharedWord closed;  ///< Not 0 if it ended in good order, at the last anchor.

  SharedWord literal_words_used;
  SharedWord blocks_in_use;  ///< No block of this epoch lies at or past this index.
  LossCounters loss;         ///< Of threads that got no block to count in.

  Word from_ticks;               ///< In a trigger's file: where it begins. Else 0.
  std::array<char, 512> reason;  ///< In a trigger's file: why it was saved.

  /// Text, up to a NUL: see kStatusNote. It may be rewritten while it is read.
  std::array<SharedWord, 400> device_status;

  SharedWord overwritten_lanes;  ///< The events of lanes that have no chunk left to count them.

  void SetDeviceStatus(std::string_view text) noexcept {
    for (SharedWord& stored : device_status) {
      Word word = 0;
      text.remove_prefix(text.copy(reinterpret_cast<char*>(&word), sizeof(word)));
      stored = word;
      if (word == 0) return;
    }
  }

  [[nodiscard]] base::ClockAnchor LastAnchor() const noexcept {
    constexpr int kTries = 100;  // a file may be anything
    base::ClockAnchor anchor;
    for (int i = 0; i < kTries; ++i) {
      const Word count = later_anchor_count;
      anchor = later_anchors[count % later_anchors.size()].Load();
      if (later_anchor_count == count) break;
    }
    return anchor;
  }
};
static_assert(sizeof(RecordingHeader) == 4088, "files depend on this layout");

}  // namespace stepscope::internal::recording
