#include "recording/view.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>
#include <unordered_map>

#include "recording/version1.h"
#include "stepscope/error.h"

namespace stepscope::internal::recording {
namespace {

bool IsChunk(Word state) {
  const BlockUse use = UseField::Of(state);
  return use == BlockUse::kActiveChunk || use == BlockUse::kSealedChunk;
}

// Whether the block is still the chunk that it was, even if it has been sealed since.
bool IsSameChunk(const BlockHeader& block, Word earlier_state) {
  const Word state = block.state;
  return IsChunk(state) && ((state ^ earlier_state) & ~UseField::kMask) == 0;
}

std::optional<OpenSpanCopy> CopyIfOpen(const OpenSpan& entry, Epoch epoch) {
  OpenSpanCopy copy;
  copy.start = entry.start;
  if (copy.start == 0) return std::nullopt;
  copy.head = entry.head;
  const Word end = entry.end;
  copy.end = (end & kStillOpen) != 0 ? 0 : end;
  copy.step_number = entry.step_number;
  copy.name_home = entry.name_home;
  copy.name = OwnName(entry);
  copy.late_end_id = LateEndId(epoch, &entry);
  if (entry.start != copy.start) return std::nullopt;
  return copy;
}

void AddLoss(const LossCounters& counters, Trace::Loss& loss) {
  loss.buffer_full += counters.buffer_full;
  loss.too_deep += counters.too_deep;
  loss.arguments += counters.arguments;
  loss.cut_strings += counters.cut_strings;
}

base::ClockAnchor Checked(const base::ClockAnchor& anchor) {
  constexpr std::int64_t kMost = std::int64_t{7} << 60U;  // leaves room to add any duration
  if (anchor.monotonic_ns < 0 || anchor.monotonic_ns > kMost / 2 || anchor.unix_ns < 0 ||
      anchor.unix_ns > kMost) {
    throw Error(ErrorCode::kDataLoss, "this recording's clock is damaged");
  }
  return anchor;
}

}  // namespace

RecordingView::RecordingView(std::span<const std::byte> bytes)
    : header_(reinterpret_cast<const CommonHeader*>(bytes.data())) {
  if (bytes.size() < 2 * sizeof(Word) ||
      std::memcmp(bytes.data(), kMagic.data(), kMagic.size()) != 0) {
    throw Error(ErrorCode::kInvalidArgument, "this is not a stepscope recording");
  }
  version_ = header_->version;
  if (version_ == 0 || version_ > kFormatVersion) {
    throw Error(ErrorCode::kUnimplemented,
                "this recording has format version " + std::to_string(version_) +
                    ", and this stepscope reads versions 1 to " + std::to_string(kFormatVersion) +
                    (version_ == 0 ? "" : "; read it with a newer stepscope"));
  }
  const auto damaged = [] {
    return Error(ErrorCode::kDataLoss, "this recording's header is damaged or cut short");
  };
  if (bytes.size() < (version_ == 1 ? sizeof(Version1Header) : sizeof(RecordingHeader)))
    throw damaged();
  const Word literals_offset = header_->literals_offset;
  const Word literals_bytes = header_->literals_bytes;
  const Word blocks_offset = header_->blocks_offset;
  block_bytes_ = header_->block_bytes;
  if (blocks_offset > bytes.size() || literals_offset > blocks_offset ||
      literals_bytes > blocks_offset - literals_offset || literals_offset % sizeof(Word) != 0 ||
      block_bytes_ == 0 || block_bytes_ > kInChunk * sizeof(Word) ||
      blocks_offset % sizeof(BlockHeader) != 0 || block_bytes_ % sizeof(BlockHeader) != 0) {
    throw damaged();
  }
  literals_ = {reinterpret_cast<const Word*>(bytes.data() + literals_offset),
               std::min<Word>(literals_bytes / sizeof(Word), kInChunk)};
  blocks_ = bytes.data() + blocks_offset;
  block_count_ = (bytes.size() - blocks_offset) / block_bytes_;

  if (version_ == 1) return;
  const auto& header = static_cast<const RecordingHeader&>(*header_);
  const Word metadata_offset = header.metadata_offset;
  const Word slot_bytes = header.metadata_slot_bytes;
  if (metadata_offset > literals_offset || slot_bytes > (literals_offset - metadata_offset) / 2 ||
      slot_bytes == 0 || (metadata_offset | slot_bytes) % sizeof(Word) != 0) {
    throw damaged();
  }
  metadata_slots_ = {reinterpret_cast<const Word*>(bytes.data() + metadata_offset),
                     2 * slot_bytes / sizeof(Word)};
}

Metadata RecordingView::ReadMetadata() const {
  if (version_ == 1) return MetadataOf(static_cast<const Version1Header&>(*header_));
  const SharedWord& count = static_cast<const RecordingHeader*>(header_)->metadata_count;
  const std::size_t slot_words = metadata_slots_.size() / 2;
  std::vector<Word> words;
  Word length = 0;
  // A slot is rewritten only after the count has moved on to the other one.
  for (int i = 0; i < CommonHeader::kReadTries; ++i) {
    const Word before = count;
    const std::span<const Word> slot = metadata_slots_.subspan(before % 2 * slot_words, slot_words);
    length = std::min<Word>(LoadWord(slot[0]), slot.size_bytes() - sizeof(Word));
    words.resize((length + sizeof(Word) - 1) / sizeof(Word));
    std::ranges::transform(slot.subspan(1, words.size()), words.begin(), LoadWord);
    if (count == before) break;
  }
  return DecodeMetadata({reinterpret_cast<const char*>(words.data()), length});
}

Word RecordingView::OverwrittenLanes() const {
  return version_ == 1 ? static_cast<const Version1Header*>(header_)->overwritten_lanes
                       : static_cast<const RecordingHeader*>(header_)->overwritten_lanes;
}

// Calls visit(block, state) for each block of the header's epoch.
template <typename Visit>
void RecordingView::ForEachBlock(const Visit& visit) const {
  const Word count = std::min<Word>(header_->blocks_in_use, block_count_);
  for (Word i = 0; i < count; ++i) {
    const auto& block = *reinterpret_cast<const BlockHeader*>(blocks_ + (i * block_bytes_));
    const Word state = block.state;
    if (EpochField::Of(state) == header_->epoch) visit(block, state);
  }
}

// The items that follow a block's header and that it has published.
template <typename Item>
std::span<const Item> RecordingView::Published(const BlockHeader& block) const {
  const Word capacity = (block_bytes_ - sizeof(BlockHeader)) / sizeof(Item);
  return {reinterpret_cast<const Item*>(&block + 1), std::min<Word>(block.used, capacity)};
}

void RecordingView::ReadHeader(Snapshot& snapshot) const {
  const CommonHeader& header = *header_;
  snapshot.pid = header.pid;
  snapshot.host = UpToNul(header.host);
  snapshot.program = UpToNul(header.program);
  snapshot.metadata = ReadMetadata();
  snapshot.epoch = static_cast<Epoch>(header.epoch);
  snapshot.level = header.level;
  snapshot.block_bytes = block_bytes_;
  snapshot.closed = header.closed != 0;
  snapshot.tick_source = header.tick_source == static_cast<Word>(base::TickSource::kTsc)
                             ? base::TickSource::kTsc
                             : base::TickSource::kMonotonic;
  snapshot.first_anchor = Checked(header.first_anchor.Load());
  snapshot.last_anchor = Checked(header.LastAnchor());
  snapshot.to_ticks = snapshot.closed ? snapshot.last_anchor.ticks : 0;
}

void RecordingView::ReadState(Snapshot& snapshot) const {
  ReadHeader(snapshot);
  snapshot.loss = {};
  AddLoss(header_->loss, snapshot.loss);
  for (auto& [number, lane] : snapshot.lanes) lane.open_spans.clear();
  ForEachBlock([&](const BlockHeader& block, Word state) {
    const BlockUse use = UseField::Of(state);
    if (use != BlockUse::kOpenSpans && use != BlockUse::kLeftSpans) return;
    const Word lane = block.lane;
    std::vector<OpenSpanCopy> open;
    for (const OpenSpan& entry : Published<OpenSpan>(block)) {
      if (const auto copy = CopyIfOpen(entry, EpochField::Of(state))) open.push_back(*copy);
    }
    // A ring may have taken the table back meanwhile.
    if (const Word now = block.state; now != state && now != WithUse(state, BlockUse::kLeftSpans))
      return;
    AddLoss(block.loss, snapshot.loss);
    for (const OpenSpanCopy& copy : open)
      snapshot.lanes[lane].open_spans[EntryField::Of(copy.head)] = copy;
  });
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a generic lambda uses `this`
std::vector<RecordingView::Listed> RecordingView::List(
    const std::function<bool(const Listed&)>& wanted) const {
  const auto for_each_chunk = [&](const auto& visit) {
    ForEachBlock([&](const BlockHeader& block, Word state) {
      if (!IsChunk(state)) return;
      const Listed listed{.block = &block,
                          .state = state,
                          .lane = block.lane,
                          .sequence = block.sequence,
                          .sealed_at = block.sealed_at};
      if (IsSameChunk(block, state) && wanted(listed)) visit(listed);
    });
  };
  // A single pass could miss a chunk that is begun in a block which it has passed, and yet find the
  // lane's next chunk further on. So the first pass only fixes the last chunk of each lane.
  std::unordered_map<Word, Word> newest;
  for_each_chunk([&](const Listed& listed) {
    newest[listed.lane] = std::max(newest[listed.lane], listed.sequence);
  });
  std::vector<Listed> chunks;
  if (newest.empty()) return chunks;
  for_each_chunk([&](const Listed& listed) {
    const auto last = newest.find(listed.lane);
    if (last != newest.end() && listed.sequence <= last->second) chunks.push_back(listed);
  });
  std::ranges::sort(chunks, {}, [](const Listed& c) { return std::tuple(c.lane, c.sequence); });
  return chunks;
}

std::optional<ChunkCopy> RecordingView::CopyChunk(const Listed& listed) const {
  const BlockHeader& block = *listed.block;
  // This is read first: once it is set, the chunk has all its words.
  const Word sealed_at = block.sealed_at;
  const std::span<const Word> words = Published<Word>(block);
  const std::shared_ptr<Word[]> storage = std::make_shared_for_overwrite<Word[]>(words.size());
  std::ranges::transform(words, storage.get(), LoadWord);
  const Word events_before = block.events_before;
  if (!IsSameChunk(block, listed.state)) return std::nullopt;
  return ChunkCopy{.events_before = events_before,
                   .sealed_at = sealed_at,
                   .words = {storage.get(), words.size()},
                   .storage = storage};
}

void RecordingView::ReadLiterals(Snapshot& snapshot) const {
  snapshot.literals.resize(std::min<Word>(header_->literal_words_used, literals_.size()));
  std::ranges::transform(literals_.first(snapshot.literals.size()), snapshot.literals.begin(),
                         LoadWord);
}

Snapshot RecordingView::Copy(Word since_ticks) const {
  // If a writer goes right round the ring while this thread is stalled, the records of spans that
  // were seen open are gone, and those spans would look unfinished. Then the copy is made again.
  constexpr int kTries = 5;
  Snapshot snapshot;
  for (int i = 0; i < kTries; ++i) {
    snapshot = {};
    // The open spans' records will go into their lane's active chunk, or into a later one.
    std::map<Word, Word> active;
    for (const Listed& listed : List([](const Listed& each) { return each.sealed_at == 0; }))
      active[listed.lane] = listed.sequence;
    ReadState(snapshot);
    std::vector<Listed> chunks = List([&](const Listed& listed) {
      return listed.sealed_at == 0 || listed.sealed_at >= since_ticks;
    });
    // Newest first: once a chunk is found gone, so are all before it, and no gap is left. The lanes
    // take turns, so that none is lapped while another's old chunks are copied.
    std::unordered_map<Word, Word> newest;
    for (const Listed& listed : chunks) newest[listed.lane] = listed.sequence;
    std::ranges::sort(chunks, {}, [&](const Listed& c) { return newest[c.lane] - c.sequence; });
    for (const Listed& listed : chunks) {
      LaneSnapshot& lane = snapshot.lanes[listed.lane];
      if (std::optional<ChunkCopy> copy = CopyChunk(listed)) lane.chunks[listed.sequence] = *copy;
    }
    const auto was_lapped = [&](const auto& entry) {
      const auto& [number, lane] = entry;
      return !lane.open_spans.empty() &&
             (lane.chunks.empty() ||
              (active.contains(number) && lane.chunks.begin()->first > active[number]));
    };
    if (std::ranges::none_of(snapshot.lanes, was_lapped)) break;
  }
  ReadLiterals(snapshot);
  snapshot.from_ticks = std::max(since_ticks, header_->from_ticks);
  if (snapshot.from_ticks != 0) {
    snapshot.from_ticks = std::max(snapshot.from_ticks, snapshot.first_anchor.ticks);
    snapshot.earlier = Earlier::kClipped;
  } else {
    snapshot.loss.overwritten = OverwrittenLanes();
  }
  return snapshot;
}

Snapshot RecordingView::Borrow() const {
  Snapshot snapshot;
  ReadState(snapshot);
  for (const Listed& listed : List([](const Listed&) { return true; })) {
    snapshot.lanes[listed.lane].chunks[listed.sequence] = {
        .events_before = listed.block->events_before,
        .sealed_at = listed.sealed_at,
        .words = Published<Word>(*listed.block),
        .storage = nullptr};
  }
  ReadLiterals(snapshot);
  snapshot.from_ticks = snapshot.first_anchor.ticks;
  return snapshot;
}

}  // namespace stepscope::internal::recording
