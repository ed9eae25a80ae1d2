#include "profiler/write/thread_writer.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "recording/own_name.h"

namespace stepscope::internal::profiler {
namespace {

std::atomic<std::uint32_t> last_thread_serial{0};

// Counts spans ended by a thread that does not own them, so that owners know when to look.
std::atomic<std::uint64_t> foreign_ends{0};

}  // namespace

// ---- Epochs and threads ----

void ThreadWriter::Join(TraceBuffer& buffer, Epoch epoch) noexcept {
  assert(epoch != 0);
  LeaveLane();
  pin_ = TraceBuffer::Pin(buffer);
  buffer_ = &buffer;
  buffer_serial_ = buffer.serial();
  base_ = buffer.bytes().data();
  tick_source_ = buffer.tick_source();
  short_span_ticks_ = std::min(DurationField::kMax, buffer.long_span_ticks());
  max_text_bytes_ = buffer.max_text_bytes();
  entries_per_table_ = (buffer.block_bytes() / sizeof(OpenSpan)) - 1;
  loss_ = &buffer.header().loss;
  TakeOwnership(epoch);
  EnterLane();
}

void ThreadWriter::BeginThread(bool in_session) noexcept {
  tid_ = static_cast<Word>(gettid());
  thread_serial_ = ++last_thread_serial & ~static_cast<std::uint32_t>(kOnSpanStack);
  span_stack_.Forget();
  named_by_user_ = false;
  if (!in_session) return;
  TakeOwnership(epoch());
  WriteThreadRecord();
}

void ThreadWriter::SetThreadName(std::string_view name, bool in_session) noexcept {
  named_by_user_ = true;
  thread_name_size_ =
      base::CutUtf8(name, thread_name_.size()).copy(thread_name_.data(), name.size());
  if (!in_session) return;
  if (thread_name_size_ < name.size()) Count(&LossCounters::cut_strings);
  WriteThreadRecord();
}

void ThreadWriter::EndThread() noexcept {
  for (std::size_t i = 0; i < entry_count_ && !full_; ++i) {
    OpenSpan& entry = EntryAt(i);
    if (entry.start.load(std::memory_order_relaxed) == 0) continue;
    const Word end = entry.end.load(std::memory_order_acquire);
    CloseSlowly(entry, (end & kStillOpen) != 0 ? 0 : end);
  }
  if (!named_by_user_) {
    ReadSystemThreadName();  // Threads often name themselves after their first event.
    WriteThreadRecord();
  }
  if (has_lane_) {
    lane_.chunk = out_.chunk();
    lane_.chunk_filler = out_.filler();
    if (lane_.chunk != nullptr) {
      lane_.next_sequence = lane_.chunk->sequence + 1;
      lane_.events = lane_.chunk->events_before + out_.events();
    }
    if (!buffer_->ReturnLane(lane_)) return;
  }
  has_lane_ = false;
  owner_ = kNoOwner;  // The next thread in this slot joins anew.
}

void ThreadWriter::TakeOwnership(Epoch epoch) noexcept {
  owner_ = EpochField::Pack(epoch) | SerialField::Pack(thread_serial_);
  free_entry_ = 0;
  entry_count_ = 0;
  if (!named_by_user_) ReadSystemThreadName();
}

void ThreadWriter::ReadSystemThreadName() noexcept {
  thread_name_[0] = '\0';
  prctl(PR_GET_NAME, thread_name_.data());
  thread_name_size_ = std::strlen(thread_name_.data());
}

void ThreadWriter::WriteThreadRecord() noexcept {
  if (!AppendThreadRecord()) NextChunk();  // A new chunk starts with one.
}

bool ThreadWriter::AppendThreadRecord() noexcept {
  const Word head = KindField::Pack(RecordKind::kThread);
  const std::string_view name(thread_name_.data(), thread_name_size_);
  if (!out_.HasRoom(TextWords(name.size()) + RecordWords(head))) return false;
  out_.AppendDetail(head | NameField::Pack(out_.Define(name)), owner_, tid_);
  return true;
}

// ---- Spans ----

SpanHandle ThreadWriter::OpenLiteralSlowly(CallSite& site, std::string_view name) noexcept {
  Word cached = site.cached_name.load(std::memory_order_acquire);
  if (CachedBufferField::Of(cached) != buffer_serial_) {
    // Sessions and captures have pools of their own, and a site remembers only the latest.
    const std::optional<NameRef> added = buffer_->AddLiteral(name, /*may_be_there=*/cached != 0);
    if (!added) return Open(RecordKind::kSpan, name);
    cached = CachedBufferField::Pack(buffer_serial_) | CachedNameField::Pack(*added);
    site.cached_name.store(cached, std::memory_order_release);
  }
  if (free_entry_ == 0 && !FindFreeEntry()) return {};
  OpenSpan& entry = TakeEntry(RecordKind::kSpan, CachedNameField::Of(cached));
  return Begin(entry, Now());
}

SpanHandle ThreadWriter::Open(RecordKind kind, std::string_view name,
                              std::int64_t step_number) noexcept {
  if (free_entry_ == 0 && !FindFreeEntry()) return {};
  name = Fit(name);
  if (!MakeRoom(TextWords(name.size()), &LossCounters::buffer_full)) return {};
  const NameRef defined = out_.Define(name);
  OpenSpan& entry = TakeEntry(kind, defined);
  entry.step_number.store(static_cast<Word>(step_number), std::memory_order_release);
  entry.name_home.store(chunk_home_, std::memory_order_release);
  OwnName::Store(ChunkWriter::TextRecord(out_.chunk(), defined), entry);
  return Begin(entry, Now());
}

void ThreadWriter::CloseSlowly(OpenSpan& entry, Word end) noexcept {
  Word head = entry.head.load(std::memory_order_relaxed);
  const Word start = entry.start.load(std::memory_order_relaxed);
  const bool in_chunk = (NameField::Of(head) & kInChunk) != 0;
  const std::size_t name_words =
      in_chunk ? RecordWords(entry.name[0].load(std::memory_order_relaxed)) : 0;
  if (!MakeRoom(name_words + RecordWords(KindField::Pack(RecordKind::kStep)))) {
    if (end != 0) entry.end.store(end, std::memory_order_release);
    return;
  }
  if (in_chunk && entry.name_home.load(std::memory_order_relaxed) != chunk_home_) {
    head = (head & ~NameField::kMask) | NameField::Pack(DefineNameAgain(entry));
  }

  if (end > start && end - start > buffer_->long_span_ticks()) {
    const NameRef name = NameField::Of(head);
    buffer_->NoteLongSpan(in_chunk ? TextOfRecord(ChunkWriter::TextRecord(out_.chunk(), name))
                                   : buffer_->LiteralAt(name),
                          start, end);
  }

  if (KindField::Of(head) == RecordKind::kInstant) {
    out_.Append(head, start);
  } else if (KindField::Of(head) == RecordKind::kStep) {
    out_.Append(head, start, end, entry.step_number.load(std::memory_order_relaxed));
  } else {
    out_.Append((head & ~KindField::kMask) | KindField::Pack(RecordKind::kLongSpan), start, end);
  }
  ReleaseEntry(entry);
  entry.end.store(kStillOpen | owner_, std::memory_order_release);
}

// Defines a span's run-time name in the current chunk, when the span began in an earlier one. The
// entry has the start of the name. The rest is copied from the earlier chunk, unless that is gone.
NameRef ThreadWriter::DefineNameAgain(const OpenSpan& entry) noexcept {
  const OwnName own(entry);
  if (!own.is_cut()) return out_.Define(own.text());
  const Word name_home = entry.name_home;
  const BlockHeader* const home = buffer_->BlockAt(HomeBlockField::Of(name_home));
  const Word state = home->state;
  if (EpochField::Of(state) == epoch() && UseField::Of(state) == BlockUse::kSealedChunk &&
      home->lane == out_.chunk()->lane &&
      static_cast<std::uint32_t>(home->sequence) == HomeSequenceField::Of(name_home)) {
    const NameRef name = out_.DefineCopy(ChunkWriter::TextRecord(home, NameField::Of(entry.head)),
                                         own.whole_words(), [&] { return home->state == state; });
    if (name != 0) return name;
  }
  Count(&LossCounters::cut_strings);
  return out_.Define(own.text());
}

void ThreadWriter::CloseElsewhere(SpanHandle span, Word end) noexcept {
  // This fails, as it should, if the owner has gone and the entry serves another thread by now.
  Word still_open = kStillOpen | span.owner;
  if (span.entry->end.compare_exchange_strong(still_open, end)) ++foreign_ends;
}

void ThreadWriter::CloseEndedElsewhere() noexcept {
  const std::uint64_t ends = foreign_ends;
  if (std::exchange(foreign_ends_seen_, ends) == ends) return;
  for (std::size_t i = 0; i < entry_count_; ++i) {
    const Word end = EntryAt(i).end.load(std::memory_order_acquire);
    if ((end & kStillOpen) == 0) CloseSlowly(EntryAt(i), end);
  }
}

// Puts an entry on the empty free list, or counts the span that it was for as dropped.
bool ThreadWriter::FindFreeEntry() noexcept {
  if (full_) TryToRecover();
  if (!full_) CloseEndedElsewhere();
  if (free_entry_ != 0 && !full_) return true;
  const std::size_t place = entry_count_ / entries_per_table_;
  const bool too_deep = entry_count_ == kMaxOpenSpans || place == Lane::kMaxTables;
  if (!full_ && (too_deep || !AddTable(place))) {
    if (too_deep || buffer_->recycles()) {
      Count(&LossCounters::too_deep);
      return false;
    }
    BecomeFull();
  }
  if (full_) {
    free_entry_ = 0;
    Count(&LossCounters::buffer_full);
    return false;
  }

  OpenSpan& entry = EntryAt(entry_count_);
  entry.head.store(EntryField::Pack(static_cast<std::uint32_t>(entry_count_)),
                   std::memory_order_release);
  entry.end.store(kStillOpen | owner_, std::memory_order_release);
  ReleaseEntry(entry);
  lane_.tables[place]->used.store((entry_count_++ % entries_per_table_) + 1,
                                  std::memory_order_release);
  return true;
}

OpenSpan& ThreadWriter::EntryAt(std::size_t index) const noexcept {
  return reinterpret_cast<OpenSpan*>(lane_.tables[index / entries_per_table_] +
                                     1)[index % entries_per_table_];
}

bool ThreadWriter::WriteExtension(ExtensionKind kind, std::string_view name, Word start, Word end,
                                  std::span<const Word> payload) noexcept {
  assert(kind.type <= ExtensionTypeField::kMax);
  name = Fit(name);
  if (payload.size() > kMaxPayloadWords ||
      !MakeRoom(TextWords(name.size()) + kWordsBeforePayload + payload.size()))
    return false;
  out_.AppendExtension(ExtensionHead(kind, out_.Define(name), payload.size()), start, end, payload);
  return true;
}

// ---- Arguments ----

template <typename... Words>
void ThreadWriter::WriteArg(Word head, std::string_view key, const ArgValue& value,
                            Words... words) noexcept {
  key = Fit(key);
  const std::string_view text = Fit(value.stored().text);
  if (!MakeRoom(TextWords(key.size()) + TextWords(text.size()) + RecordWords(head),
                &LossCounters::arguments)) {
    return;
  }
  head |= TypeField::Pack(TypeOf(value));
  head |= NameField::Pack(out_.Define(key));
  out_.AppendDetail(
      head, words...,
      value.stored().type == ArgType::kText ? out_.Define(text) : value.stored().bits);
}

void ThreadWriter::AddArg(const OpenSpan& entry, std::string_view key,
                          const ArgValue& value) noexcept {
  const Word index = entry.head.load(std::memory_order_relaxed) & EntryField::kMask;
  WriteArg(KindField::Pack(RecordKind::kArg) | index, key, value);
}

void ThreadWriter::AddAsyncArg(Word id, std::string_view key, const ArgValue& value) noexcept {
  WriteArg(KindField::Pack(RecordKind::kAsyncArg), key, value, Now(), id);
}

std::string_view ThreadWriter::Cut(std::string_view text) noexcept {
  Count(&LossCounters::cut_strings);
  return base::CutUtf8(text, max_text_bytes_);
}

void ThreadWriter::Count(SharedWord LossCounters::* counter) noexcept {
  // An event that finds the epoch over came too late for it, and is no loss.
  if (!buffer_->IsOpen(epoch())) return;
  (loss_->*counter).fetch_add(1, std::memory_order_relaxed);
  if (counter == &LossCounters::buffer_full || counter == &LossCounters::too_deep) {
    dropped_.store(dropped_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
}

// ---- Blocks ----

bool ThreadWriter::MakeRoomSlowly(std::size_t words) noexcept {
  if (full_) TryToRecover();
  return out_.HasRoom(words) || NextChunk();
}

bool ThreadWriter::NextChunk() noexcept {
  BlockHeader* const next = full_ ? nullptr : buffer_->ClaimChunk(epoch());
  if (next == nullptr) {
    BecomeFull();
    return false;
  }
  BlockHeader* const last = out_.chunk();
  if (last == nullptr) {
    Label(*next, BlockUse::kActiveChunk, lane_.next_sequence, lane_.events);
  } else {
    last->sealed_at.store(Now(), std::memory_order_release);
    last->state.store(WithUse(last->state, BlockUse::kSealedChunk), std::memory_order_release);
    Label(*next, BlockUse::kActiveChunk, last->sequence + 1, last->events_before + out_.events());
  }
  buffer_->NoteChunk(last, *next);
  WriteTo(next, 0);
  AppendThreadRecord();
  return true;
}

void ThreadWriter::WriteTo(BlockHeader* chunk, std::size_t filler) noexcept {
  out_.Reset(chunk, buffer_->block_bytes(), filler);
  if (chunk == nullptr) return;
  chunk_home_ = HomeBlockField::Pack(static_cast<std::uint32_t>(buffer_->IndexOf(chunk))) |
                HomeSequenceField::Pack(static_cast<std::uint32_t>(chunk->sequence));
}

bool ThreadWriter::AddTable(std::size_t place) noexcept {
  BlockHeader*& table = lane_.tables[place];
  if (table == nullptr) {
    table = buffer_->ClaimTable(epoch(), place);
    if (table == nullptr) return false;
    Label(*table, BlockUse::kOpenSpans, place, 0);
  }
  // A ring takes back the tables of threads that have ended.
  if (place == 0 && !buffer_->recycles()) loss_ = &table->loss;
  return true;
}

void ThreadWriter::Label(BlockHeader& block, BlockUse use, Word sequence,
                         Word events_before) const noexcept {
  constexpr auto kRelease = std::memory_order_release;
  const Word generation = (block.state + GenerationField::Pack(1)) & GenerationField::kMask;
  block.lane.store(lane_.number, kRelease);
  block.sequence.store(sequence, kRelease);
  block.used.store(0, kRelease);
  block.events_before.store(events_before, kRelease);
  block.sealed_at.store(0, kRelease);
  ClearLoss(block.loss);
  block.state.store(EpochField::Pack(epoch()) | generation | UseField::Pack(use), kRelease);
}

void ThreadWriter::EnterLane() noexcept {
  const std::optional<Lane> lane = buffer_->TakeLane(slot_);
  has_lane_ = lane.has_value();
  lane_ = lane.value_or(Lane{});
  full_ = false;
  WriteTo(lane_.chunk, lane_.chunk_filler);
  if (has_lane_ && AddTable(0)) {
    WriteThreadRecord();
  } else {
    BecomeFull();
  }
}

// The blocks stay readable, for readers that have yet to copy them.
void ThreadWriter::LeaveLane() noexcept {
  if (!std::exchange(has_lane_, false)) return;
  for (BlockHeader* const table : lane_.tables) {
    if (table != nullptr) table->state = WithUse(table->state, BlockUse::kLeftSpans);
  }
  if (BlockHeader* const chunk = out_.chunk())
    chunk->state = WithUse(chunk->state, BlockUse::kSealedChunk);
}

void ThreadWriter::BecomeFull() noexcept {
  full_ = true;
  out_.RefuseMore();
  free_entry_ = 0;
}

// A ring may have a block or a lane to spare again. This asks only now and then, because asking
// takes far longer than dropping an event.
void ThreadWriter::TryToRecover() noexcept {
  constexpr std::uint32_t kCallsPerTry = 64;
  if (++calls_while_full_ % kCallsPerTry != 0 || !buffer_->recycles()) return;
  if (!has_lane_) return EnterLane();
  full_ = false;
  if (!NextChunk()) return;
  free_entry_ = 0;
  for (std::size_t i = 0; i < entry_count_; ++i) {
    if (EntryAt(i).start.load(std::memory_order_relaxed) == 0) ReleaseEntry(EntryAt(i));
  }
  // Spans that ended while it was full look as if they ended elsewhere. This has them looked for.
  --foreign_ends_seen_;
}

}  // namespace stepscope::internal::profiler
