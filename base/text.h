// Users' names may hold any bytes. These make them fit for a format or a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// The longest prefix of at most `max_bytes` that does not end inside a character.
STEPSCOPE_API std::string_view CutUtf8(std::string_view text, std::size_t max_bytes) noexcept;

/// `text` with U+FFFD for each ill-formed sequence of bytes.
STEPSCOPE_API std::string ToValidUtf8(std::string_view text);

/// The number of code points in `text`, which must be valid UTF-8.
std::size_t CountCodePoints(std::string_view text);

/// `text` as a JSON string, quotes included.
STEPSCOPE_API std::string ToJsonString(std::string_view text);

/// The same in printable ASCII alone, and with short escapes such as `\n` where JSON has them.
std::string ToAsciiJsonString(std::string_view text);

/// `text` with `\xNN` for each byte of anything that a terminal could act on: control characters,
/// direction overrides and ill-formed UTF-8.
STEPSCOPE_API std::string ToTerminalText(std::string_view text);

/// The shortest decimal that reads back as `value`, in any locale; "nan", "inf" or "-inf"
/// otherwise.
STEPSCOPE_API std::string ToDecimal(double value);

}  // namespace stepscope::internal::base
