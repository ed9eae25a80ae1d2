#include <algorithm>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/trace.h>

#include "tests/support/queries.h"
#include "tests/support/trace_builder.h"
#include "trace/percentiles.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

RC_GTEST_PROP(StringTable, GivesEqualStringsEqualIds, (const std::vector<std::string>& texts)) {
  StringTable table;
  std::map<std::string, StringId> ids;
  for (const std::string& text : texts) {
    const StringId id = table.Intern(text);
    RC_ASSERT(ids.try_emplace(text, id).first->second == id);
  }
  const StringTable copy = table;
  for (const auto& [text, id] : ids) {
    RC_ASSERT(std::string(copy[id]) == text);
    RC_ASSERT(copy.Find(text) == id);
  }
  RC_ASSERT(copy.Find(std::string(1000, 'x')) == 0U);
}

TEST(Trace, SortsSpansThatWereWrittenAsTheyEnded) {
  test::TraceBuilder builder;
  builder.Span("b", 1, 2).Span("d", 4, 1).Span("c", 4, 3).Span("a", 0, 9).Span("e", 9, 1);
  EXPECT_THAT(test::SpanNames(builder.Build()), ElementsAre("a", "b", "c", "d", "e"));
}

RC_GTEST_PROP(Trace, SortsAnySpans,
              (std::vector<std::pair<std::uint8_t, std::uint8_t>> spans, bool by_end)) {
  if (by_end) std::ranges::sort(spans, {}, [](auto span) { return span.first + span.second; });
  test::TraceBuilder builder;
  std::vector<std::pair<std::int64_t, std::int64_t>> expected;
  for (const auto& [start, duration] : spans) {
    builder.Span("s", start, duration);
    expected.emplace_back(start, -duration);
  }
  std::ranges::sort(expected);
  const Trace trace = builder.Build();
  std::vector<std::pair<std::int64_t, std::int64_t>> sorted;
  for (const Trace::Span& span : trace.tracks[0].spans) {
    sorted.emplace_back(span.start_ns, -span.duration_ns);
  }
  RC_ASSERT(sorted == expected);
}

TEST(Trace, KeepsTheLastValueOfARepeatedKey) {
  for (const std::int64_t count : {4, 400}) {
    Trace trace;
    std::vector<Trace::Arg> args;
    args.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) {
      args.push_back({.key = trace.strings.Intern(i % 2 == 0 ? "even" : "odd"), .value = i});
    }
    const Trace::ArgRange range = trace.AddArgs(args);
    EXPECT_EQ(range.count, 2);
    EXPECT_EQ(trace.FindArg(range, "even"), Trace::Value(count - 2));
    EXPECT_EQ(trace.FindArg(range, "other"), std::nullopt);
  }
}

TEST(Trace, WarnsOfEachKindOfLossThatItHas) {
  Trace trace;
  EXPECT_THAT(trace.Warnings(), ElementsAre());
  trace.loss = {.buffer_full = 7, .cut_strings = 2};
  EXPECT_THAT(trace.Warnings(), ElementsAre(HasSubstr("7 events"), HasSubstr("2 names")));
}

TEST(Percentile, IsByNearestRank) {
  std::vector<std::int64_t> values = {40, 10, 30, 20};
  EXPECT_EQ(internal::trace::Percentile(values, 0), 10);
  EXPECT_EQ(internal::trace::Percentile(values, 50), 20);
  EXPECT_EQ(internal::trace::Percentile(values, 51), 30);
  EXPECT_EQ(internal::trace::Percentile(values, 100), 40);
  EXPECT_EQ(internal::trace::Percentile({}, 50), 0);
}

}  // namespace
}  // namespace stepscope
