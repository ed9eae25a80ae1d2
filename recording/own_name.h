#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "base/text.h"
#include "recording/layout.h"

namespace stepscope::internal::recording {

/// An open span's own copy of its run-time name, which outlasts the chunk that defined the name.
class OwnName {
 public:
  OwnName() = default;
  explicit OwnName(const OpenSpan& entry) noexcept {
    std::ranges::copy(entry.name, words_.begin());
  }

  /// Keeps as much of a kText record as `entry` has room for.
  static void Store(const Word* text_record, OpenSpan& entry) noexcept {
    const std::size_t words = std::min(TextWords(LengthField::Of(*text_record)), entry.name.size());
    for (std::size_t i = 0; i < words; ++i) {
      entry.name[i].store(text_record[i], std::memory_order_release);
    }
  }

  void StoreIn(OpenSpan& entry) const noexcept { std::ranges::copy(words_, entry.name.begin()); }

  [[nodiscard]] bool is_cut() const noexcept { return LengthField::Of(words_[0]) > kOpenNameBytes; }

  /// The size of the record that it was cut from.
  [[nodiscard]] std::size_t whole_words() const noexcept {
    return TextWords(LengthField::Of(words_[0]));
  }

  [[nodiscard]] std::string_view text() const noexcept {
    if (!is_cut()) return TextOfRecord(words_.data());
    // The last byte only tells whether the one before it ends a character.
    return base::CutUtf8({reinterpret_cast<const char*>(&words_[1]), kOpenNameBytes},
                         kOpenNameBytes - 1);
  }

 private:
  std::array<Word, TextWords(kOpenNameBytes)> words_{};
};

}  // namespace stepscope::internal::recording
