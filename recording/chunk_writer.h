#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/hash.h"
#include "recording/layout.h"

namespace stepscope::internal::recording {

/// Appends records to one chunk. For one thread; others may read what it has published.
class ChunkWriter {
 public:
  /// Continues after what `chunk` holds. `filler` is what filler() was when the chunk was last
  /// written to. If `chunk` is null, there is no room.
  void Reset(BlockHeader* chunk, std::size_t block_bytes, std::size_t filler = 0) noexcept {
    chunk_ = chunk;
    begin_ = cursor_ = limit_ = nullptr;
    filler_ = filler;
    recent_texts_.fill(0);
    if (chunk == nullptr) return;
    begin_ = reinterpret_cast<Word*>(chunk + 1);
    cursor_ = begin_ + chunk->used.load(std::memory_order_relaxed);
    limit_ = begin_ + ((block_bytes - sizeof(BlockHeader)) / sizeof(Word));
  }

  /// Leaves no room, and keeps the chunk.
  void RefuseMore() noexcept { limit_ = cursor_; }

  [[nodiscard]] BlockHeader* chunk() const noexcept { return chunk_; }

  /// The words written beyond two for each event. The number of events follows from this, so the
  /// usual span, which is two words, has no counter to update.
  [[nodiscard]] std::size_t filler() const noexcept { return filler_; }
  [[nodiscard]] Word events() const noexcept {
    return (static_cast<Word>(cursor_ - begin_) - filler_) / 2;
  }

  [[nodiscard]] bool HasRoom(std::size_t words) const noexcept {
    return static_cast<std::size_t>(limit_ - cursor_) >= words;
  }

  /// Appends an event's record, for which there must be room, and lets readers see it.
  template <typename... Words>
  void Append(Words... words) noexcept {
    assert(HasRoom(sizeof...(words)));
    if constexpr (sizeof...(words) != 2) filler_ += sizeof...(words) - 2;
    Word* out = cursor_;
    (StoreWord(*out++, static_cast<Word>(words)), ...);
    Publish(out);
  }

  /// The same for a record that is no event.
  template <typename... Words>
  void AppendDetail(Words... words) noexcept {
    Append(words...);
    filler_ += 2;
  }

  /// Appends an extension record, whose head is from ExtensionHead().
  void AppendExtension(Word head, Word start, Word end, std::span<const Word> payload) noexcept {
    assert(HasRoom(RecordWords(head)) && payload.size() == PayloadWordsField::Of(head));
    filler_ += RecordWords(head) - (IsEvent(head) ? 2 : 0);
    Word* out = cursor_;
    for (const Word word : {head, start, end}) StoreWord(*out++, word);
    for (const Word word : payload) StoreWord(*out++, word);
    Publish(out);
  }

  /// Refers to `text` in this chunk, defining it unless that was done recently. There must be room
  /// for TextWords(text.size()).
  NameRef Define(std::string_view text) noexcept {
    assert(HasRoom(TextWords(text.size())));
    std::uint16_t& recent = recent_texts_[base::HashText(text) >> (64 - kHashBits)];
    if (recent != 0 && base::SameText(TextOfRecord(begin_ + recent - 1), text)) {
      return kInChunk | (recent - 1U);
    }
    recent = static_cast<std::uint16_t>(cursor_ - begin_ + 1);
    WriteTextRecord(cursor_, text);
    return PublishText(TextWords(text.size()));
  }

  /// Defines a copy of a kText record of `words` that another thread may overwrite meanwhile, if
  /// is_intact() says afterwards that none did. Returns 0 otherwise.
  template <typename IsIntact>
  NameRef DefineCopy(const Word* record, std::size_t words, const IsIntact& is_intact) noexcept {
    for (std::size_t i = 0; i < words; ++i) StoreWord(cursor_[i], LoadWord(record[i]));
    return is_intact() ? PublishText(words) : 0;
  }

  /// The kText record that Define() gave `name` for, while `chunk` was being written.
  static const Word* TextRecord(const BlockHeader* chunk, NameRef name) noexcept {
    return reinterpret_cast<const Word*>(chunk + 1) + (name & ~kInChunk);
  }

 private:
  static constexpr unsigned kHashBits = 10;

  void Publish(Word* end) noexcept {
    cursor_ = end;
    chunk_->used.store(static_cast<Word>(end - begin_), std::memory_order_release);
  }

  NameRef PublishText(std::size_t words) noexcept {
    const auto offset = static_cast<NameRef>(cursor_ - begin_);
    filler_ += words;
    Publish(cursor_ + words);
    return kInChunk | offset;
  }

  Word* cursor_ = nullptr;
  Word* limit_ = nullptr;
  Word* begin_ = nullptr;
  BlockHeader* chunk_ = nullptr;
  std::size_t filler_ = 0;
  std::array<std::uint16_t, 1U << kHashBits> recent_texts_{};  // Each is an offset plus 1, or 0.
};

}  // namespace stepscope::internal::recording
