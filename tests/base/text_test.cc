#include "base/text.h"

#include <algorithm>
#include <limits>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>

#include "base/encoding.h"

namespace stepscope::internal::base {
namespace {

using namespace std::string_literals;

TEST(ToValidUtf8, ReplacesEachKindOfIllFormedSequence) {
  EXPECT_EQ(ToValidUtf8("aé漢😀"), "aé漢😀");
  EXPECT_EQ(ToValidUtf8("\xFF"), "�");
  EXPECT_EQ(ToValidUtf8("\xC0\x80"), "�");          // overlong
  EXPECT_EQ(ToValidUtf8("\xED\xA0\x80"), "�");      // a surrogate
  EXPECT_EQ(ToValidUtf8("\xF4\x90\x80\x80"), "�");  // past U+10FFFF
  EXPECT_EQ(ToValidUtf8("\xE6\xBC!"), "�!");        // cut short
  EXPECT_EQ(ToValidUtf8("é\xF0!"), "é�!");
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

TEST(FileTextToUtf8, GoesByTheMarkAlone) {
  EXPECT_EQ(FileTextToUtf8("\xFF\xFE\0\0\x61\0\0\0\0\xF6\x01\0"s), "a😀");
  EXPECT_EQ(FileTextToUtf8("\0\0\xFE\xFF\0\0\0\x61\0\x01\xF6\0"s), "a😀");
  EXPECT_EQ(FileTextToUtf8("x\0y\0"s), "x\0y\0"s);
}

TEST(FileTextToUtf8, ReplacesALoneSurrogateAndKeepsItsNeighbours) {
  EXPECT_EQ(FileTextToUtf8("\xFE\xFF\xD8\x3D\x00\x61\xDE\x00\xD8\x3D\xD8\x3D\xDE\x00"s), "�a��😀");
}

TEST(WideToUtf8, ReplacesWhatIsNoCharacter) {
  EXPECT_EQ(WideToUtf8(std::wstring{L'é', 0xD800, 0x1F600, 0x110000, -1}), "é�😀��");
}

RC_GTEST_PROP(TakeAsUtf8, GivesTheSameTextInAnyPieces, (bool big_endian)) {
  const auto bytes = *rc::gen::container<std::string>(rc::gen::element('\0', 'a', '\xD8', '\xDC'));
  const Encoding encoding{.unit_bytes = *rc::gen::element(2U, 4U), .big_endian = big_endian};
  const std::size_t cut = *rc::gen::inRange<std::size_t>(0, bytes.size() + 1);
  std::string_view piece = std::string_view(bytes).substr(0, cut);
  std::string text = TakeAsUtf8(piece, encoding);
  piece = std::string_view(bytes).substr(cut - piece.size());
  text += TakeAsUtf8(piece, encoding);
  std::string_view whole = bytes;
  RC_ASSERT(text == TakeAsUtf8(whole, encoding));
  RC_ASSERT(text == ToValidUtf8(text));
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
