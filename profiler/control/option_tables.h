// The options of recording, each described once. Their defaults are in the public structs.
//
// To add an option, give its struct a member and option_tables.cc a row. The environment, C, Python
// and the command then offer it. tests/interop/python/test_options.py fails until Python's type
// annotations and the manual name it too.
#pragma once

#include <cstdint>

#include "profiler/control/option.h"
#include "stepscope/api.h"
#include "stepscope/profiler.h"

namespace stepscope::internal::profiler {

/// The size of a recording in memory.
inline constexpr Option::Range kRecordingBytesRange{.least = 1 << 20,
                                                    .most = std::int64_t{256} << 30};

/// Up to a year, so that a sum of a few times and a reading of the clock cannot overflow.
inline constexpr Option::Range kDurationRange{
    .least = 0, .most = std::chrono::nanoseconds(std::chrono::hours(24 * 365)).count()};

/// The rows point into `options`, and cover the structs that are nested in it.
STEPSCOPE_API OptionTable TableOf(GpuOptions& options);
STEPSCOPE_API OptionTable TableOf(ProfilerOptions& options);
STEPSCOPE_API OptionTable TableOf(FlightTriggers& options);
STEPSCOPE_API OptionTable TableOf(FlightRecorderOptions& options);
STEPSCOPE_API OptionTable TableOf(Identity& options);

/// The row that all ways of recording share.
STEPSCOPE_API Option LevelOption(int& level);

/// Each throws Error if an option is out of range or at odds with another.
STEPSCOPE_API void CheckOptions(ProfilerOptions options);
STEPSCOPE_API void CheckOptions(FlightRecorderOptions options);
STEPSCOPE_API void CheckOptions(Identity options);

/// Whether a trigger is switched on that has no directory to save into.
STEPSCOPE_API bool LacksDirectory(const FlightTriggers& triggers);

}  // namespace stepscope::internal::profiler
