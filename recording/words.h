// A recording is made of 64-bit words, most of which pack several fields.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

namespace stepscope::internal::recording {

using Word = std::uint64_t;
static_assert(std::endian::native == std::endian::little);

/// A word that one thread writes while others read it.
using SharedWord = std::atomic<Word>;
static_assert(SharedWord::is_always_lock_free && sizeof(SharedWord) == sizeof(Word));

/// These write and read the words of a chunk that a ring may reuse while a reader copies it. With
/// release and acquire, a reader that sees a word of the block's next use also sees the block's new
/// state, and so knows to throw its copy away.
inline void StoreWord(Word& word, Word value) noexcept {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}
inline Word LoadWord(const Word& word) noexcept { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }

/// `kWidth` bits of a word, starting at bit `kShift`.
template <typename Value, unsigned kShift, unsigned kWidth>
struct Field {
  static constexpr Word kMax = (Word{1} << kWidth) - 1;
  static constexpr Word kMask = kMax << kShift;

  static constexpr Word Pack(Value value) { return static_cast<Word>(value) << kShift; }
  static constexpr Value Of(Word word) { return static_cast<Value>((word >> kShift) & kMax); }
};

/// An epoch is one stretch of time in which all threads write to one buffer. A process numbers its
/// epochs from 1, and every block says which epoch it belongs to.
using Epoch = std::uint32_t;

// Several words pair an epoch with a number that has a meaning only in that epoch.
using EpochField = Field<Epoch, 32, 32>;
using SerialField = Field<std::uint32_t, 0, 32>;

}  // namespace stepscope::internal::recording
