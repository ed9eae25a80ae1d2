#pragma once

namespace stepscope::internal::cli {

/// From now on the first SIGINT or SIGTERM only makes Interrupted() true. A second one kills.
void CatchInterruptions();

bool Interrupted();

}  // namespace stepscope::internal::cli
