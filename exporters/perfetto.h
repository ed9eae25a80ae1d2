#pragma once

#include "base/sink.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// Writes Perfetto's own format, as track events. It is a stream of packets, with no size limit.
void WritePerfetto(const Trace& trace, base::Sink& sink);

}  // namespace stepscope::internal::exporters
