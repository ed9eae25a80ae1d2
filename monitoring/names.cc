#include "monitoring/names.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "stepscope/error.h"

namespace stepscope::internal::monitoring {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool IsIdentifierCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || IsDigit(c) || c == '_';
}

bool IsNameCharacter(char c) {
  return IsIdentifierCharacter(c) || std::string_view("/.:-").find(c) != std::string_view::npos;
}

// Prometheus keeps names that start with two underscores for itself.
bool IsIdentifier(std::string_view text) {
  return !text.empty() && !IsDigit(text[0]) && !text.starts_with("__") &&
         std::ranges::all_of(text, IsIdentifierCharacter);
}

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(ErrorCode::kInvalidArgument, base::ToTerminalText(message));
}

}  // namespace

void CheckLabelName(std::string_view label, const std::string& owner) {
  if (IsIdentifier(label)) return;
  Refuse("'" + std::string(label) + "' cannot name a label of " + owner +
         ": use letters, digits and _, and start with neither a digit nor __");
}

void CheckNames(const MetricSnapshot& metric) {
  if (!std::ranges::all_of(metric.name, IsNameCharacter) || !IsIdentifier(FamilyName(metric))) {
    Refuse("'" + metric.name +
           "' cannot name a metric: use letters, digits and _/.:- and start with a letter or with "
           "/ and a letter, as in /app/requests");
  }
  const std::string owner = "metric '" + metric.name + "'";
  std::set<std::string_view> seen;
  for (const std::string& label : metric.label_names) {
    CheckLabelName(label, owner);
    const auto refuse = [&](const char* before, const char* after) {
      Refuse(std::string(owner).append(before).append(label).append(after));
    };
    if (!seen.insert(label).second) refuse(" has the label '", "' twice");
    if ((metric.kind == MetricKind::kSampler && label == "le") ||
        (metric.kind == MetricKind::kStringGauge && label == kStringValueLabel)) {
      refuse(" cannot have a label '", "': its export to Prometheus adds one");
    }
  }
}

std::string FamilyName(const MetricSnapshot& metric) {
  constexpr std::string_view kTotal = "_total";
  std::string family = metric.name.substr(metric.name.starts_with('/') ? 1 : 0);
  std::ranges::replace_if(family, [](char c) { return !IsIdentifierCharacter(c); }, '_');
  if (metric.kind == MetricKind::kCounter && family.ends_with(kTotal)) {
    family.resize(family.size() - kTotal.size());
  }
  return family;
}

std::vector<std::string> ExportedNames(const MetricSnapshot& metric) {
  const std::string family = FamilyName(metric);
  switch (metric.kind) {
    case MetricKind::kCounter:
      return {family, family + "_total", family + "_created"};
    case MetricKind::kSampler:
      return {family, family + "_bucket", family + "_sum", family + "_count", family + "_created"};
    default:
      return {family};
  }
}

}  // namespace stepscope::internal::monitoring
