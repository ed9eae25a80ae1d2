#pragma once

#include <string>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// This machine's name, or "localhost" if it has none.
STEPSCOPE_API std::string HostName();

/// The name that this program was started under, without its directory.
STEPSCOPE_API std::string ProgramName();

}  // namespace stepscope::internal::base
