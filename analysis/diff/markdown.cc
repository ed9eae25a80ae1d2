#include "analysis/diff/wording.h"
#include "analysis/figures.h"
#include "analysis/fit_name.h"
#include "analysis/top.h"
#include "base/text.h"
#include "stepscope/diff.h"

namespace stepscope {
namespace {

using internal::analysis::Top;
using internal::base::Time;

// As text on one line. A character reference is never markup. Since a forge links mentions, issue
// numbers and addresses even so, their signs are followed by a word joiner.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char c : internal::base::ToTerminalText(text)) {
    if (std::string_view("\\`*_[]<>&|~$@#!").find(c) == std::string_view::npos) {
      if (c == '/' && escaped.ends_with(':')) escaped += "&#8288;";
      escaped += c;
    } else {
      escaped += fmt::format("&#{};{}", static_cast<int>(c), c == '@' || c == '#' ? "&#8288;" : "");
    }
  }
  return escaped;
}

// As code in a table's cell, which keeps ordinary names readable in the source too.
std::string Code(std::string_view name) {
  constexpr std::size_t kLongestName = 120;
  const std::string text = internal::analysis::FitName(name, kLongestName);
  const bool plain = !text.empty() && text.find_first_of("`|\\<") == std::string::npos;
  return plain ? "`" + text + "`" : "<code>" + Escaped(text) + "</code>";
}

std::string More(std::size_t all, std::size_t shown) {
  return all == shown ? "" : fmt::format("\nAnd {} more.\n", all - shown);
}

std::string Changes(const std::vector<SpanDiff>& changes, std::size_t top) {
  if (changes.empty()) return {};
  std::string text =
      "\n| What changed | A step | Change | Likely | Base | New | "
      "|\n|---|--:|--:|--:|--:|--:|---|\n";
  for (const SpanDiff& span : Top(changes, top)) {
    const TimeChange& time = span.time();
    text += fmt::format("| {} | {} | {} | {} | {} | {} | {} |\n", Code(span.name),
                        internal::analysis::SignedTime(time.new_ns - time.base_ns),
                        internal::analysis::RatioText(time.ratio),
                        internal::analysis::IntervalText(time), Time(time.base_ns),
                        Time(time.new_ns), internal::analysis::Remarks(span, Code));
  }
  return text + More(changes.size(), Top(changes, top).size());
}

std::string OneSided(const std::vector<OneSidedSpan>& spans, std::string_view heading,
                     std::size_t top) {
  if (spans.empty()) return {};
  std::string text = fmt::format("\n| {} | A step | In |\n|---|--:|---|\n", heading);
  for (const OneSidedSpan& span : Top(spans, top)) {
    text += fmt::format("| {} | {} | {} |\n", Code(span.name), Time(span.total_ns),
                        span.within.empty() ? "" : Code(span.within));
  }
  return text + More(spans.size(), Top(spans, top).size());
}

}  // namespace

std::string ToMarkdown(const Diff& diff, const ReportView& view) {
  std::string text;
  for (const StepDiff& steps : Top(diff.steps, view.top)) {
    const bool first = &steps == diff.steps.data();
    text +=
        fmt::format("{} {}: {}\n\n", first ? "###" : "\n####", first ? "Step time" : "Other steps",
                    internal::analysis::NameOf(steps.verdict));
    for (const std::string& sentence : internal::analysis::Sentences(diff, steps))
      text += Escaped(sentence) + "\n";
    if (first) {
      text += Changes(diff.changes, view.top) + OneSided(diff.appeared, "Appeared", view.top) +
              OneSided(diff.vanished, "Vanished", view.top);
    }
  }
  text += More(diff.steps.size(), Top(diff.steps, view.top).size());
  if (!diff.warnings.empty()) text += "\n";
  for (const std::string& warning : diff.warnings)
    text += "- **Warning:** " + Escaped(warning) + "\n";
  return text;
}

}  // namespace stepscope
