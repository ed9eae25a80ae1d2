#include "terminal/columns.h"

#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "stepscope/report.h"

namespace stepscope::internal::terminal {
namespace {

const std::vector<Grapheme>& KnownGraphemes() {
  static const std::vector<Grapheme> known = {{"a", 1},
                                              {"é", 1},
                                              {"e\u0301", 1},
                                              {"→", 1},
                                              {"ก", 1},
                                              {"漢", 2},
                                              {"\u1112\u1161\u11AB", 2},
                                              {"😀", 2},
                                              {"\u2764\uFE0F", 2},
                                              {"\U0001F1EF\U0001F1F5", 2},
                                              {"\U0001F44D\U0001F3FD", 2},
                                              {"\U0001F469\u200D\U0001F4BB", 2}};
  return known;
}

std::string Repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

RC_GTEST_PROP(Columns, AddUpAndAreCutBetweenGraphemes, ()) {
  std::string text;
  std::size_t columns = 0;
  for (int count = *rc::gen::inRange(0, 20); count > 0; --count) {
    const Grapheme next =
        KnownGraphemes()[*rc::gen::inRange<std::size_t>(0, KnownGraphemes().size())];
    const std::string longer = text + std::string(next.text);
    RC_ASSERT(CutToColumns(longer, columns + next.columns - 1) == text);
    text = longer;
    columns += next.columns;
    RC_ASSERT(ColumnsOf(text) == columns);
  }
}

TEST(Columns, DecidePaddingAndWrapping) {
  EXPECT_EQ(AlignedLeft("漢e\u0301", 5), "漢e\u0301  ");
  EXPECT_EQ(AlignedRight("😀", 3), " 😀");
  EXPECT_EQ(AlignedRight("wide", 2), "wide");
  EXPECT_EQ(Wrapped("漢字 漢字 漢字 éé", 9), "漢字 漢字\n  漢字 éé\n");
  EXPECT_EQ(Wrapped("unbreakable \n", 4), "unbreakable\n  \\x0a\n");
}

std::string ReportLineFor(const std::string& name, std::size_t width) {
  Report report;
  report.spans = 1;
  report.duration_ns = 1000;
  report.rows.push_back({.name = name, .count = 1, .total_ns = 1000, .self_ns = 1000});
  std::istringstream lines(ToText(report, {.width = width}));
  for (std::string line; std::getline(lines, line);) {
    if (line.find('#') != std::string::npos) return line;
  }
  return "";
}

TEST(Columns, FillAReportsWidthInEveryScript) {
  constexpr std::size_t kWidth = 80;
  for (const Grapheme& grapheme : KnownGraphemes()) {
    const std::string line = ReportLineFor("#" + Repeated(grapheme.text, 100), kWidth);
    EXPECT_LE(ColumnsOf(line), kWidth) << line;
    EXPECT_GT(ColumnsOf(line), kWidth - grapheme.columns) << line;
  }
}

TEST(Columns, DoNotLetANameOfInvisibleCharactersFloodAReport) {
  for (const char* const invisible : {"\u0301", "\u200B"}) {
    const std::string line = ReportLineFor("#a" + Repeated(invisible, 100'000), 80);
    EXPECT_NE(line.find("..."), std::string::npos);
    EXPECT_LT(line.size(), 1000);
  }
}

}  // namespace
}  // namespace stepscope::internal::terminal
