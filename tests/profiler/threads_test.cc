#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>

#include "profiler/write/thread_writer.h"
#include "tests/support/queries.h"

namespace stepscope {
namespace {

using test::SpanNamed;
using test::TrackOf;

TEST(Threads, AreRecordedWhetherTheyBeganBeforeStartOrEndedBeforeStop) {
  std::latch named(1);
  std::latch started(1);
  pid_t early_tid = 0;
  std::thread early([&] {
    early_tid = gettid();
    SetThreadName("early bird");
    named.count_down();
    started.wait();
    STEPSCOPE_SPAN("early");
  });
  named.wait();
  Start();
  started.count_down();
  early.join();
  std::thread([] {
    STEPSCOPE_SPAN("late");
    pthread_setname_np(pthread_self(), "system name");
  }).join();
  const Trace trace = Stop();
  EXPECT_EQ(trace.strings[TrackOf(trace, "early").name], "early bird");
  EXPECT_EQ(TrackOf(trace, "early").tid, early_tid);
  EXPECT_EQ(trace.strings[TrackOf(trace, "late").name], "system name");
}

TEST(Threads, ThatComeAndGoShareOneSlot) {
  Start({.max_bytes = std::size_t{1} << 20U});
  for (int i = 0; i < 2000; ++i) std::thread([i] { const Span span(std::to_string(i)); }).join();
  const Trace trace = Stop();
  EXPECT_EQ(trace.loss.dropped(), 0);
  ASSERT_EQ(trace.tracks.size(), 2000);
  EXPECT_EQ(TrackOf(trace, "1234").spans.size(), 1);
}

TEST(Threads, RecordFromThreadLocalDestructors) {
  struct RecordsLast {
    ~RecordsLast() { STEPSCOPE_SPAN("last"); }
  };
  Start();
  std::thread([] {
    thread_local const RecordsLast last;
    STEPSCOPE_SPAN("first");
  }).join();
  const Trace trace = Stop();
  EXPECT_EQ(&TrackOf(trace, "first"), &TrackOf(trace, "last"));
}

TEST(Threads, ASpanThatOutlivesItsThreadStaysUnfinished) {
  Start();
  Span orphan;
  std::thread([&] { orphan = Span("orphan"); }).join();
  std::thread([&] {
    const Span same_entry("next thread");
    orphan.End();
    RecordInstant("later");
  }).join();
  const Trace trace = Stop();
  EXPECT_TRUE(SpanNamed(trace, "orphan").unfinished);
  EXPECT_GE(SpanNamed(trace, "next thread").end_ns(),
            TrackOf(trace, "next thread").instants.at(0).time_ns);
}

TEST(Threads, SpansMayEndOnAnotherThreadWithoutUsingUpTheOwnersEntries) {
  constexpr std::size_t kBatch = internal::profiler::ThreadWriter::kMaxOpenSpans / 2;
  Start();
  for (int round = 0; round < 5; ++round) {
    std::vector<Span> spans(kBatch);
    for (Span& span : spans) span = Span("moved");
    std::thread([moved = std::move(spans)]() mutable {
      moved[0].Arg("from", "the wrong thread");
      moved.clear();
    }).join();
  }
  const Trace trace = Stop();
  EXPECT_THAT(TrackOf(trace, "moved").spans,
              testing::AllOf(testing::SizeIs(5 * kBatch),
                             testing::Each(testing::Field(&Trace::Span::unfinished, false))));
  EXPECT_EQ(trace.loss.dropped(), 0);
  EXPECT_EQ(trace.loss.arguments, 5);
}

// Stop() catches the writers at any point. Each numbers its steps, so a lost or repeated one shows.
TEST(Threads, StoppingUnderLoadNeitherLosesNorRepeats) {
  std::atomic<int> progress = 0;
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&](const std::stop_token& stop) {
      const std::string name(200, 's');
      for (std::int64_t number = 0; !stop.stop_requested(); ++number) {
        const Step step(name, number);
        for (int i = 0; i < 50; ++i) STEPSCOPE_SPAN("inner");
        progress.fetch_add(1, std::memory_order_relaxed);
      }
    });
  }
  std::size_t steps = 0;
  for (int session = 0; session < 60; ++session) {
    Start({.max_bytes = std::size_t{2} << 20U});
    for (const int goal = progress + (session * 10); progress < goal;) std::this_thread::yield();
    const Trace trace = Stop();
    ASSERT_EQ(trace.loss.unreadable + trace.loss.cut_strings, 0);
    for (const Trace::Track& track : trace.tracks) {
      std::optional<std::int64_t> last;
      for (const Trace::Span& span : track.spans) {
        if (span.role != Trace::Role::kStep) continue;
        const auto number = std::get<std::int64_t>(trace.ArgsOf(span.args).begin()->value);
        ASSERT_EQ(number, last.value_or(number - 1) + 1);
        ASSERT_EQ(trace.strings[span.name].size(), 200);
        last = number;
        ++steps;
      }
    }
  }
  EXPECT_GT(steps, 1000);
}

TEST(Threads, OneOfManyStartsWins) {
  std::atomic<int> started = 0;
  std::atomic<int> refused = 0;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      try {
        Start();
        ++started;
      } catch (const AlreadyRunningError&) {
        ++refused;
      }
    });
  }
  threads.clear();
  Stop();
  EXPECT_EQ(started, 1);
  EXPECT_EQ(refused, 7);
}

}  // namespace
}  // namespace stepscope
