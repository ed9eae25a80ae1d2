#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/trace.h"

namespace stepscope::internal::trace {

/// All the spans that have the same name and lie inside the same names, on any track.
struct CallNode {
  std::size_t parent = 0;
  std::size_t depth = 0;
  StringId name = 0;
  std::uint64_t count = 0;  ///< This and the times are of finished spans only.
  std::int64_t total_ns = 0;
  std::int64_t self_ns = 0;
};

/// Node 0 is the root, which stands for no span, and each node comes after its parent. Derived
/// tracks are left out, and so is each track that is false in `tracks`, unless that is empty.
/// A span goes by `names[span.name]`, unless that is empty.
STEPSCOPE_API std::vector<CallNode> BuildCallTree(const Trace& trace,
                                                  const std::vector<bool>& tracks = {},
                                                  const std::vector<StringId>& names = {});

}  // namespace stepscope::internal::trace
