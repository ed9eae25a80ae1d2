// What a sorted Trace needs to keep its promises when its source said less.
#pragma once

#include "stepscope/api.h"
#include "stepscope/trace.h"

namespace stepscope::internal::trace {

/// Gives each end of a flow that lies outside every event an instant to belong to.
STEPSCOPE_API void AnchorLooseFlows(Trace& trace);

/// Where `bytes_in_use` is negative, counts the blocks that were seen being allocated.
STEPSCOPE_API void FillInBytesInUse(Trace& trace);

}  // namespace stepscope::internal::trace
