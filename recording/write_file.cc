#include "recording/write_file.h"

#include <algorithm>
#include <cassert>
#include <string>
#include <vector>

#include "recording/header.h"

namespace stepscope::internal::recording {
namespace {

// A file has only one epoch, so any number will do.
constexpr Epoch kFileEpoch = 1;

template <typename Item>
std::string_view BytesOf(std::span<const Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

void WritePadded(base::Sink& sink, std::string_view first, std::string_view second,
                 std::size_t size) {
  std::string block(size, '\0');
  second.copy(&block[first.copy(block.data(), size)], size - first.size());
  sink.Write(block);
}

// A block to write: a chunk or, if `chunk` is null, a table of `open_spans`.
struct Block {
  Word lane = 0;
  Word sequence = 0;
  const ChunkCopy* chunk = nullptr;
  std::vector<const OpenSpanCopy*> open_spans;
};

// The tables come first, and then the chunks from the newest to the oldest, so that cutting the
// list short anywhere loses only the oldest events. An active chunk is sealed at 0, which counts as
// newest.
std::vector<Block> BlocksOf(const Snapshot& snapshot) {
  const std::size_t per_table = (snapshot.block_bytes / sizeof(OpenSpan)) - 1;
  std::vector<Block> blocks;
  for (const auto& [number, lane] : snapshot.lanes) {
    std::size_t count = 0;
    for (const auto& [entry, open] : lane.open_spans) {
      if (count % per_table == 0)
        blocks.push_back({.lane = number, .sequence = count / per_table, .open_spans = {}});
      blocks.back().open_spans.push_back(&open);
      ++count;
    }
    for (const auto& [sequence, chunk] : lane.chunks) {
      blocks.push_back({.lane = number, .sequence = sequence, .chunk = &chunk, .open_spans = {}});
    }
  }
  std::ranges::stable_sort(blocks, std::greater(), [](const Block& block) {
    return std::pair(block.chunk == nullptr,
                     block.chunk == nullptr ? 0 : block.chunk->sealed_at - 1);
  });
  return blocks;
}

void WriteBlock(base::Sink& sink, const Block& block, std::size_t block_bytes) {
  BlockHeader header{};
  header.lane = block.lane;
  header.sequence = block.sequence;
  std::vector<OpenSpan> entries(block.open_spans.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const OpenSpanCopy& open = *block.open_spans[i];
    entries[i].start = open.start;
    entries[i].head = open.head;
    entries[i].end = open.end == 0 ? kStillOpen : open.end;
    entries[i].step_number = open.step_number;
    entries[i].name_home = open.name_home;
    open.name.StoreIn(entries[i]);
  }
  const bool is_chunk = block.chunk != nullptr;
  header.state = WithUse(EpochField::Pack(kFileEpoch),
                         is_chunk ? BlockUse::kSealedChunk : BlockUse::kLeftSpans);
  header.used = is_chunk ? block.chunk->words.size() : entries.size();
  header.events_before = is_chunk ? block.chunk->events_before : 0;
  WritePadded(sink, BytesOf<BlockHeader>({&header, 1}),
              is_chunk ? BytesOf(block.chunk->words) : BytesOf<OpenSpan>(entries), block_bytes);
}

void FillIn(RecordingHeader& header, const Snapshot& snapshot) {
  StoreMetadata(header, EncodeMetadata(snapshot.metadata));
  header.epoch = kFileEpoch;
  header.level = snapshot.level;
  header.tick_source = static_cast<Word>(snapshot.tick_source);
  header.first_anchor.Store(snapshot.first_anchor);
  header.later_anchors[0].Store(snapshot.last_anchor);
  header.closed = 1;
  header.from_ticks = snapshot.from_ticks;
  header.literal_words_used = snapshot.literals.size();
  header.loss.buffer_full = snapshot.loss.buffer_full;
  header.loss.too_deep = snapshot.loss.too_deep;
  header.loss.arguments = snapshot.loss.arguments;
  header.loss.cut_strings = snapshot.loss.cut_strings;
  header.overwritten_lanes = snapshot.loss.overwritten;
}

}  // namespace

void WriteRecording(const Snapshot& snapshot, std::size_t max_bytes, base::Sink& sink) {
  constexpr std::size_t kPage = 4096;
  const std::string_view literals = BytesOf<Word>(snapshot.literals);
  const std::size_t literals_bytes = (literals.size() + kPage - 1) / kPage * kPage;
  const std::size_t blocks_offset = kLiteralsOffset + literals_bytes;
  assert(max_bytes >= blocks_offset);
  std::vector<Block> blocks = BlocksOf(snapshot);
  blocks.resize(
      std::min<std::size_t>(blocks.size(), (max_bytes - blocks_offset) / snapshot.block_bytes));

  std::vector<Word> front(kLiteralsOffset / sizeof(Word));
  RecordingHeader& header =
      FormatHeader(reinterpret_cast<std::byte*>(front.data()), blocks_offset, snapshot.block_bytes,
                   {.pid = snapshot.pid, .host = snapshot.host, .program = snapshot.program});
  FillIn(header, snapshot);
  header.blocks_in_use = blocks.size();

  sink.Write(BytesOf<Word>(front));
  WritePadded(sink, literals, {}, literals_bytes);
  for (const Block& block : blocks) WriteBlock(sink, block, snapshot.block_bytes);
}

}  // namespace stepscope::internal::recording
