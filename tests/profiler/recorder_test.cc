// Sessions, captures, monitors and the flight recorder, side by side.
#include <optional>
#include <thread>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/monitoring.h>
#include <stepscope/profiler.h>

#include "profiler/capture.h"
#include "tests/support/errors.h"
#include "tests/support/numbered_spans.h"
#include "tests/support/queries.h"
#include "tests/support/sizes.h"

namespace stepscope {
namespace {

using internal::profiler::Capture;
using test::FailsWith;
using test::NumbersOn;
using test::RecordNumbered;
using test::SpanCount;
using test::SpanNamed;
using test::SpanNames;
using testing::ElementsAre;

using test::kMiB;

double DroppedMetric() {
  for (const MetricSnapshot& metric : CollectMetrics()) {
    if (metric.name == "/stepscope/profiler/dropped_events")
      return std::get<double>(metric.series.at(0).value);
  }
  return -1;
}

TEST(SessionBesideARing, HoldsWhatItWouldAlone) {
  const FlightRecorder recorder({.level = 1});
  Span began_before("began before");
  Span("before").End();
  Start({.level = 3});
  Span("detail", 3).End();
  began_before.End();
  const Span open("open");
  const Trace session = Stop();
  Span("not recorded", 3).End();
  EXPECT_THAT(SpanNames(session), ElementsAre("detail", "open"));
  EXPECT_TRUE(SpanNamed(session, "open").unfinished);
  EXPECT_THAT(session.Warnings(), ElementsAre());
  EXPECT_THAT(SpanNames(recorder.Snapshot()),
              ElementsAre("began before", "before", "detail", "open"));
}

TEST(SessionBesideARing, OutgrowsTheRingAndCountsWhatItWasTooLateFor) {
  const FlightRecorder recorder({.bytes = kMiB});
  RecordNumbered(0, 50'000);
  const double dropped_before = DroppedMetric();
  Start();
  for (int i = 0; i < 20; ++i) {
    RecordNumbered(0, i == 10 ? 200'000 : 5000);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  const Trace trace = Stop();
  EXPECT_GT(SpanCount(trace), 40'000);
  EXPECT_EQ(SpanCount(trace) + trace.loss.buffer_full, 295'000);
  EXPECT_EQ(trace.loss.unreadable + trace.loss.overwritten, 0);
  EXPECT_EQ(DroppedMetric() - dropped_before, trace.loss.buffer_full);
}

TEST(SessionBesideARing, KeepsToItsOwnBudgetAndDropsTheNewest) {
  const FlightRecorder recorder;
  Start({.max_bytes = kMiB});
  const Span around("around");
  RecordNumbered(0, 100'000);
  const Trace trace = Stop();
  EXPECT_TRUE(SpanNamed(trace, "around").unfinished);
  const std::vector<std::int64_t> numbers = NumbersOn(trace, trace.tracks.at(0));
  EXPECT_TRUE(test::HasNoGap(numbers));
  EXPECT_EQ(numbers.front(), 0);
  EXPECT_LT(numbers.size(), (kMiB / 32) + 512);
  EXPECT_EQ(numbers.size() + trace.loss.buffer_full, 100'000);
  EXPECT_EQ(SpanCount(recorder.Snapshot()), 100'001);
}

TEST(Session, CountsItsDropsInAMetric) {
  const double before = DroppedMetric();
  Start({.max_bytes = kMiB});
  RecordNumbered(0, 100'000);
  const double during = DroppedMetric();
  EXPECT_GT(during, before);
  EXPECT_EQ(Stop().loss.dropped(), during - before);
}

TEST(Session, JoinsUpWhatIsOpenWhileARingComesAndGoes) {
  Start();
  Span across("across");
  across.Arg("first", 1);
  AsyncSpan request("request");
  std::optional<FlightRecorder> recorder(std::in_place);
  Span inner("inner");
  across.Arg("second", 2);
  recorder.reset();
  inner.End();
  across.End();
  request.End();
  const Trace trace = Stop();
  ASSERT_EQ(trace.tracks.size(), 1);
  const Trace::Span outer = SpanNamed(trace, "across");
  EXPECT_FALSE(outer.unfinished || SpanNamed(trace, "inner").unfinished ||
               trace.async_spans.at(0).span.unfinished);
  EXPECT_GE(outer.end_ns(), SpanNamed(trace, "inner").end_ns());
  EXPECT_EQ(test::ArgsAsText(trace, outer.args), (test::TextArgs{{"first", "1"}, {"second", "2"}}));
}

TEST(Capture, IsRefusedDuringASessionButNeverRefusesTheProgram) {
  Capture capture = Capture::ForTrace(2, kMiB);
  EXPECT_THAT([] { Capture::ForTrace(2, kMiB); },
              FailsWith(ErrorCode::kUnavailable, "another capture"));
  EXPECT_THROW(Stop(), NotRunningError);
  Span across("across");
  Start();
  across.Arg("late", 1).End();
  Span("both").End();
  EXPECT_THAT([] { Capture::ForTrace(2, kMiB); }, FailsWith(ErrorCode::kUnavailable, "session"));
  const Trace session = Stop();
  EXPECT_THAT(SpanNames(session), ElementsAre("both"));
  EXPECT_THAT(session.Warnings(), ElementsAre());
  EXPECT_THAT(SpanNames(capture.Finish()), ElementsAre("across", "both"));
  EXPECT_FALSE(IsRecording());
}

TEST(Monitor, MissesNothingWhileCapturesComeAndGo) {
  Capture monitor = Capture::ForMonitor(64 * kMiB);
  std::int64_t count = 0;
  std::jthread writer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++count) {
      RecordNumbered(count, 1);
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
  });
  for (int i = 0; i < 10; ++i) Capture::ForTrace(2, kMiB).Finish();
  writer = {};
  // A thread that is held up in the middle of an event may lose that one at a move.
  EXPECT_NEAR(SpanCount(monitor.Finish()), count, 2);
}

TEST(Monitor, DoesNotRaiseASessionsLevel) {
  Capture monitor = Capture::ForMonitor(kMiB);
  EXPECT_TRUE(IsRecording(2));
  Start({.level = 1});
  EXPECT_FALSE(IsRecording(2));
  Stop();
  EXPECT_TRUE(IsRecording(2));
}

// Each number starts or stops one of five, and a span follows it.
// NOLINTNEXTLINE(readability-function-cognitive-complexity)
RC_GTEST_PROP(Readers, EachSeeExactlyTheSpansOfTheirOwnTimeInAnyOrder, ()) {
  constexpr int kRing = 0;
  constexpr int kSession = 1;
  constexpr int kCapture = 2;
  const std::vector<int> moves = *rc::gen::container<std::vector<int>>(6, rc::gen::inRange(0, 5));
  std::optional<FlightRecorder> ring;
  std::array<std::optional<Capture>, 5> captures;
  std::array<std::optional<std::vector<std::int64_t>>, 5> expected;
  int wrong = 0;
  const auto stop = [&](int who) {
    const Trace trace =
        who == kRing ? ring->Snapshot() : (who == kSession ? Stop() : captures[who]->Finish());
    if (trace.tracks.size() != 1 || NumbersOn(trace, trace.tracks[0]) != expected[who] ||
        trace.loss.dropped() != 0)
      ++wrong;
    if (who == kRing) ring.reset();
    captures[who].reset();
    expected[who].reset();
  };
  std::int64_t number = 0;
  for (const int who : moves) {
    if (expected[who]) {
      stop(who);
    } else if (who != kCapture || !expected[kSession]) {
      if (who == kRing) ring.emplace(FlightRecorderOptions{.bytes = kMiB});
      if (who == kSession) Start();
      if (who >= kCapture)
        captures[who].emplace(who == kCapture ? Capture::ForTrace(2, kMiB)
                                              : Capture::ForMonitor(kMiB));
      expected[who].emplace();
    }
    RecordNumbered(++number, 1);
    for (auto& numbers : expected) {
      if (numbers) numbers->push_back(number);
    }
  }
  for (int who = 0; who < 5; ++who) {
    if (expected[who]) stop(who);
  }
  RC_ASSERT(wrong == 0);
  RC_ASSERT_FALSE(IsRecording());
}

}  // namespace
}  // namespace stepscope
