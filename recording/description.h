// Puts what a recording says about itself into its trace.
#pragma once

#include "recording/metadata.h"
#include "recording/snapshot.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Gives an empty trace its host, its metadata and the process that recorded it.
void DescribeProcess(const Snapshot& snapshot, Trace& trace);

/// Adds a source's notes and attributes.
void DescribeSource(const SourceStatus& status, Trace& trace);

/// Gives every process of the trace, and so every device, the identity in `metadata`.
void Identify(const Metadata& metadata, Trace& trace);

Trace::Value ToTraceValue(const SourceStatus::Value& value, Trace& trace);

}  // namespace stepscope::internal::recording
