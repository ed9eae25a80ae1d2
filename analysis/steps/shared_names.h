#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "analysis/steps/steps.h"
#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

/// Gives one name to the spans that have a new one in each step, such as "batch 17" and "batch 18",
/// so that steps can be compared. "layer 1" and "layer 2", which every step has, stay apart.
class SharedNames {
 public:
  SharedNames(const Trace& trace, const Steps& steps);

  /// For a trace whose steps are not known yet: names that are used once are shared.
  explicit SharedNames(const Trace& trace);

  /// It is `name` itself unless that is shared.
  [[nodiscard]] StringId IdOf(StringId name) const { return ids_[name]; }

  /// A shared name has # for each number.
  [[nodiscard]] std::string_view operator[](StringId id) const {
    return id < ids_.size() ? trace_->strings[id]
                            : patterns_[static_cast<StringId>(id - ids_.size())];
  }

 private:
  SharedNames(const Trace& trace, std::size_t steps, std::size_t workers);

  const Trace* trace_;
  std::vector<StringId> ids_;
  StringTable patterns_;
};

}  // namespace stepscope::internal::analysis
