#include "base/text.h"

#include <algorithm>
#include <limits>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>

namespace stepscope::internal::base {
namespace {

using namespace std::string_literals;

TEST(ToValidUtf8, ReplacesEachKindOfIllFormedSequence) {
  EXPECT_EQ(ToValidUtf8("aé漢😀"), "aé漢😀");
  EXPECT_EQ(ToValidUtf8("\xFF"), "�");
  EXPECT_EQ(ToValidUtf8("\xC0\x80"), "��");            // overlong
  EXPECT_EQ(ToValidUtf8("\xED\xA0\x80"), "���");       // a surrogate
  EXPECT_EQ(ToValidUtf8("\xF4\x90\x80\x80"), "����");  // past U+10FFFF
  EXPECT_EQ(ToValidUtf8("\xE6\xBC!"), "��!");          // cut short
}

TEST(CutUtf8, StopsBeforeACharacterThatDoesNotFit) {
  EXPECT_EQ(CutUtf8("a😀b", 4), "a");
  EXPECT_EQ(CutUtf8("a😀b", 5), "a😀");
  EXPECT_EQ(CutUtf8("ab", 5), "ab");
}

TEST(ToTerminalText, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(ToTerminalText("\x1b[2J\n\x7f é"), R"(\x1b[2J\x0a\x7f é)");
  EXPECT_EQ(ToTerminalText("\xC2\x9B\xFF"), R"(\xc2\x9b\xff)");
}

TEST(FileTextToUtf8, ReadsWhatEditorsSave) {
  EXPECT_EQ(FileTextToUtf8("\xEF\xBB\xBFplain"), "plain");
  EXPECT_EQ(FileTextToUtf8("\xFF\xFE\x61\x00\xE9\x00\x22\x6F\x3D\xD8\x00\xDE"s), "aé漢😀");
  EXPECT_EQ(FileTextToUtf8("\xFE\xFF\x00\x61\xD8\x3D\xDE\x00"s), "a😀");
}

TEST(ToDecimal, IsShortAndNamesWhatIsNotFinite) {
  EXPECT_EQ(ToDecimal(0.1), "0.1");
  EXPECT_EQ(ToDecimal(-std::numeric_limits<double>::infinity()), "-inf");
  EXPECT_EQ(ToDecimal(-std::numeric_limits<double>::quiet_NaN()), "nan");
}

RC_GTEST_PROP(ToJsonString, AStrictParserReadsItBack, (const std::vector<char>& bytes)) {
  const std::string text(bytes.begin(), bytes.end());
  RC_ASSERT(nlohmann::json::parse(ToJsonString(text)).get<std::string>() == ToValidUtf8(text));
}

RC_GTEST_PROP(ToTerminalText, IsValidAndHasNoControlBytes, (const std::vector<char>& bytes)) {
  const std::string safe = ToTerminalText({bytes.data(), bytes.size()});
  RC_ASSERT(ToValidUtf8(safe) == safe);
  RC_ASSERT(std::ranges::none_of(safe, [](unsigned char c) { return c < ' ' || c == 0x7F; }));
}

}  // namespace
}  // namespace stepscope::internal::base
