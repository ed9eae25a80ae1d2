#pragma once

#include <string>
#include <utility>

#include "stepscope/error.h"

namespace stepscope::internal::runtime {

/// An Error whose message starts by naming the node that failed. The name of a node in a function
/// starts with that of its caller, so the callers add nothing to it.
class NodeError final : public Error {
 public:
  NodeError(ErrorCode code, const std::string& node, const char* cause)
      : Error(code, node + ": " + cause) {}
};

/// Runs `body`. An Error that it throws becomes a NodeError of the node that describe() names.
template <typename Describe, typename Body>
decltype(auto) OnBehalfOfNode(const Describe& describe, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    throw NodeError(error.code(), describe(), error.what());
  }
}

}  // namespace stepscope::internal::runtime
