// However a file was saved it reads like the clean one, and what cannot be read says why and where.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>
#include <stepscope/import.h>

#include "base/file.h"
#include "tests/support/describe.h"
#include "tests/support/errors.h"
#include "tests/support/gzip.h"
#include "tests/support/scratch_directory.h"

namespace stepscope {
namespace {

using namespace std::string_literals;
using test::Describe;
using test::FailsWith;
using test::Gzip;
using testing::ElementsAre;
using testing::HasSubstr;

// Its name and arguments look like the ends of events, to mislead the cutting of pieces.
std::string Event(int i) {
  return R"({"ph":"X","name":"a},{😀","ts":)" + std::to_string(i) +
         R"(,"dur":1,"args":{"l":[{"k":1},{"k":2}]}})";
}

std::string Events(int count, const std::string& between) {
  std::string text = Event(0);
  for (int i = 1; i < count; ++i) text += between + Event(i);
  return text;
}

std::string Utf16(std::string_view utf8, bool big_endian) {
  std::string bytes;
  const auto add = [&](unsigned unit) {
    bytes += big_endian ? std::string{static_cast<char>(unit >> 8U), static_cast<char>(unit)}
                        : std::string{static_cast<char>(unit), static_cast<char>(unit >> 8U)};
  };
  for (const char c : utf8) {
    if (c == '\xF0') {  // the only character past ASCII here
      add(0xD83D);
      add(0xDE00);
    } else if (static_cast<unsigned char>(c) < 0x80) {
      add(c);
    }
  }
  return bytes;
}

class SavedForms : public testing::TestWithParam<int> {};

TEST_P(SavedForms, AllReadLikeTheCleanFile) {
  const int count = GetParam();
  const std::string clean = R"({"traceEvents":[)" + Events(count, ",") + "]}";
  const std::vector<std::string> expected = Describe(ParseTrace(clean).trace);
  ASSERT_EQ(expected.size(), count);
  const std::map<std::string, std::string> forms = {
      {"bare array", "\n [" + Events(count, ",\n") + "]\n"},
      {"trailing commas", R"({"traceEvents":[)" + Events(count, ",") + ",],}"},
      {"one event a line", Events(count, "\n")},
      {"lines with CRLF", Events(count, "\r\n") + "\r\n"},
      {"lines with commas", Events(count, ",\n") + ",\n"},
      {"pretty", nlohmann::json::parse(clean).dump(2, ' ', true)},
      {"keys around the events", R"({"a":[{"b":1},{"b":2}],"traceEvents":[)" + Events(count, ",") +
                                     R"(],"z":[{"b":1},{"b":2}]})"},
      {"BOM", "\xEF\xBB\xBF" + clean},
      {"UTF-16", "\xFF\xFE" + Utf16(clean, false)},
      {"UTF-16 big-endian", "\xFE\xFF" + Utf16(clean, true)},
      {"gzip", Gzip(clean)},
      {"gzip and a newline", Gzip(clean) + "\n"},
      {"gzip twice", Gzip(Gzip(clean))},
      {"gzip in two members", Gzip(clean.substr(0, 50)) + Gzip(clean.substr(50))},
      {"gzipped UTF-16", Gzip("\xFE\xFF" + Utf16(clean, true))},
      {"padded with zeros", clean + std::string(100, '\0')},
  };
  for (const auto& [name, bytes] : forms) {
    const ImportedTrace imported = ParseTrace(bytes);
    EXPECT_TRUE(Describe(imported.trace) == expected) << name;
    EXPECT_THAT(imported.trace.Warnings(), ElementsAre()) << name;
    EXPECT_EQ(imported.format, "chrome_json") << name;
  }
}
INSTANTIATE_TEST_SUITE_P(InOnePieceAndInMany, SavedForms, testing::Values(3, 4000));

TEST(Repair, MendsWhatWritersGetWrong) {
  const std::string json =
      "[{\"ph\":\"i\",\"ts\":0,\"name\":\"bad\xFF \\ud800 tab\t "
      "C:\\users\",\"args\":{\"a\":NaN,\"b\":-Infinity,\"c\":-nan,\"d\":[1,],},}]";
  EXPECT_THAT(
      Describe(ParseTrace(json).trace),
      ElementsAre("thread 0: bad� � tab\t C:\\users @0 {a=NaN} {b=-Infinity} {c=-nan} {d=[1]}"));
  EXPECT_EQ(ParseTrace(json, {.details = false}).trace.tracks.size(), 1);
}

TEST(CutShort, AtAnyByteGivesEveryCompleteEventAndAWarning) {
  const std::string head = R"({"traceEvents":[)";
  const std::string whole = head + Events(3, ",") + R"(],"more":[true]})";
  for (std::size_t size = head.size(); size < whole.size(); ++size) {
    for (const std::string& tail : {""s, std::string(9, '\0')}) {
      const Trace trace = ParseTrace(whole.substr(0, size) + tail).trace;
      EXPECT_EQ(test::SpanCount(trace),
                std::min<std::size_t>((size - head.size() + 1) / (Event(0).size() + 1), 3))
          << size;
      EXPECT_THAT(trace.notes, ElementsAre(HasSubstr("cut short"))) << size;
    }
  }
}

TEST(CutShort, InsideGzip) {
  const std::string packed = Gzip(Events(4000, "\n"));
  const Trace trace = ParseTrace(packed.substr(0, packed.size() / 2)).trace;
  EXPECT_GT(test::SpanCount(trace), 1000);
  EXPECT_THAT(trace.notes, ElementsAre(HasSubstr("cut short")));
}

TEST(Unreadable, SaysWhyAndWhere) {
  const auto fails = [](const std::string& bytes, ErrorCode code, const std::string& cause) {
    EXPECT_THAT([&] { ParseTrace(bytes); }, FailsWith(code, cause));
  };
  constexpr ErrorCode kNotATrace = ErrorCode::kInvalidArgument;
  constexpr ErrorCode kDamaged = ErrorCode::kDataLoss;
  fails("", kNotATrace, "empty");
  fails("name,ts\n", kNotATrace, "it is not Chrome JSON");
  fails("PK\3\4", kNotATrace, "zip");
  for (const bool big_endian : {false, true}) {
    for (const char* const before : {"", "\r\n"})
      fails(Utf16(before + Event(0), big_endian), kNotATrace,
            "no byte order mark; save it as UTF-8");
  }
  fails(R"({"model":"gpt"})", kNotATrace, "has no \"traceEvents\"");
  fails(R"([{"a":1}])", kDamaged, "none of its objects is a trace event");
  fails("[1,2]", kDamaged, "expected an event, which is an object, at byte offset 1");
  fails(R"([{"ph":"i" "ts":1}])", kDamaged,
        "expected ',' or '}', but found '\"ts\":1}]', at byte offset 11");
  fails("[] []", kDamaged, "more follows the end of its JSON, at byte offset 3");
  const std::string many = "[" + Events(4000, ",") + ",";
  fails(many + R"({"ts":1x2},)" + Events(9, ",") + "]", kDamaged,
        "at byte offset " + std::to_string(many.size() + 6));
  std::string packed = Gzip(many + "]");
  packed[packed.size() - 6] ^= 1;
  fails(packed, kDamaged, "gzip data is damaged");
}

TEST(ReadLimits, AreRefusedByNameAndCanBeRaised) {
  const auto with_arg = [](const std::string& value) {
    return R"([{"ph":"i","ts":0,"args":{"a":)" + value + "}}," + Event(1) + "]";
  };
  const auto check = [](const std::string& bytes, const ReadOptions& low, const ReadOptions& high,
                        const std::string& flag) {
    EXPECT_THAT([&] { ParseTrace(bytes, low); }, FailsWith(ErrorCode::kResourceExhausted, flag));
    EXPECT_EQ(test::SpanCount(ParseTrace(bytes, high).trace), 1);
  };
  for (const std::size_t depth : {1000, 200'000}) {
    const std::string deep = with_arg(std::string(depth, '[') + std::string(depth, ']'));
    check(deep, {}, {.max_nesting = depth + 2}, "--max-nesting");
    check(deep, {.details = false}, {.details = false, .max_nesting = depth + 2}, "--max-nesting");
  }
  const std::string long_text = with_arg('"' + std::string(300'000, 'x') + '"');
  check(long_text, {.max_string_bytes = 299'999}, {.max_string_bytes = 300'000}, "--max-string");
  check(Gzip(long_text), {.max_unpacked_bytes = 1000}, {.max_unpacked_bytes = long_text.size()},
        "--max-unpacked");
}

RC_GTEST_PROP(Repair, AcceptsAllThatAStrictParserDoes,
              (std::uint16_t where, char byte, bool details)) {
  std::string text = "[" + Events(3, ",") + "]";
  text[where % text.size()] = byte;
  try {
    RC_ASSERT(test::SpanCount(ParseTrace(text, {.details = details}).trace) <= 3U);
  } catch (const Error& error) {
    RC_ASSERT(!nlohmann::json::accept(text));
    RC_ASSERT(std::string(error.what()).find("at byte offset") != std::string::npos);
  }
}

TEST(LoadTraces, TakesEachHostOfTheLatestRunOrElseTheDirectorysOwnTraces) {
  const test::ScratchDirectory dir;
  const auto write = [&](const std::string& folder, const std::string& name) {
    internal::base::CreateDirectories(dir / folder);
    internal::base::WriteFile(dir / (folder + "/" + name), Event(0));
  };
  const auto paths = [&](const std::string& folder) {
    std::vector<std::string> found;
    for (const ImportedTrace& imported : LoadTraces(dir / folder))
      found.push_back(imported.path.substr((dir / "").size()));
    return found;
  };
  write("logs/train/plugins/profile/2025_01", "old.xplane.pb");
  for (const char* name : {"b.xplane.pb", "a.xplane.pb", "a.trace.json.gz"})
    write("logs/plugins/profile/2025_02", name);
  for (const char* name : {"0.pt.trace.json", "1.pt.trace.json.gz", "config.json"})
    write("torch", name);
  internal::base::CreateDirectories(dir / "none");
  internal::base::WriteFile(dir / "none/notes.txt", "to do");
  EXPECT_THAT(paths("logs"), ElementsAre("logs/plugins/profile/2025_02/a.xplane.pb",
                                         "logs/plugins/profile/2025_02/b.xplane.pb"));
  EXPECT_THAT(LoadTraces(dir / "logs")[0].trace.notes,
              ElementsAre(HasSubstr("older than the latest: train/plugins/profile/2025_01")));
  EXPECT_THAT(LoadTraces(dir / "logs")[0].passed_over,
              testing::Contains(HasSubstr("richer format: a.trace.json.gz")));
  EXPECT_THAT(paths("torch"), ElementsAre("torch/0.pt.trace.json", "torch/1.pt.trace.json.gz"));
  EXPECT_THAT(LoadTraces(dir / "torch")[0].trace.notes, ElementsAre(HasSubstr("config.json")));
  EXPECT_THAT([&] { paths("none"); }, FailsWith(ErrorCode::kNotFound, "holds no trace"));
}

}  // namespace
}  // namespace stepscope
