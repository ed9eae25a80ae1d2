// Putting traces together, and cutting parts out of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/error.h"
#include "stepscope/trace.h"

namespace stepscope {

enum class Alignment : std::uint8_t {
  kClock,  ///< By `start_unix_ns`. Beside traces that are dated, one that is not starts with the
           ///< first.
  kStart,  ///< All begin together.
};

struct MergeInput {
  Trace trace;
  std::string label;  ///< What to call it if neither its rank nor its host sets it apart.
};

/// One trace on one clock, in which each input's processes stay together under its rank, host or
/// label. The inputs of one rank share its name. A process that has no rank takes the identity of
/// its nearest ancestor among the inputs that has one.
STEPSCOPE_API Trace Merge(std::vector<MergeInput> inputs, Alignment alignment = Alignment::kClock);

/// Keeps what happened from `from_ns` until before `to_ns`. Spans that reach outside are clipped,
/// and times stay as they are. Throws Error if the range is empty or starts after the trace.
STEPSCOPE_API void CutTime(Trace& trace, std::int64_t from_ns, std::int64_t to_ns);

/// Keeps what happened during the steps numbered `first` to `last`. Each host or rank goes by its
/// own steps or, if it has none, by the others'. A device keeps the work that they launched,
/// whenever that ran. Throws Error if there is no such step.
STEPSCOPE_API void CutSteps(Trace& trace, std::int64_t first, std::int64_t last);

}  // namespace stepscope
