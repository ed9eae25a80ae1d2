// What the flight recorder keeps, and what it lets go.
#include <barrier>
#include <latch>
#include <thread>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/profiler.h>

#include "tests/support/errors.h"
#include "tests/support/numbered_spans.h"
#include "tests/support/processes.h"
#include "tests/support/queries.h"

namespace stepscope {
namespace {

using test::FailsWith;
using test::HasNoGap;
using test::NumbersOn;
using test::RecordNumbered;
using test::SpanCount;
using test::SpanNamed;

const FlightRecorderOptions kSmallestRing{.bytes = std::size_t{1} << 20U};

TEST(Ring, KeepsTheLatestEventsAndCountsTheRestAsOverwritten) {
  const FlightRecorder recorder(kSmallestRing);
  const Span around(std::string(100, 'a'));
  RecordNumbered(0, 200'000);
  RecordInstant("last", {{"text", "value"}});
  const Trace trace = recorder.Snapshot();
  const std::vector<std::int64_t> numbers = NumbersOn(trace, trace.tracks.at(0));
  EXPECT_TRUE(HasNoGap(numbers));
  EXPECT_GT(numbers.size(), 25'000);
  EXPECT_EQ(numbers.back(), 199'999);
  EXPECT_EQ(SpanCount(trace) + trace.loss.overwritten, 200'001);
  EXPECT_EQ(trace.loss.dropped(), 0);
  EXPECT_TRUE(SpanNamed(trace, std::string(71, 'a')).unfinished);
}

TEST(Ring, HoldsEndlessNamesAndThreads) {
  const FlightRecorder recorder(kSmallestRing);
  for (int thread = 0; thread < 1500; ++thread) {
    std::thread([thread] {
      for (int i = 0; i < 40; ++i) Span("name " + std::to_string((thread * 40) + i)).End();
    }).join();
  }
  const Trace trace = recorder.Snapshot();
  const std::vector<std::string> names = test::SpanNames(trace);
  ASSERT_GT(trace.tracks.size(), 400);
  for (std::size_t i = 0; i < names.size(); ++i)
    ASSERT_EQ(names[i], "name " + std::to_string(60'000 - names.size() + i));
  EXPECT_EQ(trace.loss.dropped(), 0);
}

TEST(Ring, LetsNoBusyThreadEraseAQuietOne) {
  const FlightRecorder recorder(kSmallestRing);
  RecordNumbered(0, 2000);
  std::thread([] { RecordNumbered(0, 300'000); }).join();
  const Trace trace = recorder.Snapshot();
  ASSERT_EQ(trace.tracks.size(), 2);
  EXPECT_EQ(NumbersOn(trace, trace.tracks[0]).size(), 2000);
  EXPECT_GT(NumbersOn(trace, trace.tracks[1]).size(), 20'000);
}

TEST(Ring, CountsWhatTooManyThreadsDropAndServesThemOnceOthersEnd) {
  constexpr int kThreads = 120;  // the smallest ring has 90 lanes
  const FlightRecorder recorder(kSmallestRing);
  std::latch recorded(kThreads);
  std::latch leave(1);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      RecordNumbered(0, 1);
      recorded.count_down();
      leave.wait();
    });
  }
  recorded.wait();
  RecordNumbered(0, 10);
  leave.count_down();
  threads.clear();
  RecordNumbered(10, 990);
  const Trace trace = recorder.Snapshot();
  EXPECT_GT(trace.loss.buffer_full, 10);
  EXPECT_GT(SpanCount(trace), 1000);
  EXPECT_EQ(SpanCount(trace) + trace.loss.buffer_full, kThreads + 1000);
}

TEST(Ring, TakesBackWhatEndedThreadsHeldButForTheirShare) {
  const FlightRecorder recorder(kSmallestRing);
  std::int64_t events = 0;
  for (int wave = 0; wave < 3; ++wave) {
    std::latch recorded(85);
    std::vector<std::jthread> threads(85);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        RecordNumbered(0, 3);
        recorded.arrive_and_wait();
      });
    }
    threads.clear();
    RecordNumbered(0, 100'000);
    events += 100'255;
    const Trace trace = recorder.Snapshot();
    EXPECT_GT(SpanCount(trace), 24'000);
    EXPECT_GT(trace.tracks.size(), 20);
    EXPECT_EQ(SpanCount(trace) + trace.loss.overwritten, events);
    EXPECT_EQ(trace.loss.dropped(), 0);
  }
}

TEST(Ring, GivesWholeSnapshotsWhileThreadsComeAndGo) {
  const FlightRecorder recorder(kSmallestRing);
  std::vector<std::jthread> starters(3);
  for (std::jthread& starter : starters) {
    starter = std::jthread([](const std::stop_token& stop) {
      for (int i = 0; !stop.stop_requested(); ++i) {
        std::vector<std::jthread> threads(i % 16 == 0 ? 20 : 1);
        for (std::jthread& thread : threads)
          thread = std::jthread(RecordNumbered, 0, 1 + (i * 37 % 900));
      }
    });
  }
  int overwritten = 0;
  ASSERT_TRUE(test::Eventually([&] {
    const Trace trace = recorder.Snapshot();
    for (const Trace::Track& track : trace.tracks) EXPECT_TRUE(HasNoGap(NumbersOn(trace, track)));
    EXPECT_EQ(trace.loss.unreadable, 0);
    overwritten += trace.loss.overwritten > 0 ? 1 : 0;
    return overwritten == 6;
  }));
}

TEST(Ring, SaysWhetherItReachesAsFarBackAsWasAsked) {
  const FlightRecorder recorder(kSmallestRing);
  RecordNumbered(0, 100'000);
  EXPECT_THAT(recorder.Snapshot(std::chrono::hours(1)).notes,
              testing::ElementsAre(testing::HasSubstr("as far back")));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const Trace recent = recorder.Snapshot(std::chrono::milliseconds(1));
  EXPECT_EQ(recent.loss.overwritten + recent.notes.size(), 0);
}

TEST(Ring, CountsSpansNestedDeeperThanItHasRoomFor) {
  const FlightRecorder recorder(kSmallestRing);
  std::vector<Span> open(2000);
  for (Span& span : open) span = Span("deep");
  open.clear();
  const Trace trace = recorder.Snapshot();
  EXPECT_GT(SpanCount(trace), 900);
  EXPECT_EQ(SpanCount(trace) + trace.loss.too_deep, 2000);
}

TEST(Ring, GivesWholeSnapshotsUnderLoad) {
  const FlightRecorder recorder(kSmallestRing);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      for (std::int64_t i = 0; !stop.stop_requested(); i += 200) {
        const Span outer(std::string(200, 'o'));  // defined again in a later chunk
        RecordNumbered(i, 200);
      }
    });
  }
  int overwritten = 0;
  ASSERT_TRUE(test::Eventually([&] {
    const Trace trace = recorder.Snapshot();
    for (const Trace::Track& track : trace.tracks) EXPECT_TRUE(HasNoGap(NumbersOn(trace, track)));
    EXPECT_EQ(trace.loss.dropped(), 0);
    overwritten += trace.loss.overwritten > 0 ? 1 : 0;
    return overwritten == 10;
  }));
}

TEST(Ring, ComesAndGoesUnderThreadsThatRecord) {
  std::vector<std::jthread> threads(2);
  for (std::jthread& thread : threads) {
    thread = std::jthread([](const std::stop_token& stop) {
      for (std::int64_t i = 0; !stop.stop_requested(); i += 100) {
        const Step step(std::string(100, 's'), i);
        RecordNumbered(i, 100);
      }
    });
  }
  for (int i = 0; i < 30; ++i) {
    const FlightRecorder recorder(kSmallestRing);
    ASSERT_EQ(recorder.Snapshot().loss.dropped(), 0);
  }
}

TEST(Ring, GivesTheLastMomentsAloneWithWhatReachesIntoThem) {
  const FlightRecorder recorder(kSmallestRing);
  const Span around("around");
  Span("early").End();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const auto since = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  Span("late").End();
  const Trace trace = recorder.Snapshot(std::chrono::steady_clock::now() - since);
  EXPECT_THAT(test::SpanNames(trace), testing::AnyOf(testing::ElementsAre("around", "late"),
                                                     testing::ElementsAre("around")));
  EXPECT_EQ(SpanNamed(trace, "around").start_ns, 0);
}

TEST(FlightRecorder, RefusesBadOptionsAndASecondRecorder) {
  const auto start = [](const FlightRecorderOptions& options) {
    return [=] { const FlightRecorder recorder(options); };
  };
  EXPECT_THAT(start({.bytes = 1000}), FailsWith(ErrorCode::kInvalidArgument, "1 MiB"));
  EXPECT_THAT(start({.level = 0}), FailsWith(ErrorCode::kInvalidArgument, "level"));
  EXPECT_THAT(start({.triggers = {.slow_step_factor = 3}}),
              FailsWith(ErrorCode::kInvalidArgument, "directory"));
  EXPECT_THAT(start({.triggers = {.directory = "d", .signal = SIGSEGV}}),
              FailsWith(ErrorCode::kInvalidArgument, "signal"));
  EXPECT_THAT(start({.path = "/no/such/directory/f"}),
              FailsWith(ErrorCode::kNotFound, "/no/such/directory/f"));
  EXPECT_FALSE(IsRecording());
  const FlightRecorder recorder(kSmallestRing);
  EXPECT_THAT(start({}), FailsWith(ErrorCode::kAlreadyExists, "already"));
  EXPECT_THAT([&] { recorder.Trigger(); }, FailsWith(ErrorCode::kFailedPrecondition, "directory"));
  EXPECT_TRUE(IsRecording(2));
}

}  // namespace
}  // namespace stepscope
