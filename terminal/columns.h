// Measures, cuts, pads and wraps text by the columns that it takes in a terminal. Except for
// Wrapped(), these expect text that base::ToTerminalText() has made safe.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stepscope::internal::terminal {

/// What a reader sees as one character, such as a letter with its accents, a flag or an emoji.
struct Grapheme {
  std::string_view text;
  std::size_t columns = 0;  ///< 0, 1 or 2.
};

/// Its text is empty only if `text` is.
Grapheme FirstGrapheme(std::string_view text);

std::size_t ColumnsOf(std::string_view text);

/// The longest prefix of whole graphemes that fits in `columns`.
std::string_view CutToColumns(std::string_view text, std::size_t columns);

/// `text` with spaces after or before it, so that it takes at least `columns`.
std::string AlignedLeft(std::string_view text, std::size_t columns);
std::string AlignedRight(std::string_view text, std::size_t columns);

/// `sentence` made safe for a terminal, as whole lines that are broken between words. The
/// first is to follow `taken` columns of something else, and the others are indented.
std::string Wrapped(std::string_view sentence, std::size_t width, std::size_t taken = 0,
                    std::size_t indent = 2);

}  // namespace stepscope::internal::terminal
