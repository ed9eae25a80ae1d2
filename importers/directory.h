#pragma once

#include <string>
#include <vector>

namespace stepscope::internal::importers {

struct TraceFiles {
  std::vector<std::string> paths;  ///< At least one, by name.
  std::string note{};              ///< Says what was passed over, if anything.
};

/// The files of the latest TensorBoard run at any depth below `directory` or, if there is none, the
/// traces in the directory itself. Throws Error if there are neither.
TraceFiles FindTraceFiles(const std::string& directory);

}  // namespace stepscope::internal::importers
