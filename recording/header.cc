#include "recording/header.h"

#include <cassert>

#include "base/text.h"

namespace stepscope::internal::recording {
namespace {

template <std::size_t kSize>
void CopyText(std::string_view text, std::array<char, kSize>& field) noexcept {
  base::CutUtf8(text, kSize - 1).copy(field.data(), kSize - 1);
}

}  // namespace

RecordingHeader& FormatHeader(std::byte* start, std::size_t blocks_offset, std::size_t block_bytes,
                              const ProcessName& process) noexcept {
  assert(blocks_offset >= kLiteralsOffset && blocks_offset % sizeof(BlockHeader) == 0);
  auto& header = *reinterpret_cast<RecordingHeader*>(start);
  header.version = kFormatVersion;
  header.metadata_offset = kMetadataOffset;
  header.metadata_slot_bytes = kMetadataSlotBytes;
  header.literals_offset = kLiteralsOffset;
  header.literals_bytes = blocks_offset - kLiteralsOffset;
  header.blocks_offset = blocks_offset;
  header.block_bytes = block_bytes;
  header.pid = process.pid;
  CopyText(process.host, header.host);
  CopyText(process.program, header.program);
  header.magic = kMagic;
  return header;
}

void StoreMetadata(RecordingHeader& header, std::string_view message) noexcept {
  assert(message.size() <= kMetadataSlotBytes - sizeof(Word));
  // The offsets are our constants and not the header's, which another process could overwrite.
  const Word next = header.metadata_count + 1;
  Word* out = reinterpret_cast<Word*>(&header) +
              ((kMetadataOffset + (next % 2 * kMetadataSlotBytes)) / sizeof(Word));
  StoreWord(*out, message.size());
  while (!message.empty()) {
    Word word = 0;
    message.remove_prefix(message.copy(reinterpret_cast<char*>(&word), sizeof(word)));
    StoreWord(*++out, word);
  }
  header.metadata_count = next;
}

}  // namespace stepscope::internal::recording
