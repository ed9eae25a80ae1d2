// Values with units, as flags and environment variables give them. Each throws Error with an
// example of what it takes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// "1.5s", "200ms", "30us", "5ns" or "2m", as nanoseconds.
STEPSCOPE_API std::int64_t ParseDuration(std::string_view text);

/// "4096", "64K", "1.5G" or "64MiB", as bytes. The units are powers of 1024.
STEPSCOPE_API std::uint64_t ParseSize(std::string_view text);

/// The inverses of those two, which round nothing: "1500ms", "64M". They do not throw.
STEPSCOPE_API std::string DurationText(std::int64_t nanos);
STEPSCOPE_API std::string SizeText(std::int64_t bytes);

/// The parts of `list` between its commas. An empty list has none.
std::vector<std::string_view> ItemsOf(std::string_view list);

/// "5%" or "0.05", as a fraction.
STEPSCOPE_API double ParseShare(std::string_view text);

/// "1.5x" or "1.5". It must be above 1.
STEPSCOPE_API double ParseFactor(std::string_view text);

}  // namespace stepscope::internal::base
