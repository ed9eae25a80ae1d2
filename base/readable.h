// Numbers as a terminal shows them.
#pragma once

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

}  // namespace stepscope::internal::base
