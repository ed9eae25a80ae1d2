#include "profiler/write/trace_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <cerrno>
#include <string>

#include "base/errors.h"
#include "base/host.h"
#include "recording/header.h"

namespace stepscope::internal::profiler {
namespace {

std::uint32_t NextSerial() {
  static std::atomic<std::uint32_t> last{0};
  return ++last;
}

}  // namespace

std::span<std::byte> ReserveAddressSpace(std::size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) {
    const int error_number = errno;
    throw base::SystemError("cannot reserve " + std::to_string(bytes >> 20U) +
                                " MiB to record into (try a lower max_bytes)",
                            error_number);
  }
  // A forked child gets zeros, so the parent pays no copy-on-write faults for having forked.
  madvise(memory, bytes, MADV_WIPEONFORK);
  return {static_cast<std::byte*>(memory), bytes};
}

TraceBuffer::TraceBuffer(std::span<std::byte> bytes, std::size_t blocks_offset,
                         std::size_t block_bytes)
    : bytes_(bytes), blocks_offset_(blocks_offset), block_bytes_(block_bytes) {
  Format();
}

void TraceBuffer::Format() {
  assert(open_epoch() == 0);
  serial_ = NextSerial();
  long_span_ticks_ = std::numeric_limits<Word>::max();
  FormatHeader(bytes_.data(), blocks_offset_, block_bytes_,
               {.pid = static_cast<Word>(getpid()),
                .host = base::HostName(),
                .program = base::ProgramName()});
}

void TraceBuffer::Open(Epoch epoch, base::TickSource tick_source) noexcept {
  assert(epoch != 0 && open_epoch() == 0);
  RecordingHeader& head = header();
  tick_source_ = tick_source;
  head.epoch = epoch;
  head.tick_source = static_cast<Word>(tick_source);
  head.closed = 0;
  head.blocks_in_use = 0;
  ClearLoss(head.loss);
  head.first_anchor.Store(base::ReadAnchor(tick_source));
  NoteTime();
  cursor_ = EpochField::Pack(epoch);
}

void TraceBuffer::Close() noexcept {
  cursor_ = 0;
  NoteTime();
  header().closed = 1;
}

void TraceBuffer::NoteTime() const noexcept {
  RecordingHeader& head = header();
  const Word next = head.later_anchor_count + 1;
  head.later_anchors[next % head.later_anchors.size()].Store(base::ReadAnchor(tick_source()));
  head.later_anchor_count = next;
}

std::optional<std::size_t> TraceBuffer::NextUntried(Epoch epoch) noexcept {
  Word cursor = cursor_;
  while (EpochField::Of(cursor) == epoch && SerialField::Of(cursor) < BlocksWithin(bytes_.size())) {
    if (cursor_.compare_exchange_weak(cursor, cursor + 1)) return SerialField::Of(cursor);
  }
  return std::nullopt;
}

void TraceBuffer::Expose(std::size_t index) const noexcept {
  SharedWord& in_use = header().blocks_in_use;
  Word seen = in_use;
  while (seen <= index && !in_use.compare_exchange_weak(seen, index + 1)) {
  }
}

// Other threads may be adding names. A word that they have not written yet is zero.
std::optional<NameRef> TraceBuffer::FindLiteral(std::string_view name) const noexcept {
  const Word end = header().literal_words_used;
  for (Word offset = 0; offset < end;) {
    const Word* const record = literals() + offset;
    const Word head = LoadWord(*record);
    if (head == 0) break;
    bool same = LengthField::Of(head) == name.size();
    for (std::size_t i = 0; same && i < name.size(); i += sizeof(Word)) {
      Word word = 0;
      name.copy(reinterpret_cast<char*>(&word), sizeof(word), i);
      same = LoadWord(record[1 + (i / sizeof(Word))]) == word;
    }
    if (same) return static_cast<NameRef>(offset);
    offset += RecordWords(head);
  }
  return std::nullopt;
}

std::optional<NameRef> TraceBuffer::AddLiteral(std::string_view name,
                                               bool may_be_there) const noexcept {
  if (name.size() > max_text_bytes()) return std::nullopt;
  const std::size_t words = TextWords(name.size());
  SharedWord& used = header().literal_words_used;
  Word offset = used;
  do {
    if (offset + words > (blocks_offset_ - kLiteralsOffset) / sizeof(Word)) return std::nullopt;
    // Only while there is room: past that, every span of a new name would search the whole table.
    if (std::exchange(may_be_there, false)) {
      if (const std::optional<NameRef> found = FindLiteral(name)) return found;
    }
  } while (!used.compare_exchange_weak(offset, offset + words));
  WriteTextRecord(literals() + offset, name);
  return static_cast<NameRef>(offset);
}

std::string_view TraceBuffer::LiteralAt(NameRef name) const noexcept {
  return TextOfRecord(literals() + name);
}

}  // namespace stepscope::internal::profiler
