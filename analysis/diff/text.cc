#include <deque>

#include "analysis/diff/wording.h"
#include "analysis/figures.h"
#include "analysis/text_table.h"
#include "analysis/top.h"
#include "stepscope/diff.h"

namespace stepscope {
namespace {

using internal::Time;
using internal::Top;

std::string Changes(const std::vector<SpanDiff>& changes, const ReportView& view) {
  if (changes.empty()) return {};
  internal::TextTable table({{"a step"}, {"change"}, {"likely", 30}, {"base", 34}, {"new", 34}},
                            "what changed");
  std::deque<std::string> labels;
  for (const SpanDiff& span : Top(changes, view.top)) {
    const TimeChange& time = span.time();
    table.AddRow({internal::SignedTime(time.new_ns - time.base_ns), internal::RatioText(time.ratio),
                  internal::IntervalText(time), Time(time.base_ns), Time(time.new_ns)},
                 span.name);
    if (!labels.emplace_back(internal::Remarks(span)).empty())
      table.AddRow({"", "", "", "", ""}, labels.back(), 2);
  }
  return "\n" + table.ToText(view.width) + internal::MoreRows(changes.size(), labels.size());
}

std::string OneSided(const std::vector<OneSidedSpan>& spans, std::string_view heading,
                     const ReportView& view) {
  if (spans.empty()) return {};
  internal::TextTable table({{"a step"}}, heading);
  std::deque<std::string> labels;
  for (const OneSidedSpan& span : Top(spans, view.top))
    table.AddRow(
        {Time(span.total_ns)},
        labels.emplace_back(span.within.empty() ? span.name : span.name + ", in " + span.within));
  return "\n" + table.ToText(view.width) + internal::MoreRows(spans.size(), labels.size());
}

}  // namespace

std::string ToText(const Diff& diff, const ReportView& view) {
  std::string text;
  for (const StepDiff& steps : Top(diff.steps, view.top)) {
    text.append(internal::NameOf(steps.verdict)).append("\n");
    for (const std::string& sentence : internal::Sentences(diff, steps))
      text += internal::Hanging("  ", sentence, view.width);
    if (&steps == diff.steps.data()) {
      text += Changes(diff.changes, view) + OneSided(diff.appeared, "appeared", view) +
              OneSided(diff.vanished, "vanished", view) + (diff.steps.size() > 1 ? "\n" : "");
    }
  }
  text += internal::MoreRows(diff.steps.size(), Top(diff.steps, view.top).size(), "more step name");
  if (!diff.warnings.empty()) text += "\n";
  for (const std::string& warning : diff.warnings)
    text += internal::Wrapped("warning: " + warning, view.width);
  return text;
}

}  // namespace stepscope
