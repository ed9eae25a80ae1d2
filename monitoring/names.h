// What metrics and labels may be called, and how Prometheus spells them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stepscope/metric_snapshot.h"

namespace stepscope::internal::monitoring {

/// The label that holds a string gauge's value where values must be numbers.
inline constexpr std::string_view kStringValueLabel = "value";

/// Throws Error if the metric's name or one of its labels' names is not valid.
void CheckNames(const MetricSnapshot& metric);

/// Throws Error if `label` is no identifier. `owner` says whose it is.
void CheckLabelName(std::string_view label, const std::string& owner);

/// "app_requests" for "/app/requests" and, if it is a counter, for "/app/requests_total".
std::string FamilyName(const MetricSnapshot& metric);

/// Every name that the metric takes up in Prometheus text or OpenMetrics.
std::vector<std::string> ExportedNames(const MetricSnapshot& metric);

}  // namespace stepscope::internal::monitoring
