#pragma once

#include <vector>

#include "recording/snapshot.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// The trace in snapshots of one process that follow each other in time. Records that make no sense
/// are skipped, and counted as unreadable.
Trace Decode(std::vector<Snapshot> snapshots);

Trace Decode(Snapshot snapshot);

}  // namespace stepscope::internal::recording
