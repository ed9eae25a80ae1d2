#include <numeric>
#include <random>
#include <span>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/edit.h>
#include <stepscope/explain.h>
#include <stepscope/html.h>

#include "tests/support/timeline.h"

namespace stepscope {
namespace {

using test::Timeline;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using How = Cause::How;
using Role = Trace::Role;

std::vector<std::int64_t> SlowNumbers(const Explanation& explanation) {
  std::vector<std::int64_t> numbers;
  numbers.reserve(explanation.slow_steps.size());
  for (const SlowStep& step : explanation.slow_steps) numbers.push_back(step.number);
  return numbers;
}

std::vector<std::string> Kinds(const Explanation& explanation) {
  std::vector<std::string> kinds;
  kinds.reserve(explanation.findings.size());
  for (const Finding& finding : explanation.findings) kinds.push_back(finding.kind);
  return kinds;
}

std::string Message(const Explanation& explanation, std::string_view kind) {
  const auto found = std::ranges::find(explanation.findings, kind, &Finding::kind);
  return found == explanation.findings.end() ? "(none)" : found->message;
}

// Of the one slow step among 20, which is number 7 and is the one for which `body` gets true.
std::vector<Cause> CausesIn(Timeline& job, const std::function<void(bool)>& body) {
  job.Steps(20, [&](int i) { body(i == 7); });
  const Explanation explanation = Explain(job.Build());
  EXPECT_THAT(SlowNumbers(explanation), ElementsAre(7));
  return explanation.slow_steps.at(0).causes;
}

MATCHER_P3(IsCause, name, how, excess_us, "") {
  *result_listener << arg.name << ", " << arg.excess_ns << " ns: " << arg.description;
  return arg.name == name && arg.how == how && arg.excess_ns == std::int64_t{excess_us} * 1000;
}

TEST(Causes, AreTheDeepestSpanThatRanLonger) {
  Timeline job;
  const auto causes = CausesIn(job, [&](bool slow) {
    job.Within("forward", [&] {
      job.Within("block", [&] {
        job.Work("attention", slow ? 5300 : 300);
        job.Work("norm", 100);
      });
    });
    job.Work("update", 600);
  });
  ASSERT_THAT(causes, ElementsAre(IsCause("attention", How::kLonger, 5000)));
  EXPECT_THAT(causes[0].path, ElementsAre("forward", "block"));
  EXPECT_EQ(causes[0].description, "ran longer: 5.30 ms, typically 300 us");
}

TEST(Causes, StopWhereTheExcessSplits) {
  Timeline job;
  const auto causes = CausesIn(job, [&](bool slow) {
    job.Within("forward", [&] {
      for (const char* name : {"a", "b", "c"}) job.Work(name, slow ? 1300 : 300);
    });
  });
  ASSERT_THAT(causes, ElementsAre(IsCause("forward", How::kLonger, 3000)));
  EXPECT_THAT(causes[0].description, HasSubstr("within it a +1.00 ms, b +1.00 ms, c +1.00 ms"));
}

TEST(Causes, ComeLargestFirstAndSayHow) {
  Timeline job;
  const auto causes = CausesIn(job, [&](bool slow) {
    for (int i = 0; i < (slow ? 32 : 2); ++i) job.Work("lookup", 100);
    job.Pause(slow ? 2010 : 10);
    job.Work("embed", slow ? 4500 : 500, {{"shapes", job.Text(slow ? "[900,8]" : "[100,8]")}});
    if (slow) job.Work("save", 5000);
  });
  ASSERT_THAT(causes, ElementsAre(IsCause("save", How::kOnlyHere, 5000),
                                  IsCause("embed", How::kOtherArguments, 4000),
                                  IsCause("lookup", How::kMoreOften, 3000),
                                  IsCause("(untraced)", How::kUntraced, 2000)));
  EXPECT_THAT(causes[1].description, HasSubstr("shapes was [900,8], typically [100,8]"));
  EXPECT_THAT(causes[2].description, HasSubstr("32 times, typically 2"));
  EXPECT_THAT(causes[3].description, HasSubstr("between lookup and embed"));
}

TEST(Causes, TakeArgumentsThatAlwaysVaryForNewsOnlyIfFarBeyondTheRest) {
  for (const std::int64_t slow_tokens : {110, 900}) {
    Timeline job;
    std::int64_t call = 0;
    const auto causes = CausesIn(job, [&](bool slow) {
      ++call;
      job.Work("decode", slow ? 9000 : 1000,
               {{"request", job.Text("r" + std::to_string(call))},
                {"id", slow ? 99'999 : call},
                {"tokens", slow ? slow_tokens : 80 + call}});
    });
    EXPECT_THAT(causes,
                ElementsAre(IsCause(
                    "decode", slow_tokens == 900 ? How::kOtherArguments : How::kLonger, 8000)));
  }
}

TEST(Causes, MatchSpansThatHaveANewNumberInEachStep) {
  Timeline job;
  int batch = 0;
  const auto causes = CausesIn(
      job, [&](bool slow) { job.Work("batch " + std::to_string(batch++), slow ? 3000 : 1000); });
  EXPECT_THAT(causes, ElementsAre(IsCause("batch 7", How::kLonger, 2000)));
}

TEST(Causes, AreOnTheThreadThatTheStepWaitedFor) {
  Timeline job;
  const std::uint32_t worker = job.AddThread("worker");
  const auto causes = CausesIn(job, [&](bool slow) {
    job.Put(worker, "unpack", 10, slow ? 6400 : 400);
    job.Work("wait_for_worker", slow ? 6500 : 500);
    job.Work("compute", 500);
  });
  ASSERT_THAT(causes, ElementsAre(IsCause("unpack", How::kLonger, 6000)));
  EXPECT_EQ(causes[0].thread, "worker");
  EXPECT_THAT(causes[0].description, HasSubstr("thread was in wait_for_worker"));
}

TEST(Causes, AreNotThreadsThatMerelyWentOn) {
  Timeline job;
  const std::uint32_t beat = job.AddThread("heartbeat");
  const std::uint32_t pool = job.AddThread("pool");
  for (int i = 0; i < 300; ++i) job.Put(beat, "poll", 100 * i, 95);
  job.Put(job.AddThread("server"), "serve_forever", 0, 30'000);
  const auto causes = CausesIn(job, [&](bool slow) {
    job.Put(pool, "idle", 5, slow ? 8900 : 900);
    job.Work("compute", 900);
    job.Pause(slow ? 8100 : 100);
  });
  EXPECT_THAT(causes, ElementsAre(IsCause("(untraced)", How::kUntraced, 8000)));
}

TEST(Causes, DoNotCallAnOpNewForRunningOnAnotherThread) {
  Timeline job;
  const std::uint32_t pool = job.AddThread("pool");
  const auto causes = CausesIn(job, [&](bool slow) {
    if (!slow) job.Put(pool, "conv:Conv2D", 0, 1000);
    job.Work(slow ? "conv:Conv2D" : "Executor.Wait", slow ? 4000 : 1000);
  });
  EXPECT_THAT(causes, ElementsAre(IsCause("conv:Conv2D", How::kLonger, 3000)));
}

TEST(Causes, SayWhenEverythingWasSlower) {
  Timeline job;
  const auto causes = CausesIn(job, [&](bool slow) {
    for (int op = 0; op < 40; ++op) job.Work("op" + std::to_string(op), slow ? 300 : 100);
  });
  EXPECT_THAT(causes, ElementsAre(IsCause("(many spans)", How::kLonger, 8000)));
}

TEST(Causes, OfConcurrentStepsFollowFlowsAndNotTime) {
  Timeline job;
  const std::uint32_t pool = job.AddThread("pool");
  const std::uint32_t others = job.AddThread("others' pool");
  for (int request = 0; request < 12; ++request) {
    const std::uint32_t thread = job.AddThread("handler");
    const bool slow = request == 5;
    job.SwitchTo(thread, 200 * request);
    job.Step(request, [&] {
      if (slow) {
        job.Put(others, "compact", 0, 9000);
        job.Put(pool, "query", 10, 8000);
        job.trace().flows.push_back(
            {.from = {thread, job.now_ns()}, .to = {pool, job.now_ns() + 10'000}});
      }
      job.Work("await", slow ? 9000 : 1000);
    });
  }
  const Explanation explanation = Explain(job.Build());
  ASSERT_THAT(SlowNumbers(explanation), ElementsAre(5));
  EXPECT_THAT(explanation.slow_steps[0].causes,
              ElementsAre(IsCause("query", How::kOnlyHere, 8000)));
}

TEST(Usage, TellsComputingFromWaiting) {
  const auto verdict = [](std::string_view key, std::int64_t more) {
    Timeline job;
    for (int i = 0; i < 10; ++i) {
      Timeline::Args usage = {{"cpu_ns", std::int64_t{900'000}},
                              {"process_cpu_ns", std::int64_t{900'000}}};
      if (i == 4) usage.emplace_back(key, more);
      job.Step(i, [&] { job.Work("work", i == 4 ? 9000 : 1000); }, "train", usage);
    }
    return Explain(job.Build()).slow_steps.at(0).notes.at(0);
  };
  EXPECT_THAT(verdict("cpu_ns", 8'900'000),
              AllOf(StartsWith("It was computing"), HasSubstr("+8.00 ms")));
  EXPECT_THAT(verdict("voluntary_switches", 1), StartsWith("It was waiting, on I/O"));
  EXPECT_THAT(verdict("involuntary_switches", 3), HasSubstr("other work had the CPU"));
  EXPECT_THAT(verdict("major_faults", 40), HasSubstr("pages to be read"));
  EXPECT_THAT(verdict("process_cpu_ns", 9'000'000), HasSubstr("other threads computed"));
}

TEST(SlowSteps, AreNotTheNoiseOfABusyMachine) {
  std::mt19937 random(1);
  for (const double noise : {0.0, 0.05, 0.15, 0.22}) {
    for (const int steps : {30, 1000}) {
      Timeline job;
      std::normal_distribution<double> normal;
      job.Steps(steps, [&](int) { job.Work("compute", 1000 * std::exp(noise * normal(random))); });
      const Explanation explanation = Explain(job.Build());
      EXPECT_TRUE(explanation.healthy()) << ToText(explanation);
      EXPECT_THAT(explanation.findings, IsEmpty());
    }
  }
}

TEST(SlowSteps, AreAnyOfThreeTimesTheMedian) {
  Timeline job;
  job.Steps(30, [&](int i) { job.Work("compute", i == 9 ? 3500 : 400 + (300 * (i % 5))); });
  EXPECT_THAT(SlowNumbers(Explain(job.Build())), ElementsAre(9));
}

TEST(SlowSteps, MayBeEverySecondOne) {
  Timeline job;
  job.Steps(40, [&](int i) {
    job.Work("compute", 1000 + i);
    if (i % 2 == 1) job.Work("save", 3000);
  });
  const Explanation explanation = Explain(job.Build());
  EXPECT_EQ(explanation.slow_steps.size(), 20);
  EXPECT_EQ(explanation.series.at(0).typical_ns, 1'019'000);
  EXPECT_THAT(Kinds(explanation), ElementsAre("periodic"));
}

TEST(SlowSteps, AreNotWarmUpForFollowingIt) {
  Timeline job;
  job.Steps(20, [&](int i) {
    if (i < 2) job.Work(i == 0 ? "jit_compile" : "fsync", i == 0 ? 2000 : 9000);
    job.Work("compute", 1000);
  });
  EXPECT_THAT(SlowNumbers(Explain(job.Build())), ElementsAre(1));
}

TEST(SlowSteps, FollowAFactorThatIsGiven) {
  Timeline job;
  job.Steps(10, [&](int i) { job.Work("compute", i == 3 ? 1200 : 1000); });
  EXPECT_THAT(SlowNumbers(Explain(job.Build())), IsEmpty());
  EXPECT_THAT(SlowNumbers(Explain(job.Build(), {.slow_factor = 1.1})), ElementsAre(3));
  EXPECT_THROW(Explain(job.Build(), {.slow_factor = 0.5}), Error);
  EXPECT_THROW(Explain(job.Build(), {.slow_factor = HUGE_VAL}), Error);
}

TEST(WarmUp, IsAFindingUnlessTheTraceBeginsInMidRun) {
  Timeline job;
  job.Steps(20, [&](int i) {
    if (i < 2) job.Work("jit_compile", 9000);
    job.Work("compute", 1000);
  });
  const Explanation explanation = Explain(job.Build());
  EXPECT_TRUE(explanation.healthy());
  EXPECT_THAT(Kinds(explanation), ElementsAre("warm_up"));
  EXPECT_THAT(Message(explanation, "warm_up"),
              AllOf(HasSubstr("steps 0 and 1 took 18.0 ms"), HasSubstr("jit_compile")));
  job.trace().loss.overwritten = 5;
  EXPECT_THAT(SlowNumbers(Explain(job.Build())), ElementsAre(0, 1));
}

TEST(Period, IsNotedAndKeepsTheFirstStepOutOfTheWarmUp) {
  Timeline job;
  job.Steps(30, [&](int i) {
    job.Work("compute", i == 13 ? 4000 : 1000);
    if (i % 8 == 0) job.Work("save", 2000);
  });
  const Explanation explanation = Explain(job.Build());
  EXPECT_THAT(SlowNumbers(explanation), ElementsAre(13, 0, 8, 16, 24));
  EXPECT_THAT(Kinds(explanation), ElementsAre("periodic"));
  EXPECT_THAT(Message(explanation, "periodic"), HasSubstr("every 8 steps, in save"));
}

TEST(Period, MayBeInTime) {
  Timeline job;
  std::int64_t next_ns = 50'000'000;
  job.Steps(300, [&](int i) {
    job.Work("compute", 900 + i);
    if (job.now_ns() < next_ns) return;
    job.Work("flush", 3000);
    next_ns += 50'000'000;
  });
  EXPECT_THAT(Message(Explain(job.Build()), "periodic"),
              testing::ContainsRegex("every (49|50)\\.. ms, in flush"));
}

TEST(Steps, OfDifferentNamesAreAnalysedApartAndEpochsComeLast) {
  Timeline job;
  job.Step(
      0,
      [&] {
        for (int i = 0; i < 30; ++i) {
          job.Step(i, [&] { job.Work("compute", 1000); });
          if (i % 5 == 4) job.Step(i, [&] { job.Work("score", i == 14 ? 9000 : 3000); }, "eval");
        }
      },
      "epoch");
  const Explanation explanation = Explain(job.Build());
  ASSERT_EQ(explanation.series.size(), 3);
  EXPECT_EQ(explanation.series[0].name, "train");
  EXPECT_EQ(explanation.series[1].median_ns, 3'000'000);
  EXPECT_EQ(explanation.series[2].name, "epoch");
  ASSERT_THAT(SlowNumbers(explanation), ElementsAre(14));
  EXPECT_EQ(explanation.slow_steps[0].name, "eval");
  EXPECT_THAT(explanation.findings, IsEmpty());
}

TEST(Steps, AreWhatRepeatsIfNoneIsMarked) {
  for (const bool wrapped : {false, true}) {
    Timeline job;
    const auto loop = [&] {
      for (int i = 0; i < 12; ++i)
        job.Within("iteration " + std::to_string(i),
                   [&] { job.Work("solve", i == 5 ? 3000 : 1000); });
    };
    job.Work("setup", wrapped ? 100 : 90'000);
    wrapped ? job.Within("main", loop) : loop();
    const Explanation explanation = Explain(job.Build());
    EXPECT_EQ(explanation.source, StepSource::kRepeating);
    EXPECT_THAT(SlowNumbers(explanation), ElementsAre(5));
    EXPECT_THAT(ToText(explanation), StartsWith("The trace marks no steps"));
  }
}

TEST(Steps, AreTurnsOfALoopThatHasNoSpanOfItsOwn) {
  Timeline job;
  for (int i = 0; i < 12; ++i) {
    job.Work("unpack", i == 5 ? 2400 : 400);
    job.Work("matmul", 500);
    job.Work("activate", 100);
    job.Work("matmul", 500);
  }
  const Explanation explanation = Explain(job.Build());
  EXPECT_EQ(explanation.series.at(0).median_ns, 1'500'000);
  ASSERT_THAT(SlowNumbers(explanation), ElementsAre(5));
  EXPECT_THAT(explanation.slow_steps[0].causes, ElementsAre(IsCause("unpack", How::kLonger, 2000)));
}

TEST(Steps, MayBeNamedOrMissing) {
  Timeline job;
  job.Step(0, [&] {
    for (int i = 0; i < 9; ++i) job.Work("token", i == 6 ? 500 : 100);
  });
  EXPECT_THAT(SlowNumbers(Explain(job.Build(), {.step_name = "token"})), ElementsAre(6));
  EXPECT_THROW(Explain(job.Build(), {.step_name = "tok"}), Error);

  Timeline once;
  once.Work("parse", 100);
  EXPECT_FALSE(Explain(once.Build()).healthy());
  EXPECT_THAT(ToJson(Explain(once.Build())), HasSubstr("\"steps\": 0"));
  EXPECT_EQ(ToText(Explain({})), "The trace has no spans.\n");
}

TEST(Breakdown, CountsEachMomentOnce) {
  Timeline job;
  const std::uint32_t compute = job.AddStream();
  const std::uint32_t transfer = job.AddStream();
  job.Steps(5, [&](int) {
    job.Put(transfer, "memcpy", 100, 150).role = Role::kCopy;
    job.Put(compute, "gemm", 200, 400).role = Role::kKernel;
    job.Put(transfer, "ring", 520, 200).role = Role::kCollective;
    job.Work("next_batch", 100);
    job.Work("forward", 50);
    job.Work("cudaDeviceSynchronize", 600);
    job.Work("log", 230);
    job.Pause(20);
  });
  const Breakdown parts = Explain(job.Build()).series.at(0).breakdown;
  EXPECT_THAT((std::array{parts.input_wait_ns, parts.copies_ns, parts.device_compute_ns,
                          parts.overlapped_communication_ns, parts.exposed_communication_ns,
                          parts.host_compute_ns, parts.idle_ns}),
              ElementsAre(100'000, 100'000, 400'000, 80'000, 120'000, 230'000, 50'000));
}

TEST(InputBound, GoesByWhatPeopleCallTheWait) {
  const auto is_found = [](std::string_view name) {
    Timeline job;
    job.Steps(6, [&](int) {
      job.Work(name, 700);
      job.Work("compute", 300);
    });
    return Kinds(Explain(job.Build())) == std::vector<std::string>{"input_bound"};
  };
  for (const char* name :
       {"load", "DataLoader", "get_next_batch", "wait for input", "data_wait", "x:IteratorGetNext",
        "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"})
    EXPECT_TRUE(is_found(name)) << name;
  for (const char* name : {"batch_norm", "input_projection", "load_balance", "data_parallel",
                           "train_batch", "input:Conv2D"})
    EXPECT_FALSE(is_found(name)) << name;
}

TEST(InputBound, IsFoundBetweenStepsAndInEveryFourthButNotInAProducer) {
  Timeline between;
  Timeline fourth;
  Timeline producer;
  const std::uint32_t thread = producer.AddThread("prefetch");
  for (int i = 0; i < 24; ++i) {
    between.Work("next_batch", 3000);
    between.Step(i, [&] { between.Work("compute", 1000); });
    fourth.Step(i, [&] {
      fourth.Work("next_batch", i % 4 == 3 ? 5000 : 10);
      fourth.Work("compute", 1000);
    });
    producer.Put(thread, "load_batch", 10, 900);
    producer.Step(i, [&] { producer.Work("compute", 1000); });
  }
  EXPECT_THAT(Message(Explain(between.Build()), "input_bound"),
              HasSubstr("3.00 ms for input before it begins, 75%"));
  EXPECT_THAT(Message(Explain(fourth.Build()), "input_bound"),
              HasSubstr("6 of 24 steps wait about 5.00 ms"));
  EXPECT_THAT(Kinds(Explain(producer.Build())), IsEmpty());
}

TEST(Device, IsIdleOrLaunchBoundByItsKernels) {
  const auto kinds = [](int kernels, double each_us) {
    Timeline job;
    const std::uint32_t stream = job.AddStream();
    job.Steps(5, [&](int) {
      for (int i = 0; i < kernels; ++i) {
        job.Put(stream, "kernel" + std::to_string(i % 2), 1, each_us).role = Role::kKernel;
        job.Work("cudaLaunchKernel", 5);
        job.Work("python", (2000.0 / kernels) - 5);
      }
    });
    return Kinds(Explain(job.Build()));
  };
  EXPECT_THAT(kinds(100, 3), ElementsAre("device_idle", "launch_bound"));
  EXPECT_THAT(kinds(2, 300), ElementsAre("device_idle"));
  EXPECT_THAT(kinds(100, 18), IsEmpty());
  EXPECT_THAT(kinds(2, 9000), IsEmpty());  // each outlasts several steps
}

TEST(Findings, NameRecompilationADominantOpAndExposedCommunication) {
  Timeline job;
  job.Steps(20, [&](int i) {
    if (i == 9) job.Work("update", 4000, {{"tf_function_call", job.Text("traced-nonXla")}});
    job.Work("dense:MatMul", 900);
    job.Work("compile_loss/sum:Sum", 100);
  });
  const Explanation explanation = Explain(job.Build());
  EXPECT_THAT(Message(explanation, "recompilation"), HasSubstr("step 9 spent 4.00 ms"));
  EXPECT_THAT(Message(explanation, "dominant_op"),
              HasSubstr("dense:MatMul takes 900 us of a typical step (90%)"));

  Timeline rank;
  rank.Steps(5, [&](int) {
    rank.Work("compute", 500);
    rank.Work("all_reduce", 500);
  });
  EXPECT_THAT(Message(Explain(rank.Build()), "exposed_communication"),
              HasSubstr("500 us of a typical step (50%)"));
}

TEST(Findings, NameASlowdownThatTheMedianHidesAndAStallBetweenSteps) {
  Timeline job;
  for (int i = 0; i < 40; ++i) {
    job.Step(i, [&] {
      job.Work("scan_history", 100 + (50 * i));
      job.Work("compute", 1000);
    });
    if (i % 10 == 5) job.Work("save", 20'000);
  }
  const Explanation explanation = Explain(job.Build());
  EXPECT_THAT(explanation.slow_steps, IsEmpty());
  EXPECT_THAT(Message(explanation, "slowdown"), HasSubstr("scan_history (+1.50 ms)"));
  EXPECT_THAT(Message(explanation, "between_steps"),
              AllOf(HasSubstr("80.0 ms"), HasSubstr("every 10 steps"), HasSubstr("in save")));
}

TEST(Findings, NameMemoryThatKeepsGrowingButNotACacheThatFills) {
  const auto message = [](int growing_steps) {
    Timeline job;
    job.Steps(30, [&](int i) {
      const std::int64_t kept = std::int64_t{10 + std::min(i, growing_steps)} << 20U;
      for (const std::int64_t in_use : {kept + (500 << 20), kept}) {
        job.trace().allocations.push_back({.time_ns = job.now_ns() + 1,
                                           .allocator = job.trace().strings.Intern("pool"),
                                           .bytes_in_use = in_use});
        job.Work("compute", 500);
      }
    });
    return Message(Explain(job.Build()), "memory_growth");
  };
  EXPECT_THAT(message(30), HasSubstr("pool holds 1.00 MiB more after each step"));
  EXPECT_EQ(message(10), "(none)");
}

// Four ranks, each of which takes its own time to augment, and in the end waits for the last.
Explanation ExplainRanks(const std::function<double(int rank, int step)>& augment_us,
                         bool before_step = false, std::string_view wait = "all_reduce") {
  std::vector<MergeInput> ranks;
  for (int rank = 0; rank < 4; ++rank) {
    Timeline job;
    job.trace().processes[0].rank = 10 + rank;
    job.trace().start_unix_ns += std::int64_t{rank} * 7'000'000'000;  // their clocks disagree
    for (int step = 0; step < 20; ++step) {
      double last_us = 0;
      for (int other = 0; other < 4; ++other) last_us = std::max(last_us, augment_us(other, step));
      if (before_step) job.Work("augment", augment_us(rank, step));
      job.Step(step, [&] {
        if (!before_step) job.Work("augment", augment_us(rank, step));
        job.Work("compute", 1000);
        const double wait_us = 50 + last_us - augment_us(rank, step);
        wait.empty() ? job.Pause(wait_us) : job.Work(wait, wait_us);
      });
    }
    ranks.push_back({.trace = job.Build(), .label = ""});
  }
  return Explain(Merge(std::move(ranks)));
}

TEST(Straggler, IsTheRankThatOthersWaitForInSomeStepsOrInAll) {
  for (const bool before_step : {false, true}) {
    const Explanation once = ExplainRanks(
        [](int rank, int step) { return rank == 2 && step == 6 ? 5100 : 100; }, before_step);
    EXPECT_EQ(once.series.at(0).steps.size(), 20);
    EXPECT_EQ(once.straggler_rank, 12);
    ASSERT_THAT(SlowNumbers(once), ElementsAre(6));
    EXPECT_EQ(once.slow_steps[0].rank, 12);
    EXPECT_THAT(once.slow_steps[0].causes, ElementsAre(IsCause("augment", How::kLonger, 5000)));

    const Explanation always =
        ExplainRanks([](int rank, int) { return rank == 1 ? 900 : 100; }, before_step);
    EXPECT_EQ(always.straggler_rank, 11);
    EXPECT_THAT(always.slow_steps, IsEmpty());
    EXPECT_THAT(Message(always, "straggler"),
                AllOf(HasSubstr("rank 11"), HasSubstr("augment (+800 us)")));
  }
}

TEST(Straggler, IsFoundWhateverTheWaitIsCalledAndMayHaveCompany) {
  for (const char* wait : {"exchange", ""}) {
    const Explanation once = ExplainRanks(
        [](int rank, int step) { return rank == 2 && step == 6 ? 5100 : 100; }, false, wait);
    EXPECT_EQ(once.straggler_rank, 12);
    EXPECT_THAT(once.slow_steps.at(0).causes, ElementsAre(IsCause("augment", How::kLonger, 5000)));
    const Explanation two =
        ExplainRanks([](int rank, int) { return rank % 2 == 1 ? 900 + rank : 100; }, false, wait);
    EXPECT_THAT(Message(two, "straggler"),
                AllOf(HasSubstr("is rank 13"), HasSubstr("Also late: rank 11")));
  }
}

TEST(Straggler, IsNoneIfAllAreSlowOrTakeTurns) {
  const Explanation together = ExplainRanks([](int, int step) { return step == 6 ? 5100 : 100; });
  EXPECT_EQ(together.straggler_rank, std::nullopt);
  EXPECT_THAT(SlowNumbers(together), ElementsAre(6));
  EXPECT_TRUE(
      ExplainRanks([](int rank, int step) { return rank == step % 4 ? 400 : 100; }).healthy());
}

TEST(Ending, ComesFirstForAProcessThatDiedOrHangs) {
  Timeline job;
  job.Steps(10, [&](int) { job.Work("compute", 1000); });
  job.Step(10, [&] { job.Work("lock", 30'000); });
  for (Trace::Span& span : std::span(job.trace().tracks[0].spans).last(2)) span.unfinished = true;
  EXPECT_THAT(Message(Explain(job.Build()), "unfinished_step"),
              HasSubstr("train 10, which had been open for 30.0 ms"));

  job.trace().processes[0].ending = Trace::Ending::kDied;
  const Explanation explanation = Explain(job.Build());
  EXPECT_THAT(Kinds(explanation), ElementsAre("died"));
  EXPECT_THAT(ToText(explanation), StartsWith(R"(The process died.
open for  what each thread was inside at the end
          program/main (100)
 30.0 ms    train 10
 30.0 ms      lock
)"));
}

RC_GTEST_PROP(Explain, AddsUpAndStaysSafeOnAnyTrace, ()) {
  const std::vector<std::string> names = {
      "a", "wait", "load", "all_reduce", "EagerExecute", "\x1b[2J", "</script>"};
  Timeline job;
  job.AddThread("other");
  job.AddStream();
  for (const auto& [track, name, start, length, role] :
       *rc::gen::arbitrary<std::vector<
           std::tuple<std::uint8_t, std::uint8_t, std::uint8_t, std::uint8_t, std::uint8_t>>>()) {
    const bool is_step = role % 3 == 0;
    Trace::Span& span = job.Put(track % 3, is_step ? names[5] : names[name % names.size()],
                                100.0 * start, length * length);
    span.role = is_step ? Role::kStep : Role::kPlain;
    span.unfinished = role == 255;
  }
  const Trace trace = job.Build();
  const Explanation explanation = Explain(trace, {.slow_factor = *rc::gen::element(0.0, 1.1)});
  for (const StepSeries& series : explanation.series) {
    const Breakdown& b = series.breakdown;
    const std::array parts = {b.input_wait_ns, b.host_compute_ns,          b.device_compute_ns,
                              b.copies_ns,     b.exposed_communication_ns, b.idle_ns};
    RC_ASSERT(std::ranges::min(parts) >= 0);
    RC_ASSERT(std::reduce(parts.begin(), parts.end()) == series.typical_ns);
  }
  for (const SlowStep& step : explanation.slow_steps) {
    RC_ASSERT(!step.causes.empty());
    RC_ASSERT(std::ranges::is_sorted(step.causes, std::greater(), &Cause::excess_ns));
  }
  RC_ASSERT(ToText(explanation).find('\x1b') == std::string::npos);
  const std::string html = ToHtml(trace, MakeReport(trace), explanation);
  RC_ASSERT(html.find("</script>\n<script>") == html.find("</script>"));
}

}  // namespace
}  // namespace stepscope
