// The options of the server and the client, each described once, as those of recording are in
// profiler/control/option_tables.h. The rows point into `options`.
#pragma once

#include "profiler/control/option.h"
#include "stepscope/api.h"
#include "stepscope/client.h"
#include "stepscope/server.h"

namespace stepscope::internal::service {

/// All but the addresses, which each front end spells in its own way, and the registry.
STEPSCOPE_API profiler::OptionTable TableOf(ServerOptions& options);

/// All but the callback.
STEPSCOPE_API profiler::OptionTable TableOf(ClientOptions& options);

/// All but `duration` and `last`, which Python takes in milliseconds as TensorFlow does.
STEPSCOPE_API profiler::OptionTable TableOf(CaptureOptions& options);

}  // namespace stepscope::internal::service
