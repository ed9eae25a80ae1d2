// Which of a merge's inputs belong together, and what each is called.
#pragma once

#include <string>
#include <vector>

#include "stepscope/edit.h"

namespace stepscope::internal::trace {

/// Gives each process that has no rank the identity of its nearest ancestor that has one.
void InheritIdentities(std::vector<MergeInput>& inputs);

struct InputName {
  std::string group;     ///< "rank 3", or else a host, a label or a number.
  std::string within{};  ///< Such as " (pid 7)", if it needs telling from others of its rank.

  /// Its processes were named by an earlier merge, and no other input has those names.
  bool keeps_names = false;
};

/// No two inputs get the same group and `within`.
std::vector<InputName> NameInputs(const std::vector<MergeInput>& inputs);

}  // namespace stepscope::internal::trace
