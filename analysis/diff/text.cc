#include <deque>

#include "analysis/diff/wording.h"
#include "analysis/figures.h"
#include "analysis/text_table.h"
#include "analysis/top.h"
#include "stepscope/diff.h"
#include "terminal/columns.h"

namespace stepscope {
namespace {

using internal::analysis::Top;
using internal::base::Time;

std::string Changes(const std::vector<SpanDiff>& changes, const ReportView& view) {
  if (changes.empty()) return {};
  internal::analysis::TextTable table(
      {{"a step"}, {"change"}, {"likely", 30}, {"base", 34}, {"new", 34}}, "what changed");
  std::deque<std::string> labels;
  for (const SpanDiff& span : Top(changes, view.top)) {
    const TimeChange& time = span.time();
    table.AddRow({internal::analysis::SignedTime(time.new_ns - time.base_ns),
                  internal::analysis::RatioText(time.ratio), internal::analysis::IntervalText(time),
                  Time(time.base_ns), Time(time.new_ns)},
                 span.name);
    if (!labels.emplace_back(internal::analysis::Remarks(span)).empty())
      table.AddRow({"", "", "", "", ""}, labels.back(), 2);
  }
  return "\n" + table.ToText(view.width) +
         internal::analysis::MoreRows(changes.size(), labels.size());
}

std::string OneSided(const std::vector<OneSidedSpan>& spans, std::string_view heading,
                     const ReportView& view) {
  if (spans.empty()) return {};
  internal::analysis::TextTable table({{"a step"}}, heading);
  std::deque<std::string> labels;
  for (const OneSidedSpan& span : Top(spans, view.top))
    table.AddRow(
        {Time(span.total_ns)},
        labels.emplace_back(span.within.empty() ? span.name : span.name + ", in " + span.within));
  return "\n" + table.ToText(view.width) +
         internal::analysis::MoreRows(spans.size(), labels.size());
}

}  // namespace

std::string ToText(const Diff& diff, const ReportView& view) {
  std::string text;
  for (const StepDiff& steps : Top(diff.steps, view.top)) {
    text.append(internal::analysis::NameOf(steps.verdict)).append("\n");
    for (const std::string& sentence : internal::analysis::Sentences(diff, steps))
      text += internal::analysis::Hanging("  ", sentence, view.width);
    if (&steps == diff.steps.data()) {
      text += Changes(diff.changes, view) + OneSided(diff.appeared, "appeared", view) +
              OneSided(diff.vanished, "vanished", view) + (diff.steps.size() > 1 ? "\n" : "");
    }
  }
  text += internal::analysis::MoreRows(diff.steps.size(), Top(diff.steps, view.top).size(),
                                       "more step name");
  if (!diff.warnings.empty()) text += "\n";
  for (const std::string& warning : diff.warnings)
    text += internal::terminal::Wrapped("warning: " + warning, view.width);
  return text;
}

}  // namespace stepscope
