// Some faults are in no single step: a job may wait for input in every step, or leak memory, or
// hang. Each function here looks for one family of such patterns, and adds a Finding to the
// explanation for each that it sees. The series' summary must already be in the explanation.
#pragma once

#include <string>
#include <string_view>

#include "analysis/explain/series_analysis.h"
#include "stepscope/explain.h"

namespace stepscope::internal::analysis {

/// A run with only these kinds of finding is still healthy.
inline constexpr std::string_view kWarmUpFinding = "warm_up";
inline constexpr std::string_view kDominantOpFinding = "dominant_op";

/// Finds how steps differ from each other: warm-up, periods, drift, stalls between them,
/// recompilation.
void FindPatterns(SeriesAnalysis& analyzed, Explanation& explanation);

/// Finds what bounds the typical step: input, an idle device, launches, communication, one op.
void FindBottlenecks(SeriesAnalysis& analyzed, Explanation& explanation);

/// Finds the rank that the others wait for, in most steps or in the slow ones.
void FindStraggler(SeriesAnalysis& analyzed, Explanation& explanation);

/// Finds memory that grows from step to step.
void FindMemoryGrowth(const SeriesAnalysis& analyzed, Explanation& explanation);

/// Finds whether a process died or hangs, and what its threads were inside. It needs every series'
/// summary and puts its finding first, so call it last.
void FindEnding(const Trace& trace, const Steps& steps, Explanation& explanation);

/// Adds a finding. Its message begins with the series' name, unless that is the main series.
void AddFinding(const SeriesAnalysis& analyzed, std::string_view kind, const std::string& message,
                Explanation& explanation);

/// Says which ranks the trace lacks, if it has several and knows how many the job has.
void FindMissingRanks(const Trace& trace, Explanation& explanation);

}  // namespace stepscope::internal::analysis
