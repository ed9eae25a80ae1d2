// Results as one HTML file, which holds all that it needs and makes no network request.
#pragma once

#include <string>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/diff.h"
#include "stepscope/explain.h"
#include "stepscope/report.h"
#include "stepscope/trace.h"

namespace stepscope {

/// The steps and their explanation, a flame graph, the report's tables and memory over time. Of a
/// large trace it shows the part that matters most, and says what it leaves out.
STEPSCOPE_API std::string ToHtml(const Trace& trace, const Report& report,
                                 const Explanation& explanation, std::string_view title = {});

STEPSCOPE_API std::string ToHtml(const Diff& diff, std::string_view title = {});

}  // namespace stepscope
