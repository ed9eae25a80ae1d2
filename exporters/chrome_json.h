#pragma once

#include "base/sink.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// Writes the Chrome trace event format, as an object with one event on each line.
void WriteChromeJson(const Trace& trace, base::Sink& sink);

}  // namespace stepscope::internal::exporters
