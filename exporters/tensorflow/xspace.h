#pragma once

#include "base/sink.h"
#include "exporters/tensorflow/xspace_planes.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// Writes an XSpace message with what XProf needs to find steps, ops and memory in it.
void WriteXSpace(const Trace& trace, base::Sink& sink);

/// The same for one host or rank of the trace.
void WriteXSpaceOf(const Trace& trace, const Origin& origin, base::Sink& sink);

}  // namespace stepscope::internal::exporters
