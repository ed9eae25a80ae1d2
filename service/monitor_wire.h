// MonitorFigures as the protobuf message in field 1000 of a MonitorResponse.
#pragma once

#include <string>
#include <string_view>

#include "stepscope/monitor.h"

namespace stepscope::internal::service {

std::string SerializeFigures(const MonitorFigures& figures);

/// Throws Error.
MonitorFigures ParseFigures(std::string_view bytes);

}  // namespace stepscope::internal::service
