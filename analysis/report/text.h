#pragma once

#include <string>
#include <vector>

#include "stepscope/report.h"

namespace stepscope::internal::analysis {

/// The table of what each thread was inside at the end, which explain shows too.
std::string OpenRowsText(const std::vector<OpenRow>& open, const ReportView& view);

}  // namespace stepscope::internal::analysis
