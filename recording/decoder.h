#pragma once

#include <vector>

#include "recording/extension_decoder.h"
#include "recording/snapshot.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// The trace in snapshots of one process that follow each other in time. A record that makes no
/// sense is skipped and counted as unreadable, and one that `decoders` do not know as unknown.
Trace Decode(std::vector<Snapshot> snapshots,
             const ExtensionDecoders& decoders = BuiltInDecoders());

Trace Decode(Snapshot snapshot, const ExtensionDecoders& decoders = BuiltInDecoders());

}  // namespace stepscope::internal::recording
