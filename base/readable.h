// Numbers and sentences as a terminal shows them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// Three significant digits and a unit: "812 ns", "1.25 ms".
STEPSCOPE_API std::string FormatDuration(double nanos);
std::string Time(auto nanos) { return FormatDuration(static_cast<double>(nanos)); }

/// The unit of all times in JSON.
double Micros(auto nanos) { return static_cast<double>(nanos) / 1000; }

/// "1 span", "2 spans".
STEPSCOPE_API std::string Counted(std::uint64_t count, std::string_view noun);

/// "512 B", "1.50 MiB".
STEPSCOPE_API std::string FormatBytes(std::int64_t bytes);

/// `sentence` made safe for a terminal, as whole lines that are broken between words. The
/// first is to follow `taken` columns of something else, and the others are indented.
STEPSCOPE_API std::string Wrapped(std::string_view sentence, std::size_t width,
                                  std::size_t taken = 0, std::size_t indent = 2);

}  // namespace stepscope::internal::base
