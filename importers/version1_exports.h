#pragma once

#include "stepscope/trace.h"

namespace stepscope::internal::importers {

/// stepscope 0.1 exported a process's ending and trigger only in the metadata, and after a merge
/// under keys such as "rank 0: ending" that the names of its processes start like. This fills in
/// the processes' members from those. Call it only on our own exports.
void TranslateVersion1Export(Trace& trace);

}  // namespace stepscope::internal::importers
