#pragma once

#include <optional>
#include <string_view>

#include "importers/assembler.h"

namespace stepscope::internal::importers {

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }

/// Microseconds in decimal, with or without a fraction and an exponent, as exact picoseconds. No
/// double is involved, so no digit is lost. Magnitudes past 10^24 microseconds are held at that.
std::optional<WideTime> MicrosToPicos(std::string_view text);

}  // namespace stepscope::internal::importers
