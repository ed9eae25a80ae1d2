// The rank that left no file is often the one that crashed, and the others cannot show that. So a
// job with ranks missing is never called healthy.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "analysis/explain/findings.h"

namespace stepscope::internal::analysis {

void FindMissingRanks(const Trace& trace, Explanation& explanation) {
  std::set<std::int64_t> ranks;
  std::int64_t world_size = 0;
  for (const Trace::Process& process : trace.processes) {
    if (!process.rank || *process.rank < 0) continue;
    ranks.insert(*process.rank);
    world_size = std::max(world_size, process.world_size.value_or(0));
  }
  // Whoever opens one rank's trace knows that the others are not in it.
  if (ranks.size() < 2 || world_size <= *ranks.rbegin()) return;

  std::vector<std::string> gaps;
  ranks.insert(world_size);
  std::int64_t next = 0;
  for (const std::int64_t rank : ranks) {
    if (rank == next + 1) gaps.push_back(std::to_string(next));
    if (rank > next + 1) gaps.push_back(fmt::format("{} to {}", next, rank - 1));
    if (rank < world_size) next = rank + 1;
  }
  if (gaps.empty()) return;
  explanation.findings.insert(
      explanation.findings.begin(),
      {.kind = "missing_ranks",
       .message =
           fmt::format("Only {} of the job's {} ranks are here, so the cause may be in one that "
                       "is missing: {}.",
                       ranks.size() - 1, world_size, fmt::join(gaps, ", "))});
}

}  // namespace stepscope::internal::analysis
