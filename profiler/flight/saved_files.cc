#include "profiler/flight/saved_files.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "base/utc.h"
#include "profiler/write/buffer.h"

namespace stepscope::internal::profiler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "flight-";
constexpr std::string_view kEnding = ".stepscope";
constexpr Epoch kEpoch = 1;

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

struct Block {
  Word lane = 0;
  Word sequence = 0;
  const ChunkCopy* chunk = nullptr;  // or else
  std::vector<const OpenSpanCopy*> open_spans;
};

// Tables first, then chunks from the newest to the oldest, so that the list can be cut anywhere.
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
  header.state =
      WithUse(EpochField::Pack(kEpoch), is_chunk ? BlockUse::kSealedChunk : BlockUse::kLeftSpans);
  header.used = is_chunk ? block.chunk->words.size() : entries.size();
  header.events_before = is_chunk ? block.chunk->events_before : 0;
  WritePadded(sink, BytesOf<BlockHeader>({&header, 1}),
              is_chunk ? BytesOf(block.chunk->words) : BytesOf<OpenSpan>(entries), block_bytes);
}

template <std::size_t kSize>
void CopyText(std::string_view text, std::array<char, kSize>& field) {
  base::CutUtf8(text, kSize - 1).copy(field.data(), kSize - 1);
}

void Describe(const Snapshot& snapshot, RecordingHeader& header) {
  header.magic = kMagic;
  header.version = kFormatVersion;
  header.pid = snapshot.pid;
  CopyText(snapshot.host, header.host);
  CopyText(snapshot.program, header.program);
  CopyText(snapshot.reason, header.reason);
  header.SetDeviceStatus(snapshot.device_status);
  header.epoch = kEpoch;
  header.level = snapshot.level;
  header.tick_source = static_cast<Word>(snapshot.tick_source);
  header.first_anchor.Store(snapshot.first_anchor);
  header.later_anchors[0].Store(snapshot.last_anchor);
  header.closed = 1;
  header.from_ticks = snapshot.from_ticks;
  header.loss.buffer_full = snapshot.loss.buffer_full;
  header.loss.too_deep = snapshot.loss.too_deep;
  header.loss.arguments = snapshot.loss.arguments;
  header.loss.cut_strings = snapshot.loss.cut_strings;
}

// In UTC, to the millisecond, so that names sort by time.
std::string TimeName(std::int64_t unix_ns) {
  const std::tm utc = base::UtcOf(unix_ns);
  std::array<char, 96> text{};  // not strftime(), which takes the lock that UtcOf() avoids
  std::snprintf(text.data(), text.size(), "%04d%02d%02dT%02d%02d%02d.%03dZ", utc.tm_year + 1900,
                utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                static_cast<int>(unix_ns / 1'000'000 % 1000));
  return text.data();
}

// Only names that SaveTriggered() could have given.
bool IsSavedName(std::string_view name) {
  const std::size_t zone = kPrefix.size() + TimeName(0).size() - 1;
  return name.starts_with(kPrefix) && name.ends_with(kEnding) && name.size() > zone &&
         name.substr(zone).starts_with("Z-");
}

void RemoveOldest(const FlightTriggers& triggers, const fs::path& just_saved) {
  std::error_code error;
  std::set<fs::path, std::greater<>> newest_first;
  for (fs::directory_iterator entry(triggers.directory, error), end; entry != end;
       entry.increment(error)) {
    if (IsSavedName(entry->path().filename().native())) newest_first.insert(entry->path());
  }
  newest_first.erase(just_saved);
  std::size_t files = 1;
  std::uintmax_t bytes = fs::file_size(just_saved, error);
  for (const fs::path& path : newest_first) {
    const std::uintmax_t size = fs::file_size(path, error);
    if (error) continue;  // another process has removed it
    bytes += size;
    if (++files > triggers.max_files || bytes > triggers.max_bytes) fs::remove(path, error);
  }
}

// A closed recording of at most `max_bytes`. Its oldest chunks go if it would be larger, and count
// as overwritten.
void WriteRecording(const Snapshot& snapshot, const std::string& path, std::size_t max_bytes) {
  constexpr std::size_t kPage = Recording::kHeaderBytes;
  const std::string_view literals = BytesOf<Word>(snapshot.literals);
  const std::size_t literals_bytes = (literals.size() + kPage - 1) / kPage * kPage;
  std::vector<Block> blocks = BlocksOf(snapshot);
  blocks.resize(std::min<std::size_t>(blocks.size(),
                                      (max_bytes - kPage - literals_bytes) / snapshot.block_bytes));

  RecordingHeader header{};
  Describe(snapshot, header);
  header.literals_offset = kPage;
  header.literals_bytes = literals_bytes;
  header.literal_words_used = snapshot.literals.size();
  header.blocks_offset = kPage + literals_bytes;
  header.block_bytes = snapshot.block_bytes;
  header.blocks_in_use = blocks.size();

  base::AtomicFile file(path, base::AtomicFile::Access::kOwnerOnly);
  WritePadded(file, BytesOf<RecordingHeader>({&header, 1}), {}, kPage);
  WritePadded(file, literals, {}, literals_bytes);
  for (const Block& block : blocks) WriteBlock(file, block, snapshot.block_bytes);
  file.Commit();
}

}  // namespace

std::string SaveTriggered(const Snapshot& snapshot, std::string_view kind,
                          const FlightTriggers& triggers) {
  const fs::path path =
      fs::path(triggers.directory) /
      (std::string(kPrefix) + TimeName(snapshot.last_anchor.unix_ns) + "-" +
       std::to_string(snapshot.pid) + "-" + std::string(kind) + std::string(kEnding));
  base::CreateDirectories(triggers.directory);  // somebody may have tidied up
  WriteRecording(snapshot, path, triggers.max_bytes);
  RemoveOldest(triggers, path);
  return path;
}

}  // namespace stepscope::internal::profiler
