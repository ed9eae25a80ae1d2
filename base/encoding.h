// Turns UTF-16 and UTF-32 into UTF-8. A unit that is part of no character becomes U+FFFD.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "stepscope/api.h"

namespace stepscope::internal::base {

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

struct Encoding {
  std::size_t unit_bytes = 1;  ///< 1, 2 or 4, for UTF-8, UTF-16 and UTF-32.
  bool big_endian = false;
};

/// What the byte order mark in a file's first four bytes says. With no mark, it is UTF-8.
STEPSCOPE_API Encoding EncodingOf(std::string_view head);

/// Removes text from `bytes` and returns it as UTF-8. In UTF-16 and UTF-32, a character that the
/// end cuts into is left in `bytes`, so that a file can be converted piece by piece.
STEPSCOPE_API std::string TakeAsUtf8(std::string_view& bytes, Encoding encoding);

/// A text file in the encoding that its byte order mark gives, as UTF-8 with no mark.
STEPSCOPE_API std::string FileTextToUtf8(std::string_view file);

/// Wide text is UTF-32 on Linux.
STEPSCOPE_API std::string WideToUtf8(std::wstring_view text);

/// The units in the character that `units` starts with, or 0 if it starts with a lone surrogate.
STEPSCOPE_API std::size_t Utf16CharacterLength(std::u16string_view units) noexcept;

}  // namespace stepscope::internal::base
