// The STEPSCOPE_ variables that switch the flight recorder on. docs/flight-recorder.md lists them.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// In this directory every process makes a file of its own.
inline constexpr const char* kFlightDirectoryVariable = "STEPSCOPE_FLIGHT_DIRECTORY";
inline constexpr const char* kFlightBytesVariable = "STEPSCOPE_FLIGHT_BYTES";
inline constexpr const char* kFlightLevelVariable = "STEPSCOPE_FLIGHT_LEVEL";
inline constexpr const char* kFlightStepUsageVariable = "STEPSCOPE_FLIGHT_STEP_USAGE";

struct EnvironmentWishes {
  FlightRecorderOptions options;
  std::string directory;
};

/// Nothing if no variable asks for a recorder. Throws Error, naming the variable, for a bad value.
std::optional<EnvironmentWishes> ReadEnvironment(
    const std::function<const char*(const char*)>& get_variable);

}  // namespace stepscope::internal::profiler
