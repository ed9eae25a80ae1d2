#pragma once

#include "base/sink.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// Writes a gzipped pprof profile with the count and self time of each stack of spans.
void WritePprof(const Trace& trace, base::Sink& sink);

}  // namespace stepscope::internal::exporters
