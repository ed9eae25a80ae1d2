#include "analysis/text_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/fit_name.h"
#include "base/readable.h"
#include "base/text.h"
#include "terminal/columns.h"

namespace stepscope::internal::analysis {

TextTable::TextTable(std::vector<Column> columns, std::string_view name_heading)
    : columns_(std::move(columns)) {
  std::vector<std::string> headings;
  headings.reserve(columns_.size());
  for (const Column& column : columns_) headings.push_back(column.heading);
  AddRow(std::move(headings), name_heading);
}

void TextTable::AddRow(std::vector<std::string> figures, std::string_view name,
                       std::size_t indent) {
  rows_.push_back({.figures = std::move(figures), .name = name, .indent = indent});
}

std::string TextTable::ToText(std::size_t width) const {
  constexpr std::size_t kGap = 2;
  constexpr std::size_t kLeastForNames = 8;
  std::vector<std::size_t> widths(columns_.size());  // with the gap; 0 if left out
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], terminal::ColumnsOf(row.figures[i]) + kGap);
  }
  const auto for_names = [&] {
    return width - std::min(width, std::reduce(widths.begin(), widths.end()));
  };
  std::vector<std::size_t> by_yielding(columns_.size());
  std::iota(by_yielding.begin(), by_yielding.end(), 0);
  std::ranges::stable_sort(by_yielding, std::greater(),
                           [&](std::size_t i) { return columns_[i].yields_below; });
  for (const std::size_t i : by_yielding) {
    if (for_names() < columns_[i].yields_below) widths[i] = 0;
  }

  const std::size_t name_columns = std::max(for_names(), kLeastForNames);
  std::string text;
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      if (widths[i] != 0)
        text.append(terminal::AlignedRight(row.figures[i], widths[i] - kGap)).append(kGap, ' ');
    }
    const std::size_t indent = std::min(row.indent, name_columns / 2);
    text.append(indent, ' ').append(FitName(row.name, name_columns - indent)).append("\n");
  }
  return text;
}

std::string MoreRows(std::size_t all, std::size_t shown, std::string_view noun) {
  return shown == all ? "" : "and " + base::Counted(all - shown, noun) + " (--top 0 shows all)\n";
}

std::string Hanging(std::string_view lead, std::string_view sentence, std::size_t width) {
  constexpr std::size_t kLeastRoom = 20;
  const std::size_t indent = terminal::ColumnsOf(lead);
  const std::size_t room = std::max(width, indent + kLeastRoom) - indent;
  const std::string text = base::ToTerminalText(sentence);
  std::string words;  // each short enough for a line, which an op's name may not be
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    do {
      const std::string_view part = terminal::CutToColumns(word, room);
      word.remove_prefix(part.size());
      words.append(part).append(word.empty() && rest.empty() ? "" : " ");
    } while (!word.empty());
  }
  return std::string(lead) + terminal::Wrapped(words, width, indent, indent);
}

}  // namespace stepscope::internal::analysis
