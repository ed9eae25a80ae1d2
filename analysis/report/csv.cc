#include <fmt/core.h>

#include "analysis/top.h"
#include "base/text.h"
#include "stepscope/report.h"

namespace stepscope {
namespace {

// A spreadsheet takes text that starts with one of these for a formula, unless a ' comes first.
// Tabs and line ends would too, but they have been escaped.
std::string Cell(std::string_view name) {
  const std::string text = internal::base::ToTerminalText(name);
  const std::size_t first = text.find_first_not_of(' ');
  std::string cell = first != std::string::npos &&
                             std::string_view("=+-@").find(text[first]) != std::string_view::npos
                         ? "\"'"
                         : "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

std::string Micros(std::int64_t nanos) {
  return fmt::format("{}.{:03}", nanos / 1000, nanos % 1000);
}

}  // namespace

std::string ToCsv(const Report& report, const ReportView& view) {
  if (!report.tree.empty()) {
    std::string csv = "depth,name,count,total_us,self_us\n";
    for (const TreeRow* row : internal::analysis::TopOfTree(report.tree, view.top)) {
      csv += fmt::format("{},{},{},{},{}\n", row->depth, Cell(row->name), row->count,
                         Micros(row->total_ns), Micros(row->self_ns));
    }
    return csv;
  }
  const bool with_busy = !report.rows.empty() && report.rows[0].busy_ns;
  std::string csv = fmt::format("name,count,total_us,self_us,mean_us,p50_us,p99_us,max_us{}\n",
                                with_busy ? ",busy_us" : "");
  for (const ReportRow& row : internal::analysis::Top(report.rows, view.top)) {
    csv += fmt::format("{},{},{},{},{:.3f},{},{},{}{}\n", Cell(row.name), row.count,
                       Micros(row.total_ns), Micros(row.self_ns), row.mean_ns() / 1000,
                       Micros(row.p50_ns), Micros(row.p99_ns), Micros(row.max_ns),
                       row.busy_ns ? "," + Micros(*row.busy_ns) : "");
  }
  return csv;
}

}  // namespace stepscope
