#pragma once

#include <cstddef>

#include "base/sink.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// pprof spells out each stack in full, so a deeper one loses its middle to keep the file linear.
inline constexpr std::size_t kMaxPprofDepth = 256;

/// Writes a gzipped pprof profile with the count and self time of each stack of spans.
void WritePprof(const Trace& trace, base::Sink& sink);

}  // namespace stepscope::internal::exporters
