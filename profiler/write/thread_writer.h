#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "base/clock.h"
#include "profiler/write/format.h"
#include "profiler/write/span_observer.h"
#include "profiler/write/trace_buffer.h"
#include "recording/chunk_writer.h"
#include "stepscope/span.h"

namespace stepscope::internal::profiler {

/// One thread's side of a recording: its chunks and its open spans. One thread at a time uses it.
///
/// Free entries of its tables form a list, so opening and closing a span are each a few stores.
///
/// When blocks run out the writer is full: in a pool for the rest of the epoch, in a ring until a
/// later try succeeds. Spans that were open keep their entries and end in place, so the spans
/// around the last recorded events survive; everything new is counted and dropped.
class ThreadWriter {
 public:
  /// Fewer where blocks are small, as a lane has at most Lane::kMaxTables tables.
  static constexpr std::size_t kMaxOpenSpans = 4088;
  static_assert(kMaxOpenSpans <= EntryField::kMax);

  /// With the longest name, an extension record of this size still fits in the smallest chunk.
  static constexpr std::size_t kMaxPayloadWords = 256;

  explicit ThreadWriter(std::uint32_t slot) noexcept : slot_(slot) {}

  // ---- Epochs and threads ----

  /// The epoch that it last joined, which is never 0.
  [[nodiscard]] Epoch epoch() const noexcept { return EpochField::Of(owner_); }

  /// Names one thread in one epoch. A span may be closed directly only by the writer that has the
  /// same owner as its handle.
  [[nodiscard]] Word owner() const noexcept { return owner_; }

  [[nodiscard]] SpanStack& span_stack() noexcept { return span_stack_; }

  /// Leaves the earlier epoch, if any, and joins `epoch`.
  void Join(TraceBuffer& buffer, Epoch epoch) noexcept;

  /// Makes the calling thread the user of this slot. `in_session` says whether epoch() is running.
  void BeginThread(bool in_session) noexcept;
  void SetThreadName(std::string_view name, bool in_session) noexcept;

  /// Records the spans that the ending thread left open. Only while epoch() is running.
  void EndThread() noexcept;

  // ---- Everything below is only for while epoch() is, or was a moment ago, running ----

  /// Fast paths are for the TSC only. They then make no call, and need no stack frame.
  [[nodiscard]] bool uses_tsc() const noexcept { return tick_source_ == base::TickSource::kTsc; }

  [[nodiscard]] base::TickSource tick_source() const noexcept { return tick_source_; }
  [[nodiscard]] Word Now() const noexcept { return base::ReadTicks(tick_source_); }

  SpanHandle OpenLiteral(CallSite& site, std::string_view name) noexcept {
    const Word cached = site.cached_name.load(std::memory_order_acquire);
    if (CachedBufferField::Of(cached) != buffer_serial_ || free_entry_ == 0 || !uses_tsc())
        [[unlikely]] {
      return OpenLiteralSlowly(site, name);
    }
    OpenSpan& entry = TakeEntry(RecordKind::kSpan, CachedNameField::Of(cached));
    return Begin(entry, base::ReadTicks(base::TickSource::kTsc));
  }

  /// Opens a kSpan, kStep or kInstant with a run-time name.
  SpanHandle Open(RecordKind kind, std::string_view name, std::int64_t step_number = 0) noexcept;

  void AddArg(const OpenSpan& entry, std::string_view key, const ArgValue& value) noexcept;

  void Close(OpenSpan& entry, Word end) noexcept {
    const Word head = entry.head.load(std::memory_order_relaxed);
    const Word start = entry.start.load(std::memory_order_relaxed);
    const bool name_is_at_hand = (NameField::Of(head) & kInChunk) == 0 ||
                                 entry.name_home.load(std::memory_order_relaxed) == chunk_home_;
    if (KindField::Of(head) != RecordKind::kSpan || !name_is_at_hand ||
        end - start > short_span_ticks_ || !out_.HasRoom(2)) [[unlikely]] {
      CloseSlowly(entry, end);
      return;
    }
    out_.Append(head | DurationField::Pack(end - start), start);
    ReleaseEntry(entry);
  }

  /// Ends a span from a thread that does not own it. The owner writes the record later.
  static void CloseElsewhere(SpanHandle span, Word end) noexcept;

  /// Writes a record of `head` (with `name`, for kinds that have one), the time and `words`.
  /// Returns whether there was room.
  template <typename... Words>
  bool WriteEvent(Word head, std::string_view name, Words... words) noexcept {
    const Word now = Now();
    const bool named = HasName(KindField::Of(head));
    if (named) name = Fit(name);
    if (!MakeRoom(TextWords(name.size()) + RecordWords(head), &LossCounters::buffer_full)) {
      return false;
    }
    out_.Append(named ? head | NameField::Pack(out_.Define(name)) : head, now, words...);
    return true;
  }

  /// Writes a record of a source's own kind. Times are in the ticks of Now(). If there is no room
  /// it returns false and counts nothing, so the caller can try again or else call CountDropped().
  bool WriteExtension(ExtensionKind kind, std::string_view name, Word start, Word end,
                      std::span<const Word> payload) noexcept;
  void CountDropped() noexcept { Count(&LossCounters::buffer_full); }

  void AddAsyncArg(Word id, std::string_view key, const ArgValue& value) noexcept;

  /// An id for a flow or async span that no other in this process has had.
  Word NewId() noexcept { return (Word{SerialField::Of(owner_)} << 32U) | ++last_id_; }

  void Count(SharedWord LossCounters::* counter) noexcept;

  /// Events that it has dropped in all epochs. Any thread may ask.
  [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_; }

 private:
  using CachedBufferField = Field<std::uint32_t, 32, 32>;
  using CachedNameField = Field<NameRef, 0, 32>;
  static constexpr std::size_t kMaxThreadNameBytes = 255;
  static constexpr Word kNoOwner = EpochField::Pack(std::numeric_limits<Epoch>::max());

  OpenSpan& TakeEntry(RecordKind kind, NameRef name) noexcept {
    auto& entry = *reinterpret_cast<OpenSpan*>(base_ + free_entry_);
    free_entry_ = entry.next_free.load(std::memory_order_relaxed);
    const Word index = entry.head.load(std::memory_order_relaxed) & EntryField::kMask;
    entry.head.store(index | KindField::Pack(kind) | NameField::Pack(name),
                     std::memory_order_release);
    return entry;
  }

  SpanHandle Begin(OpenSpan& entry, Word now) const noexcept {
    entry.start.store(now, std::memory_order_release);
    return {.entry = &entry, .owner = owner_};
  }

  void ReleaseEntry(OpenSpan& entry) noexcept {
    entry.start.store(0, std::memory_order_release);
    entry.next_free.store(free_entry_, std::memory_order_release);
    free_entry_ = static_cast<Word>(reinterpret_cast<std::byte*>(&entry) - base_);
  }

  bool MakeRoom(std::size_t words) noexcept { return out_.HasRoom(words) || MakeRoomSlowly(words); }

  bool MakeRoom(std::size_t words, SharedWord LossCounters::* or_count) noexcept {
    if (MakeRoom(words)) return true;
    Count(or_count);
    return false;
  }

  std::string_view Fit(std::string_view text) noexcept {
    return text.size() <= max_text_bytes_ ? text : Cut(text);
  }

  std::string_view Cut(std::string_view text) noexcept;
  SpanHandle OpenLiteralSlowly(CallSite& site, std::string_view name) noexcept;
  void CloseSlowly(OpenSpan& entry, Word end) noexcept;
  NameRef DefineNameAgain(const OpenSpan& entry) noexcept;
  template <typename... Words>
  void WriteArg(Word head, std::string_view key, const ArgValue& value, Words... words) noexcept;

  bool FindFreeEntry() noexcept;
  void CloseEndedElsewhere() noexcept;
  [[nodiscard]] OpenSpan& EntryAt(std::size_t index) const noexcept;

  bool MakeRoomSlowly(std::size_t words) noexcept;
  bool NextChunk() noexcept;
  void WriteTo(BlockHeader* chunk, std::size_t filler) noexcept;
  bool AddTable(std::size_t place) noexcept;
  void Label(BlockHeader& block, BlockUse use, Word sequence, Word events_before) const noexcept;
  void EnterLane() noexcept;
  void LeaveLane() noexcept;
  void BecomeFull() noexcept;
  void TryToRecover() noexcept;

  void TakeOwnership(Epoch epoch) noexcept;
  void ReadSystemThreadName() noexcept;
  void WriteThreadRecord() noexcept;
  bool AppendThreadRecord() noexcept;

  // The members that every span touches come first, so that they share cache lines.
  Word owner_ = kNoOwner;
  std::byte* base_ = nullptr;
  Word free_entry_ = 0;        // It is an offset from base_, or 0.
  Word chunk_home_ = 0;        // The name_home of a name in the current chunk.
  Word short_span_ticks_ = 0;  // Longer spans take the slow path.
  std::uint32_t buffer_serial_ = 0;
  base::TickSource tick_source_ = base::TickSource::kMonotonic;
  bool full_ = false;
  ChunkWriter out_;

  TraceBuffer* buffer_ = nullptr;
  TraceBuffer::Pin pin_;
  LossCounters* loss_ = nullptr;
  std::uint32_t slot_;
  std::uint32_t thread_serial_ = 0;
  std::uint32_t last_id_ = 0;
  bool has_lane_ = false;
  Lane lane_;  // While a thread runs, `out_` has its chunk and this does not.
  std::size_t max_text_bytes_ = 0;
  std::size_t entries_per_table_ = 0;
  std::uint32_t calls_while_full_ = 0;
  std::atomic<std::uint64_t> dropped_{0};
  std::size_t entry_count_ = 0;  // The entries that this owner has initialised.
  std::uint64_t foreign_ends_seen_ = 0;

  Word tid_ = 0;
  bool named_by_user_ = false;
  std::array<char, kMaxThreadNameBytes> thread_name_{};
  std::size_t thread_name_size_ = 0;
  SpanStack span_stack_;
};

}  // namespace stepscope::internal::profiler
