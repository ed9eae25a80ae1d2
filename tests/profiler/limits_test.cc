#include <unistd.h>

#include <fstream>
#include <latch>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>

#include "profiler/write/pool.h"
#include "profiler/write/thread_writer.h"
#include "tests/support/queries.h"
#include "tests/support/sanitizers.h"

namespace stepscope {
namespace {

using test::SpanCount;
using test::SpanNamed;

constexpr ProfilerOptions kSmallest{.max_bytes = std::size_t{1} << 20U};

void RecordSpans(std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) STEPSCOPE_SPAN("span");
}

std::size_t ResidentMib() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return (pages * static_cast<std::size_t>(getpagesize())) >> 20U;
}

TEST(Limits, TheDefaultHoldsTenMillionSpansAndGivesMostOfTheMemoryBack) {
  if (test::kAddressSanitizer || test::kThreadSanitizer) {
    GTEST_SKIP() << "a sanitizer's shadow memory hides what the recorder uses";
  }
  const std::size_t before = ResidentMib();
  Start();
  RecordSpans(10'000'000);
  {
    const Trace trace = Stop();
    EXPECT_EQ(SpanCount(trace), 10'000'000);
    EXPECT_EQ(trace.loss.dropped(), 0);
  }
  EXPECT_LE(ResidentMib(), before + (internal::profiler::Pool::kWarmBytes >> 20U) + 8);
  Start();
  RecordSpans(5'000'000);  // into blocks that were given back
  EXPECT_EQ(SpanCount(Stop()), 5'000'000);
}

TEST(Limits, EverySpanPastTheMemoryLimitIsCounted) {
  Start(kSmallest);
  {
    Step step("around", 1);
    step.Arg("kept", 1);
    RecordSpans(100'000);
    step.Arg("lost", 1);
  }
  const Trace trace = Stop();
  EXPECT_GT(SpanCount(trace), 40'000);
  EXPECT_LT(SpanCount(trace), kSmallest.max_bytes / 16);
  EXPECT_EQ(SpanCount(trace) + trace.loss.buffer_full, 100'001);
  EXPECT_EQ(trace.loss.arguments, 1);
  EXPECT_FALSE(SpanNamed(trace, "around").unfinished);
  EXPECT_EQ(SpanNamed(trace, "around").args.count, 2);

  Start(kSmallest);
  RecordSpans(40'000);
  EXPECT_EQ(Stop().loss.dropped(), 0);
}

TEST(Limits, EveryKindOfEventIsCountedWhenFull) {
  Start(kSmallest);
  RecordSpans(100'000);
  const auto record = [] {
    const Span span("run-time name");
    RecordInstant("instant");
    RecordCounter("counter", 1);
    RecordAllocation("allocator", nullptr, 1);
    EXPECT_EQ(BeginFlow().id, 0);
    EXPECT_FALSE(AsyncSpan("async").recording());
  };
  record();
  std::thread(record).join();  // gets no block at all
  const Trace trace = Stop();
  EXPECT_EQ(SpanCount(trace) + trace.loss.buffer_full, 100'000 + 12);
}

TEST(Limits, ThreadsThatShareTooLittleMemoryLoseNothingUncounted) {
  constexpr int kThreads = 16;
  Start(kSmallest);
  std::latch done(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      RecordSpans(10'000);
      done.arrive_and_wait();
    });
  }
  threads.clear();
  const Trace trace = Stop();
  EXPECT_GT(trace.loss.buffer_full, 0);
  EXPECT_EQ(SpanCount(trace) + trace.loss.dropped(), kThreads * 10'000);
}

TEST(Limits, IdleThreadsFromAnEarlierSessionTakeNothingFromTheBudget) {
  std::latch recorded(16);
  std::latch leave(1);
  std::vector<std::jthread> idle(16);
  Start(kSmallest);
  for (std::jthread& thread : idle) {
    thread = std::jthread([&] {
      RecordSpans(1);
      recorded.count_down();
      leave.wait();
    });
  }
  recorded.wait();
  Stop();
  Start(kSmallest);
  RecordSpans(40'000);
  EXPECT_EQ(SpanCount(Stop()), 40'000);
  leave.count_down();
}

TEST(Limits, AThreadThatStopCutsOffIsNotReportedAsLoss) {
  const std::jthread writer([](const std::stop_token& stop) {
    while (!stop.stop_requested()) RecordSpans(1);
  });
  for (int i = 0; i < 3000; ++i) {
    Start();
    ASSERT_EQ(Stop().loss.dropped(), 0);
  }
}

TEST(Limits, SpansPastTheDepthAreCountedAndTheThreadRecovers) {
  constexpr std::size_t kLimit = internal::profiler::ThreadWriter::kMaxOpenSpans;
  Start();
  std::vector<Span> open(kLimit + 10);
  for (Span& span : open) span = Span("deep");
  open.clear();
  RecordSpans(1);
  const Trace trace = Stop();
  EXPECT_EQ(SpanCount(trace), kLimit + 1);
  EXPECT_EQ(trace.loss.too_deep, 10);
}

TEST(Limits, LongStringsAreCutBetweenCharactersAndCounted) {
  const std::string fits(internal::profiler::Pool::kBlockBytes / 4, 'x');
  const std::string cut = fits.substr(1);
  Start();
  Span(fits).Arg(cut + "é", cut + "ü");
  const Span open(cut + "é");
  const Trace trace = Stop();
  EXPECT_THAT(test::SpanNames(trace), testing::ElementsAre(fits, cut));
  EXPECT_EQ(test::ArgsAsText(trace, SpanNamed(trace, fits).args), (test::TextArgs{{cut, cut}}));
  EXPECT_EQ(trace.loss.cut_strings, 3);
}

TEST(Limits, LiteralsPastTheTableAreRecordedAsRunTimeNames) {
  std::vector<internal::profiler::CallSite> sites(400);
  std::vector<std::string> names;
  Start();
  for (internal::profiler::CallSite& site : sites) {
    const Span span(site,
                    names.emplace_back(std::to_string(names.size()) + std::string(1000, '.')));
  }
  const Trace trace = Stop();
  EXPECT_EQ(test::SpanNames(trace), names);
  EXPECT_EQ(sites.back().cached_name, 0);
}

}  // namespace
}  // namespace stepscope
