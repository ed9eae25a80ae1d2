#include <limits>
#include <locale>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>
#include <stepscope/export.h>

#include "base/text.h"
#include "tests/support/trace_builder.h"

namespace stepscope {
namespace {

using Json = nlohmann::json;
using test::TraceBuilder;
using testing::HasSubstr;

std::string TextOf(TraceBuilder& builder) {
  return Serialize(builder.Build(), TraceFormat::kChromeJson);
}

std::vector<Json> Events(TraceBuilder& builder, const std::string& phase) {
  const Json document = Json::parse(TextOf(builder));
  std::vector<Json> events;
  for (const Json& event : document["traceEvents"]) {
    if (event["ph"] == phase) events.push_back(event);
  }
  return events;
}

TEST(ChromeJson, AnEmptyTraceIsValid) {
  EXPECT_EQ(Json::parse(Serialize({}, TraceFormat::kChromeJson))["traceEvents"], Json::array());
}

TEST(ChromeJson, TimesAreExactToTheNanosecond) {
  TraceBuilder builder;
  builder.Span("a", 7, 1'000'000'000'000'000'001).Span("b", 1050, 0);
  const std::string text = TextOf(builder);
  EXPECT_THAT(text, HasSubstr(R"("ts":0.007,"dur":1000000000000000.001)"));
  EXPECT_THAT(text, HasSubstr(R"("ts":1.050,"dur":0.000)"));
  EXPECT_THAT(text, HasSubstr(R"("baseTimeNanoseconds":1700000000123456789)"));
}

TEST(ChromeJson, IgnoresTheLocale) {
  struct DecimalComma : std::numpunct<char> {
   protected:
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] char do_thousands_sep() const override { return '.'; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  TraceBuilder builder;
  builder.Span("a", 1'234'567, 1500, {{"x", 1234.5}});
  const std::string plain = TextOf(builder);
  const std::locale before = std::locale::global({std::locale::classic(), new DecimalComma});
  const std::string localised = TextOf(builder);
  std::locale::global(before);
  EXPECT_EQ(localised, plain);
}

TEST(ChromeJson, ArgumentsKeepTheirTypes) {
  TraceBuilder builder;
  builder.Span("a", 0, 1,
               {{"u", std::numeric_limits<std::uint64_t>::max()},
                {"whole", 3.0},
                {"nan", std::numeric_limits<double>::quiet_NaN()},
                {"yes", true},
                {"text", builder.Text("\"quoted\"")}});
  EXPECT_THAT(TextOf(builder), HasSubstr(R"({"u":"18446744073709551615","whole":3.0,"nan":"nan",)"
                                         R"("yes":true,"text":"\"quoted\""})"));
}

TEST(ChromeJson, AnUnfinishedSpanHasNoEnd) {
  TraceBuilder builder;
  builder.Span("open", 0, 10).Unfinished();
  EXPECT_TRUE(Events(builder, "X").empty());
  EXPECT_EQ(Events(builder, "B").at(0)["args"]["stepscope_kind"], "unfinished");
}

TEST(ChromeJson, OverlappingSpansAndReusedThreadIdsGetRowsOfTheirOwn) {
  TraceBuilder builder;
  builder.Span("a", 0, 10).Span("overlaps", 5, 10).Track("reused", 100).Span("b", 0, 1);
  std::set<std::int64_t> tids;
  for (const Json& event : Events(builder, "X")) tids.insert(event["tid"].get<std::int64_t>());
  EXPECT_EQ(tids.size(), 3);
  EXPECT_THAT(TextOf(builder), HasSubstr("main (overlap 1)"));
}

TEST(ChromeJson, ReportsLoss) {
  TraceBuilder builder;
  builder.trace().loss = {.buffer_full = 12, .too_deep = 3};
  EXPECT_EQ(Json::parse(TextOf(builder))["stepscope"]["dropped"], 15);
  EXPECT_THAT(Events(builder, "i").at(0)["name"].get<std::string>(), HasSubstr("12 events"));
}

RC_GTEST_PROP(ChromeJson, IsValidWhateverTheNamesHold, (const std::vector<char>& bytes)) {
  const std::string name(bytes.begin(), bytes.end());
  TraceBuilder builder;
  builder.Track(name, 7).Span(name, 0, 1, {{name, builder.Text(name)}}).Instant(name, 0);
  builder.trace().host = name;
  builder.trace().metadata = {{name, name}};
  builder.trace().counters = {{.name = builder.Id(name), .samples = {{0, 1.5}}}};
  builder.trace().allocations = {{.allocator = builder.Id(name)}};
  const std::string valid = internal::base::ToValidUtf8(name);
  const Json span = Events(builder, "X").at(0);
  RC_ASSERT(span["name"].get<std::string>() == valid);
  RC_ASSERT(span["args"][valid].get<std::string>() == valid);
}

}  // namespace
}  // namespace stepscope
