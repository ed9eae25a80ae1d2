// The analyses' results as JSON values, for their own output and for the HTML page.
#pragma once

#include <array>
#include <string>

#include <nlohmann/json.hpp>

#include "stepscope/diff.h"
#include "stepscope/explain.h"
#include "stepscope/report.h"

namespace stepscope::internal::analysis {

using Json = nlohmann::ordered_json;

Json JsonOf(const Report& report, const ReportView& view);
Json JsonOf(const Explanation& explanation, const ReportView& view);
Json JsonOf(const Diff& diff, const ReportView& view);

/// Reports and explanations both have these.
Json OpenRowJson(const OpenRow& row);

Json JsonList(const auto& rows, const auto& to_json) {
  Json list = Json::array();
  for (const auto& row : rows) list.push_back(to_json(row));
  return list;
}

inline const char* NameOf(StepSource source) {
  constexpr std::array kNames = {"markers", "named", "repeating", "none"};
  return kNames.at(static_cast<std::size_t>(source));
}

inline constexpr int kOneLine = -1;

/// In ASCII, with U+FFFD for bytes that are not UTF-8.
inline std::string Printed(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace stepscope::internal::analysis
