// Reads the STEPSCOPE_ variables that switch the flight recorder on. control/option_tables.cc names
// them, and docs/flight-recorder.md describes them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

inline constexpr const char* kFlightDirectoryVariable = "STEPSCOPE_FLIGHT_DIRECTORY";

struct EnvironmentOptions {
  FlightRecorderOptions options;
  std::string directory;  ///< If there is one, every process makes a file of its own in it.
};

/// Says on stderr that a variable is ignored, and why.
STEPSCOPE_API void WarnOfIgnoredVariable(std::string_view problem);

/// Each variable is read by itself: a bad one is reported to `on_ignored` and the others still
/// hold, so the result always passes CheckOptions(). It is nothing if no variable has a good value.
STEPSCOPE_API std::optional<EnvironmentOptions> ReadEnvironment(
    const std::function<const char*(const char*)>& get_variable,
    const std::function<void(std::string_view problem)>& on_ignored = WarnOfIgnoredVariable);

}  // namespace stepscope::internal::profiler
