#include <chrono>
#include <limits>
#include <thread>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/profiler.h>

#include "base/clock.h"
#include "tests/support/queries.h"

namespace stepscope {
namespace {

using namespace std::string_literals;
using test::ArgsAsText;
using test::SpanNamed;
using test::SpanNames;
using testing::ElementsAre;

TEST(Span, NestsAndKeepsItsName) {
  Start();
  {
    STEPSCOPE_SPAN("outer");
    const Span inner("in"s + "ner, from a string that is gone before the span ends");
  }
  {
    const Span odd("nul\0\xff"s);
  }
  {
    STEPSCOPE_SPAN("");
  }
  const Trace trace = Stop();
  ASSERT_THAT(SpanNames(trace),
              ElementsAre("outer", testing::StartsWith("inner, from"), "nul\0\xff"s, ""));
  const std::vector<Trace::Span>& spans = trace.tracks[0].spans;
  EXPECT_LE(spans[0].start_ns, spans[1].start_ns);
  EXPECT_GE(spans[0].end_ns(), spans[1].end_ns());
  EXPECT_LE(spans[3].end_ns(), trace.duration_ns);
}

class SpanClock : public testing::TestWithParam<bool> {};

// Brackets the span with the system's clock, so a slow machine changes nothing. It lasts too long
// for the short record wherever a tick is under half a nanosecond.
TEST_P(SpanClock, AgreesWithTheSystemsClock) {
  Start({.force_monotonic_clock = GetParam()});
  const std::int64_t unix_before = internal::base::UnixNanos();
  const std::int64_t before = internal::base::MonotonicNanos();
  STEPSCOPE_SPAN_AS(span, "sleep");
  const std::int64_t begun = internal::base::MonotonicNanos();
  const std::int64_t unix_begun = internal::base::UnixNanos();
  std::this_thread::sleep_for(std::chrono::milliseconds(GetParam() ? 5 : 1100));
  const std::int64_t ending = internal::base::MonotonicNanos();
  span.End();
  const std::int64_t after = internal::base::MonotonicNanos();
  const Trace trace = Stop();

  constexpr std::int64_t kSlackNs = 100'000;  // NTP may bend the monotonic clock meanwhile
  const Trace::Span sleep = SpanNamed(trace, "sleep");
  EXPECT_GE(sleep.duration_ns, ending - begun - kSlackNs);
  EXPECT_LE(sleep.duration_ns, after - before + kSlackNs);
  EXPECT_GE(trace.start_unix_ns + sleep.start_ns, unix_before - kSlackNs);
  EXPECT_LE(trace.start_unix_ns + sleep.start_ns, unix_begun + kSlackNs);
  if (GetParam()) {
    EXPECT_THAT(trace.metadata, testing::Contains(testing::Pair("clock", "monotonic")));
  }
}
INSTANTIATE_TEST_SUITE_P(BestAndFallback, SpanClock, testing::Bool());

TEST(Span, KeepsTheTypesOfItsArguments) {
  Start();
  Span("s")
      .Arg("int", std::numeric_limits<std::int64_t>::min())
      .Arg("uint", std::numeric_limits<std::uint64_t>::max())
      .Arg("double", 0.5F)
      .Arg("bool", true)
      .Arg("text", "first")
      .Arg("text", "a#b,c=d"s)
      .Arg("null", static_cast<const char*>(nullptr));
  const Trace trace = Stop();
  std::vector<Trace::Value> values;
  for (const Trace::Arg& arg : trace.ArgsOf(SpanNamed(trace, "s").args))
    values.push_back(arg.value);
  EXPECT_EQ(values,
            (std::vector<Trace::Value>{std::numeric_limits<std::int64_t>::min(),
                                       std::numeric_limits<std::uint64_t>::max(), 0.5, true,
                                       Trace::Text{trace.strings.Find("a#b,c=d")}, Trace::Text{}}));
}

TEST(Span, IsRecordedUpToTheSessionsLevel) {
  for (const int level : {1, 2, 3}) {
    Start({.level = level});
    {
      STEPSCOPE_SPAN("1");
    }
    {
      const Span span("2", 2);
    }
    {
      STEPSCOPE_SPAN("3", 3);
    }
    EXPECT_EQ(test::SpanCount(Stop()), level);
  }
}

TEST(Span, ComputesALazyNameOnlyWhenRecorded) {
  int calls = 0;
  const auto name = [&] { return "call " + std::to_string(++calls); };
  {
    const Span off(name);
  }
  Start();
  {
    const Span too_detailed(name, 3);
  }
  {
    const Span recorded(name);
  }
  {
    const Span throws([]() -> const char* { throw std::runtime_error("no"); });
  }
  EXPECT_THAT(SpanNames(Stop()), ElementsAre("call 1", "(name unavailable)"));
  EXPECT_EQ(calls, 1);
}

TEST(Span, EndsOnceHoweverItIsMoved) {
  Start();
  Span first("first");
  Span moved = std::move(first);
  moved = Span("second");
  moved.End();
  moved.End();
  EXPECT_FALSE(moved.recording());
  const Trace trace = Stop();
  EXPECT_THAT(SpanNames(trace), ElementsAre("first", "second"));
  EXPECT_FALSE(SpanNamed(trace, "first").unfinished);
}

TEST(Step, IsASpanWithANumber) {
  Start();
  Step("train", -7).Arg("loss", 0.25);
  const Trace trace = Stop();
  EXPECT_EQ(SpanNamed(trace, "train").role, Trace::Role::kStep);
  EXPECT_EQ(ArgsAsText(trace, SpanNamed(trace, "train").args),
            (test::TextArgs{{"loss", "0.25"}, {"step_num", "-7"}}));
}

// Each action opens a span, gives one an argument or ends one, in any order. The names are long
// enough that spans often outlive the chunk in which they began.
RC_GTEST_PROP(Span, MatchesAModelInAnyOrder, (const std::vector<std::uint16_t>& actions)) {
  struct Expected {
    test::TextArgs args;
    bool unfinished = true;
  };
  std::map<std::string, Expected> expected;
  std::vector<std::pair<std::string, Span>> open;
  Start();
  for (const std::uint16_t action : actions) {
    if (open.empty() || action % 3 == 0) {
      const std::string name = std::to_string(expected.size()) + std::string(action % 9000, '.');
      open.emplace_back(name, Span(name));
      expected[name] = {};
      continue;
    }
    const auto chosen = open.begin() + ((action / 3) % std::ssize(open));
    if (action % 3 == 1) {
      const std::string key = std::to_string(action % 5);
      chosen->second.Arg(key, expected[chosen->first].args[key] = std::string(action % 7000, 'v'));
    } else {
      expected[chosen->first].unfinished = false;
      open.erase(chosen);
    }
  }
  const Trace trace = Stop();
  RC_ASSERT(test::SpanCount(trace) == expected.size());
  RC_ASSERT(trace.Warnings().empty());
  for (const auto& [name, model] : expected) {
    const Trace::Span span = SpanNamed(trace, name);
    RC_ASSERT(span.unfinished == model.unfinished);
    RC_ASSERT(ArgsAsText(trace, span.args) == model.args);
  }
}

}  // namespace
}  // namespace stepscope
