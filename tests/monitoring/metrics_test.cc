#include <latch>
#include <optional>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/monitoring.h>

#include "monitoring/process_usage.h"
#include "tests/support/errors.h"
#include "tests/support/processes.h"
#include "tests/support/sanitizers.h"

namespace stepscope {
namespace {

using test::FailsWith;
using testing::ElementsAre;

const MetricSnapshot& Named(const std::vector<MetricSnapshot>& metrics, std::string_view name) {
  return metrics.at(std::ranges::find(metrics, name, &MetricSnapshot::name) - metrics.begin());
}

TEST(Counter, SumsAllThreadsAndLosesNothingWhenTheyEnd) {
  const Counter counter("/test/sum", "", {"a", "b", "c", "d", "e"});
  const CounterCell cell = counter.Cell({"1", "2", "3", "4", "5"});
  std::int64_t seen = 0;
  for (int wave = 0; wave < 10; ++wave) {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([cell] {
        for (int i = 0; i < 1000; ++i) cell.IncreaseBy(2);
      });
    }
    EXPECT_GE(cell.value(), std::exchange(seen, cell.value()));
  }
  EXPECT_EQ(counter.Cell(std::vector<std::string>{"1", "2", "3", "4", "5"}).value(), 80'000);
}

TEST(Counter, CountsFromADestructorAtThreadExit) {
  static const Counter counter("/test/at_exit", "");
  struct Last {
    ~Last() { counter.Cell().IncreaseBy(1); }
  };
  std::thread([] { thread_local const Last last; }).join();
  EXPECT_EQ(counter.Cell().value(), 1);
}

TEST(Counter, RefusesAndCountsANegativeAmount) {
  const MetricRegistry registry;
  const Counter counter("/test/n", "", {}, {.registry = registry});
  counter.Cell().IncreaseBy(5);
  counter.Cell().IncreaseBy(-2);
  EXPECT_EQ(counter.Cell().value(), 5);
  const auto metrics = registry.Collect();
  EXPECT_EQ(Named(metrics, "/test/n").refused, 1);
  EXPECT_THAT(Named(metrics, "/stepscope/metrics/refused").series.at(0).labels,
              ElementsAre("/test/n"));
}

TEST(Cells, OutliveTheirMetricsAndNeverTouchTheNext) {
  CounterCell counter;
  SamplerCell sampler;
  GaugeCell<std::int64_t> gauge;
  for (int life = 0; life < 3; ++life) {
    const Sampler samples("/test/samples", "", ExponentialBuckets(1, 2, 1 + (life * 20)));
    const Counter count("/test/count", "");
    const IntGauge level("/test/level", "");
    const auto update_stale = [&] {
      counter.IncreaseBy(100);
      sampler.Add(100);
      gauge.Set(100);
    };
    update_stale();
    count.Cell().IncreaseBy(1);
    samples.Cell().Add(1e9);
    update_stale();
    std::thread(update_stale).join();
    EXPECT_EQ(counter.value(), 0);
    EXPECT_EQ(sampler.value().num, 0);
    counter = count.Cell();
    sampler = samples.Cell();
    gauge = level.Cell();
    EXPECT_EQ(counter.value(), 1);
    EXPECT_EQ(sampler.value().num, 1);
    EXPECT_EQ(gauge.value(), 0);
  }
}

TEST(Series, AreFoundByThreadsThatAddThemAtOnce) {
  const Counter counter("/test/many", "", {"key"});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 2000; ++i)
        counter.Cell({std::string(i % 20, 'k') + std::to_string(i)}).IncreaseBy(i);
    });
  }
  while (counter.Collect().series.size() < 2000) std::this_thread::yield();
  threads.clear();
  for (int i = 0; i < 2000; ++i)
    ASSERT_EQ(counter.Cell({std::string(i % 20, 'k') + std::to_string(i)}).value(), 3 * i);
}

TEST(Series, DifferByWhereOneLabelEnds) {
  const Counter counter("/test/split", "", {"a", "b"});
  counter.Cell({"xy", ""}).IncreaseBy(1);
  counter.Cell({"x", "y"}).IncreaseBy(1);
  counter.Cell({"\xFF", ""}).IncreaseBy(1);
  counter.Cell({"\xFE", ""}).IncreaseBy(1);
  EXPECT_EQ(counter.Collect().series.size(), 3);
  EXPECT_EQ(counter.Cell({"\uFFFD", ""}).value(), 2);
}

TEST(Series, PastTheCapShareOneAndAreCounted) {
  const Counter counter("/test/capped", "", {"user"}, {.max_series = 2});
  for (const char* user : {"a", "b", "c", "d", "a"}) counter.Cell({user}).IncreaseBy(1);
  const MetricSnapshot snapshot = counter.Collect();
  ASSERT_EQ(snapshot.series.size(), 3);
  EXPECT_THAT(snapshot.series[0].labels, ElementsAre("(overflow)"));
  EXPECT_EQ(std::get<std::int64_t>(snapshot.series[0].value), 2);
  EXPECT_EQ(snapshot.overflowed, 2);
}

TEST(Gauges, HoldOneValueOfTheirType) {
  const IntGauge whole("/test/int", "");
  const DoubleGauge real("/test/double", "");
  const BoolGauge truth("/test/bool", "");
  const StringGauge text("/test/string", "");
  std::thread([&] { whole.Cell().Set(7); }).join();
  whole.Cell().Add(-9);
  real.Cell().Add(0.5);
  truth.Cell().Set(true);
  text.Cell().Set("ready");
  const auto metrics = CollectMetrics();
  EXPECT_EQ(std::get<std::int64_t>(Named(metrics, "/test/int").series.at(0).value), -2);
  EXPECT_EQ(std::get<double>(Named(metrics, "/test/double").series.at(0).value), 0.5);
  EXPECT_TRUE(std::get<bool>(Named(metrics, "/test/bool").series.at(0).value));
  EXPECT_EQ(std::get<std::string>(Named(metrics, "/test/string").series.at(0).value), "ready");
}

TEST(CallbackGauge, MayUseMetricsAndMayThrow) {
  const Counter calls("/test/calls", "", {"n"});
  int count = 0;
  const CallbackGauge gauge("/test/callback", "", [&] {
    calls.Cell({std::to_string(++count)});
    if (count == 2) throw std::runtime_error("no value");
    return count;
  });
  EXPECT_EQ(std::get<double>(gauge.Collect().series.at(0).value), 1);
  const auto metrics = CollectMetrics();
  EXPECT_TRUE(Named(metrics, "/test/callback").series.empty());
  EXPECT_EQ(Named(metrics, "/test/callback").refused, 1);
}

TEST(Registry, IsCollectedWhileMetricsComeAndGo) {
  const std::jthread scraper([](const std::stop_token& stop) {
    while (!stop.stop_requested()) CollectMetrics();
  });
  for (int i = 0; i < 300; ++i) {
    const auto value = std::make_unique<int>(i);
    const CallbackGauge gauge("/test/short_lived", "", [&] { return *value; });
    const Sampler sampler("/test/short_samples", "", ExponentialBuckets(1, 2, 1 + (i % 7)));
    sampler.Cell().Add(i);
    ASSERT_EQ(sampler.Cell().value().sum, i);
  }
}

TEST(Registry, RefusesBadNamesAndLabels) {
  for (const char* name : {"", "/", "9lives", "/a b", "/é", "//__x", "a{b}"}) {
    EXPECT_THAT([&] { Counter(name, ""); },
                FailsWith(ErrorCode::kInvalidArgument, "cannot name a metric"))
        << name;
  }
  for (const char* label : {"", "1a", "a-b", "__a"}) {
    EXPECT_THAT([&] { Counter("/t/x", "", {label}); },
                FailsWith(ErrorCode::kInvalidArgument, "cannot name a label"));
  }
  EXPECT_THAT([] { Counter("/t/x", "", {"a", "a"}); },
              FailsWith(ErrorCode::kInvalidArgument, "twice"));
  EXPECT_THAT([] { Sampler("/t/x", "", Buckets({1}), {"le"}); },
              FailsWith(ErrorCode::kInvalidArgument, "'le'"));
  EXPECT_THAT([] { StringGauge("/t/x", "", {"value"}); },
              FailsWith(ErrorCode::kInvalidArgument, "'value'"));
  const Counter counter("/t/x", "", {"a"});
  EXPECT_THAT([&] { counter.Cell(); }, FailsWith(ErrorCode::kInvalidArgument, "1 labels"));
  EXPECT_THAT([&] { counter.Cell({"x", "y"}); },
              FailsWith(ErrorCode::kInvalidArgument, "2 values"));
}

TEST(Registry, RefusesNamesThatPrometheusWouldMixUp) {
  std::optional<Counter> counter(std::in_place, "/app/requests", "");
  const Sampler sampler("/app/latency", "", Buckets({1}));
  EXPECT_THAT([] { Counter("/app/requests", ""); },
              FailsWith(ErrorCode::kAlreadyExists, "already"));
  for (const char* name : {"app.requests", "/app_requests_total", "/app/latency/count"}) {
    EXPECT_THAT([&] { IntGauge(name, ""); }, FailsWith(ErrorCode::kAlreadyExists, "collides"))
        << name;
  }
  counter->Cell().IncreaseBy(1);
  EXPECT_EQ(std::get<std::int64_t>(Named(CollectMetrics(), "/app/requests").series.at(0).value), 1);
  counter.reset();
  EXPECT_EQ(Counter("/app/requests", "").Cell().value(), 0);
}

TEST(Registry, WorksInAChildForkedWhileOthersUseIt) {
  if (test::kAddressSanitizer || test::kThreadSanitizer) {
    GTEST_SKIP() << "a sanitizer's allocator may be locked at the fork, and then hangs the child";
  }
  const Counter counter("/test/forked", "", {"n"});
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) CollectMetrics();
  });
  for (int i = 0; i < 20; ++i) {
    ASSERT_TRUE(test::PassesInChild([&] {
      EXPECT_EQ(counter.Cell({"child"}).value(), 0);
      CollectMetrics();
    }));
  }
}

TEST(ProcessMetrics, FollowTheProcess) {
  const auto threads = [] {
    return std::get<double>(Named(CollectMetrics(), "/process/threads").series.at(0).value);
  };
  const double before = threads();
  std::latch counted(1);
  const std::jthread other([&] { counted.wait(); });
  EXPECT_GT(threads(), before);
  counted.count_down();
  const internal::monitoring::ProcessUsage usage = internal::monitoring::ParseProcessStat(
      "7 (a) 1 b) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 3 21 22 9000 2 25\n", 4096);
  EXPECT_EQ(std::tuple(usage.threads, usage.virtual_bytes, usage.resident_bytes),
            std::tuple(3, 9000, 8192));
}

}  // namespace
}  // namespace stepscope
