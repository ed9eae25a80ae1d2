#include "trace/nesting.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "tests/support/trace_builder.h"

namespace stepscope::internal::trace {
namespace {

using test::TraceBuilder;
using testing::ElementsAre;
using Intervals = std::vector<std::pair<std::uint8_t, std::uint8_t>>;

std::vector<Trace::Span> SpansOf(const Intervals& intervals) {
  TraceBuilder builder;
  for (const auto& [start, duration] : intervals) builder.Span("s", start, duration);
  return builder.Build().tracks[0].spans;
}

TEST(SelfTimes, LeaveOutChildren) {
  EXPECT_THAT(SelfTimes(SpansOf({{0, 100}, {10, 30}, {15, 5}, {50, 50}})),
              ElementsAre(20, 25, 5, 50));
}

RC_GTEST_PROP(SelfTimes, GiveEachMomentToTheLatestOpenSpan, (const Intervals& intervals)) {
  const std::vector<Trace::Span> spans = SpansOf(intervals);
  std::vector<std::int64_t> expected(spans.size());
  for (std::int64_t time = 0; time < 512; ++time) {
    for (std::size_t i = spans.size(); i-- > 0;) {
      if (spans[i].start_ns > time || spans[i].end_ns() <= time) continue;
      ++expected[i];
      break;
    }
  }
  RC_ASSERT(SelfTimes(spans) == expected);
}

TEST(OverlapRows, MoveOnlySpansThatDoNotNestAndTheirChildren) {
  const OverlapRows overlaps(SpansOf({{0, 10}, {2, 3}, {6, 10}, {10, 2}, {20, 5}, {22, 10}}));
  EXPECT_THAT(overlaps.extra(), ElementsAre(ElementsAre(2, 3, 5)));
  EXPECT_EQ(overlaps.RowOf(1), 0);
}

RC_GTEST_PROP(OverlapRows, AllNest, (const Intervals& intervals)) {
  const std::vector<Trace::Span> spans = SpansOf(intervals);
  const OverlapRows overlaps(spans);
  for (std::size_t a = 0; a < spans.size(); ++a) {
    for (std::size_t b = a + 1; b < spans.size(); ++b) {
      const bool cross =
          spans[b].start_ns < spans[a].end_ns() && spans[b].end_ns() > spans[a].end_ns();
      if (cross) RC_ASSERT(overlaps.RowOf(a) != overlaps.RowOf(b));
    }
  }
}

TEST(BindFlows, FindTheInnermostOpenSpanOrAnInstant) {
  TraceBuilder builder;
  builder.Span("outer", 0, 100).Span("ended", 10, 10).Span("inner", 40, 10).Instant("mark", 200);
  builder.trace().flows = {{.from = {0, 30}, .to = {0, 45}}, {.from = {0, 200}, .to = {0, 300}}};
  const std::vector<BoundFlow> bound = BindFlows(builder.Build());
  EXPECT_EQ(bound[0].from.index, 0);
  EXPECT_EQ(bound[0].to.index, 2);
  EXPECT_EQ(bound[1].from.kind, FlowBinding::Kind::kInstant);
  EXPECT_EQ(bound[1].to.kind, FlowBinding::Kind::kNone);
}

}  // namespace
}  // namespace stepscope::internal::trace
