// Each of these adds what it finds to the explanation, and most find nothing.
#pragma once

#include <string>
#include <string_view>

#include "analysis/explain/series_study.h"
#include "stepscope/explain.h"

namespace stepscope::internal::analysis {

/// The kinds that are nothing wrong.
inline constexpr std::string_view kWarmUpFinding = "warm_up";
inline constexpr std::string_view kDominantOpFinding = "dominant_op";

/// How steps differ from each other: warm-up, periods, drift, stalls between them, recompilation.
void FindPatterns(SeriesStudy& study, Explanation& explanation);

/// What bounds the typical step: input, an idle device, launches, communication, one op.
void FindBottlenecks(SeriesStudy& study, Explanation& explanation);

void FindStraggler(SeriesStudy& study, Explanation& explanation);
void FindMemoryGrowth(const SeriesStudy& study, Explanation& explanation);

/// Whether the process died or hangs, and what its threads were inside. Call it last.
void FindEnding(const Trace& trace, const Steps& steps, Explanation& explanation);

/// Names the study's steps before the message, unless they are the main ones.
void AddFinding(const SeriesStudy& study, std::string_view kind, const std::string& message,
                Explanation& explanation);

}  // namespace stepscope::internal::analysis
