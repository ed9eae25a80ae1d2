#include <sys/mman.h>

#include <cstring>
#include <ctime>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>

#include "profiler/write/step_feed.h"
#include "tests/support/processes.h"
#include "tests/support/queries.h"

namespace stepscope::internal::profiler {
namespace {

TEST(Step, FeedsItsHistogramOnceWithNoSession) {
  const SamplerCell cell = StepDurations().Cell({"unrecorded"});
  EXPECT_FALSE(InStep());
  Step step("unrecorded", 1);
  EXPECT_TRUE(InStep());
  EXPECT_EQ(OpenSteps(), 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  std::thread([moved = std::move(step)]() mutable {
    EXPECT_FALSE(InStep());
    moved.End();
  }).join();
  EXPECT_FALSE(InStep());
  EXPECT_EQ(cell.value().num, 1);
  EXPECT_GE(cell.value().sum, 0.002);
}

TEST(Step, ThatAChildInheritsIsNotItsOwn) {
  Step step("inherited", 0);
  EXPECT_TRUE(test::PassesInChild([&] {
    step.End();
    EXPECT_EQ(StepDurations().Cell({"inherited"}).value().num, 0);
  }));
}

TEST(Step, HasItsUsageOnlyIfThatIsAskedFor) {
  constexpr std::size_t kPages = 64;
  constexpr std::size_t kPageBytes = 4096;
  Start({.step_usage = true});
  {
    const Step step("sleeps", 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  {
    const Step step("computes", 0);
    void* const pages = mmap(nullptr, kPages * kPageBytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(pages, 1, kPages * kPageBytes);
    munmap(pages, kPages * kPageBytes);
    for (const std::clock_t start = std::clock(); std::clock() - start < CLOCKS_PER_SEC / 50;) {
    }
  }
  std::thread([step = Step("moves", 0)]() mutable { step.End(); }).join();
  const Trace trace = Stop();
  const auto figure = [&](std::string_view step, const char* key) {
    return std::stoll(test::ArgsAsText(trace, test::SpanNamed(trace, step).args).at(key));
  };
  EXPECT_LT(figure("sleeps", "cpu_ns"), 10'000'000);
  EXPECT_GE(figure("sleeps", "voluntary_switches"), 1);
  EXPECT_GE(figure("computes", "cpu_ns"), 15'000'000);
  EXPECT_GE(figure("computes", "process_cpu_ns"), 15'000'000);
  EXPECT_GE(figure("computes", "minor_faults"), 1);
  EXPECT_EQ(test::SpanNamed(trace, "moves").args.count, 1);
  EXPECT_EQ(trace.loss.arguments, 0);

  Start();
  Step("plain", 0).End();
  EXPECT_EQ(test::SpanNamed(Stop(), "plain").args.count, 1);
}

TEST(StepWatcher, SeesStepsThatEndWhileItLivesAndCountsThoseItMisses) {
  Step("watched", 0).End();
  Step began_before("watched", 1);
  StepWatcher watcher;
  began_before.End();
  const std::vector<FinishedStep> steps = watcher.Take();
  ASSERT_EQ(steps.size(), 1);
  EXPECT_EQ(std::tuple(*steps[0].name, steps[0].number), std::tuple("watched", 1));

  for (int i = 0; i < 70'000; ++i) Step("watched", i).End();
  const std::size_t seen = watcher.Take().size();
  EXPECT_GT(watcher.missed(), 0);
  EXPECT_EQ(seen + watcher.missed(), 70'000);
}

}  // namespace
}  // namespace stepscope::internal::profiler
