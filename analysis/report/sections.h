// The parts of a Report that are not tables of durations.
#pragma once

#include <vector>

#include "analysis/report/selection.h"
#include "stepscope/report.h"

namespace stepscope::internal::analysis {

std::vector<DeviceRow> DeviceRows(const Trace& trace, const Selection& selection);
std::vector<MemoryRow> MemoryRows(const Trace& trace, const Selection& selection);
std::vector<OpenRow> OpenRows(const Trace& trace, const Selection& selection);

/// With the spans around those that are selected, to show where they are.
std::vector<TreeRow> TreeRows(const Trace& trace, const Selection& selection);

}  // namespace stepscope::internal::analysis
