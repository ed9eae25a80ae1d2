#pragma once

#include <span>
#include <vector>

#include "stepscope/import.h"

namespace stepscope::internal::importers {

/// A trigger's file often holds what its process's ring has overwritten since. Where it does, this
/// cuts the ring to the time after that file, with a note, so that both can be read.
void MakeWayForTriggeredFiles(std::span<ImportedTrace> traces);

/// For each of a directory's traces, whether it repeats events of another that is better to read.
/// A ring is better than a triggered file, that than an export, and that than a merged trace.
std::vector<bool> FindDuplicates(std::span<const ImportedTrace> traces);

}  // namespace stepscope::internal::importers
