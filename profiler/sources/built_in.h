// The one place that knows which sources there are, and which options ask for them.
#pragma once

#include "profiler/control/source.h"
#include "stepscope/flight_recorder.h"
#include "stepscope/profiler.h"

namespace stepscope::internal::profiler {

/// For a session, a capture or a monitor.
Sources SourcesFor(const ProfilerOptions& options);

Sources SourcesFor(const FlightRecorderOptions& options);

}  // namespace stepscope::internal::profiler
