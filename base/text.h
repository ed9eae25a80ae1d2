// Users' names may hold any bytes. These make them fit for a format or a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// The length of the well-formed UTF-8 character that `text` starts with, or 0 if there is none.
STEPSCOPE_API std::size_t Utf8CharacterLength(std::string_view text) noexcept;

/// The longest prefix of at most `max_bytes` that does not end inside a character.
STEPSCOPE_API std::string_view CutUtf8(std::string_view text, std::size_t max_bytes) noexcept;

/// `text` with U+FFFD for each byte that is not part of a well-formed character.
STEPSCOPE_API std::string ToValidUtf8(std::string_view text);

/// A byte left over at the end is dropped.
STEPSCOPE_API std::string Utf16ToUtf8(std::string_view file, bool big_endian);

/// A text file as editors and shells save it, in plain UTF-8: a byte order mark is dropped, and
/// UTF-16 that starts with one is converted.
STEPSCOPE_API std::string FileTextToUtf8(std::string_view file);

/// `text` as a JSON string, quotes included.
STEPSCOPE_API std::string ToJsonString(std::string_view text);

/// `text` with `\xNN` for each byte of anything that a terminal could act on: control characters,
/// direction overrides and ill-formed UTF-8.
STEPSCOPE_API std::string ToTerminalText(std::string_view text);

/// The shortest decimal that reads back as `value`, in any locale; "nan", "inf" or "-inf"
/// otherwise.
STEPSCOPE_API std::string ToDecimal(double value);

}  // namespace stepscope::internal::base
