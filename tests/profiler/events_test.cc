#include <array>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>

#include "tests/support/queries.h"
#include "trace/nesting.h"

namespace stepscope {
namespace {

using test::ArgsAsText;
using test::TextArgs;
using testing::ElementsAre;
using testing::Field;

TEST(Events, AreIgnoredWhileOffOrAboveTheLevel) {
  const auto record = [](int level) {
    RecordInstant("i", {}, level);
    RecordCounter("c", 1, level);
    RecordAllocation("a", nullptr, 1, {}, level);
    EndFlow(BeginFlow("f", level));
    EXPECT_FALSE(AsyncSpan("s", level).recording());
  };
  record(1);
  Start();
  record(3);
  EXPECT_THAT(Stop().tracks, ElementsAre());
}

TEST(Instant, HasItsOwnArguments) {
  Start();
  {
    STEPSCOPE_SPAN("around");
    RecordInstant("miss", {{"key", "k1"}, {"bytes", 12}});
    RecordInstant("hit");
  }
  const Trace trace = Stop();
  const Trace::Track& track = trace.tracks.at(0);
  ASSERT_EQ(track.instants.size(), 2);
  EXPECT_EQ(trace.strings[track.instants[0].name], "miss");
  EXPECT_EQ(ArgsAsText(trace, track.instants[0].args), (TextArgs{{"key", "k1"}, {"bytes", "12"}}));
  EXPECT_EQ(track.instants[1].args.count, 0);
  EXPECT_EQ(track.spans.at(0).args.count, 0);
  EXPECT_GE(track.instants[0].time_ns, track.spans[0].start_ns);
}

TEST(Counter, MergesThreadsInOrderOfTime) {
  Start();
  RecordCounter("depth", 1);
  std::thread([] { RecordCounter("depth", 2.5); }).join();
  RecordCounter("depth", true);
  RecordCounter("other", 9U);
  const Trace trace = Stop();
  ASSERT_EQ(trace.counters.size(), 2);
  std::vector<std::string> values;
  for (const auto& sample : trace.counters[0].samples)
    values.push_back(trace.ToString(sample.value));
  EXPECT_THAT(values, ElementsAre("1", "2.5", "1"));
}

TEST(Flow, JoinsAProducerToEachConsumer) {
  Start();
  Flow flow;
  {
    STEPSCOPE_SPAN("produce");
    flow = BeginFlow("job");
  }
  std::thread([flow] {
    STEPSCOPE_SPAN("consume");
    EndFlow(flow);
  }).join();
  EndFlow(flow);  // in no span
  const Trace trace = Stop();
  const std::vector<internal::trace::BoundFlow> bound = internal::trace::BindFlows(trace);
  ASSERT_EQ(bound.size(), 2);
  std::vector<std::string_view> consumers;
  for (std::size_t i = 0; i < bound.size(); ++i) {
    EXPECT_EQ(&trace.tracks[trace.flows[i].from.track], &test::TrackOf(trace, "produce"));
    const Trace::Track& to = trace.tracks[trace.flows[i].to.track];
    const bool span = bound[i].to.kind == internal::trace::FlowBinding::Kind::kSpan;
    consumers.push_back(
        trace.strings[span ? to.spans.at(bound[i].to.index).name : to.instants.at(0).name]);
  }
  EXPECT_THAT(consumers, testing::UnorderedElementsAre("consume", "job"));
}

TEST(AsyncSpan, EndsOnAnotherThreadWithArgumentsFromBoth) {
  Start();
  AsyncSpan request("request");
  const AsyncSpan pending("pending");
  request.Arg("state", "queued").Arg("id", 7);
  std::thread([moved = std::move(request)]() mutable { moved.Arg("state", "done").End(); }).join();
  const Trace trace = Stop();
  ASSERT_EQ(trace.async_spans.size(), 2);
  const Trace::AsyncSpan& done = trace.async_spans[0];
  EXPECT_NE(done.begin_track, done.end_track);
  EXPECT_FALSE(done.span.unfinished);
  EXPECT_GT(done.span.duration_ns, 0);
  EXPECT_EQ(ArgsAsText(trace, done.span.args), (TextArgs{{"state", "done"}, {"id", "7"}}));
  EXPECT_TRUE(trace.async_spans[1].span.unfinished);
  EXPECT_EQ(test::SpanCount(trace), 0);
}

TEST(Allocation, UsesTheAllocatorsTotalOrElseCountsItsOwn) {
  const std::array<char, 3> block{};
  Start();
  RecordAllocation("pool", block.data(), 100);
  RecordAllocation("pool", &block[1], 30);
  RecordDeallocation("pool", &block[2], 999);  // allocated before the session
  RecordDeallocation("pool", block.data(), 100);
  RecordAllocation("arena", block.data(), 8, {.bytes_in_use = 5000, .bytes_limit = 8000});
  const Trace trace = Stop();
  const auto in_use = [](std::int64_t bytes) {
    return Field(&Trace::Allocation::bytes_in_use, bytes);
  };
  ASSERT_THAT(trace.allocations,
              ElementsAre(in_use(100), in_use(130), in_use(130), in_use(30), in_use(5000)));
  EXPECT_TRUE(trace.allocations[3].freed);
  EXPECT_EQ(trace.allocations[4].address, reinterpret_cast<std::uintptr_t>(block.data()));
  EXPECT_EQ(trace.allocations[4].bytes_limit, 8000);
}

}  // namespace
}  // namespace stepscope
