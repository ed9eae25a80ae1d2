#pragma once

#include <cstddef>

#include "base/sink.h"
#include "recording/snapshot.h"

namespace stepscope::internal::recording {

/// Lays a snapshot out as a closed recording of at most `max_bytes`, which must be 1 MiB or more.
/// If it would be larger its oldest chunks are left out, and a reader counts them as overwritten.
void WriteRecording(const Snapshot& snapshot, std::size_t max_bytes, base::Sink& sink);

}  // namespace stepscope::internal::recording
