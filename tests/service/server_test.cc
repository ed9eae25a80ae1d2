#include <csignal>
#include <future>
#include <optional>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/client.h>
#include <stepscope/import.h>
#include <stepscope/profiler.h>
#include <stepscope/server.h>

#include "tests/support/errors.h"
#include "tests/support/processes.h"
#include "tests/support/queries.h"

namespace stepscope {
namespace {

using namespace std::chrono_literals;
using test::Eventually;
using test::FailsWith;
using testing::Contains;
using testing::HasSubstr;

class Serving : public testing::Test {
 protected:
  // Returns once the capture has begun.
  std::future<CapturedTrace> BeginLongCapture() {
    auto capture =
        std::async(std::launch::async, [this] { return client.Capture({.duration = 5min}); });
    EXPECT_TRUE(Eventually([] { return IsRecording(); }));
    return capture;
  }

  // Runs `job` inside a window of level 2, which the server's shutdown then ends.
  MonitorFigures MonitorWhile(const std::function<void()>& job) {
    std::atomic<bool> begun = false;
    // Metrics are read last as a window begins, and in order of name.
    const CallbackGauge at_the_start("/zz/begun", "", [&] { return begun = true; });
    auto figures = std::async(std::launch::async, [this] { return client.Monitor(5min, 2); });
    EXPECT_TRUE(Eventually([&] { return begun.load(); }));
    job();
    server.reset();
    return figures.get();
  }

  std::atomic<bool> cancel = false;
  std::optional<Server> server{std::in_place, ServerOptions{.max_calls = 2}};
  Client client{server->grpc_address(), {.should_cancel = [this] { return cancel.load(); }}};
};

std::jthread Stepping() {
  return std::jthread([](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      const Step step("train", i);
      STEPSCOPE_SPAN("work");
      std::this_thread::sleep_for(200us);
    }
  });
}

TEST_F(Serving, CapturesWhatTheJobDoes) {
  const std::jthread job = Stepping();
  EXPECT_THAT(test::SpanNames(ParseTrace(client.Capture({.duration = 300ms}).bytes).trace),
              Contains("work"));
  EXPECT_FALSE(IsRecording());
}

TEST_F(Serving, TellsEmptyBusyAndUnreachableApart) {
  const auto capture = [&] { std::ignore = client.Capture({.duration = 1ms}); };
  EXPECT_THAT(capture, FailsWith(ErrorCode::kNotFound, "empty"));
  Start();
  EXPECT_THAT(capture, FailsWith(ErrorCode::kAborted, "busy"));
  Stop();
  EXPECT_THAT([&] { std::ignore = client.Capture({.duration = 1h}); },
              FailsWith(ErrorCode::kInvalidArgument, "600000 ms"));
  const Client late(server->grpc_address());
  server.reset();
  EXPECT_THAT([&] { std::ignore = late.Capture(); },
              FailsWith(ErrorCode::kUnavailable, "unreachable"));
}

TEST_F(Serving, FreesTheProfilerWhenTheClientGoes) {
  std::future<CapturedTrace> capture = BeginLongCapture();
  cancel = true;
  EXPECT_THAT([&] { capture.get(); }, FailsWith(ErrorCode::kCancelled, "cancelled"));
  EXPECT_TRUE(Eventually([] { return !IsRecording(); }));
}

TEST_F(Serving, HandsOverWhatThereIsWhenItShutsDown) {
  std::future<CapturedTrace> capture = BeginLongCapture();
  Span("before shutdown").End();
  server.reset();
  const Trace trace = ParseTrace(capture.get().bytes).trace;
  EXPECT_THAT(test::SpanNames(trace), testing::ElementsAre("before shutdown"));
  EXPECT_THAT(trace.Warnings(), Contains(HasSubstr("ended early")));
}

TEST_F(Serving, RefusesCallsPastItsLimit) {
  [[maybe_unused]] const std::future<CapturedTrace> capture = BeginLongCapture();
  MonitorWhile([&] {
    EXPECT_THAT([&] { std::ignore = client.Monitor(1ms); },
                FailsWith(ErrorCode::kAborted, "2 calls"));
  });
}

TEST_F(Serving, MonitorsOnlyTheWindowsOwnSteps) {
  {
    const Step earlier("train", -1);
    std::this_thread::sleep_for(20ms);
  }
  const Counter requests("/test/requests", "", {"route"});
  const StringGauge state("/test/state", "");
  const Sampler sizes("/test/sizes", "", ExplicitBuckets({10, 20}));
  requests.Cell({"a"}).IncreaseBy(1000);
  sizes.Cell().Add(1);
  const MonitorFigures figures = MonitorWhile([&] {
    for (int i = 0; i < 200; ++i) Step(i < 150 ? "train" : "eval", i).End();
    const Span span("sleep\x1b");
    std::this_thread::sleep_for(30ms);
    requests.Cell({"a"}).IncreaseBy(30);
    state.Cell().Set("warm");
    sizes.Cell().Add(15);
  });
  EXPECT_EQ(std::tuple(figures.steps.count, figures.steps_by_name.at(1).name,
                       figures.steps_by_name[1].count),
            std::tuple(200, "eval", 50));
  EXPECT_EQ(std::ranges::max(figures.longest_steps_ns), figures.steps.max_ns);
  EXPECT_LE(figures.steps.min_ns, figures.steps.p50_ns);
  EXPECT_THAT(figures.spans, Contains(testing::Field(&MonitorFigures::Spans::name, "sleep\x1b")));
  const auto counter = std::ranges::find(figures.counters, "/test/requests{route=a}",
                                         &MonitorFigures::Counter::name);
  ASSERT_NE(counter, figures.counters.end());
  EXPECT_NEAR(counter->per_second * static_cast<double>(figures.window_ns) / 1e9, 30, 1e-6);
  const auto sampler =
      std::ranges::find(figures.samplers, "/test/sizes", &MonitorFigures::Sampler::name);
  ASSERT_NE(sampler, figures.samplers.end());
  EXPECT_EQ(std::tuple(sampler->count, sampler->p50), std::tuple(1, 12.5));
  EXPECT_THAT(ToText(figures),
              testing::AllOf(HasSubstr("warm  /test/state"), HasSubstr("sleep\\x1b")));
}

TEST_F(Serving, SaysWhatAWindowHadNoRoomFor) {
  constexpr int kSteps = 1'400'000;  // of 32 bytes each
  const MonitorFigures figures = MonitorWhile([] {
    for (int i = 0; i < kSteps; ++i) {
      Step("tiny", i).End();
      if (i % 10'000 == 0) std::this_thread::sleep_for(4ms);
    }
  });
  EXPECT_EQ(figures.steps.count, kSteps);
  EXPECT_THAT(figures.warnings, Contains(HasSubstr("no room for")));
  EXPECT_THAT(figures.warnings, Contains(HasSubstr("a sample of a million steps")));
}

TEST_F(Serving, TellsAnIdleJobFromOneInALongStep) {
  EXPECT_THAT(ToText(client.Monitor(5ms)), HasSubstr("idle"));
  const Step step("long", 0);
  EXPECT_THAT(ToText(client.Monitor(5ms)), HasSubstr("1 still open"));
}

TEST_F(Serving, MonitorsBesideASessionWithoutDisturbingIt) {
  const std::jthread job = Stepping();
  Start();
  Span around("around");
  const MonitorFigures figures = client.Monitor(200ms, 2);
  around.End();
  const Trace trace = Stop();
  EXPECT_THAT(figures.spans, Contains(testing::Field(&MonitorFigures::Spans::name, "work")));
  EXPECT_FALSE(test::SpanNamed(trace, "around").unfinished);
  EXPECT_GE(std::ranges::count(test::SpanNames(trace), "train"), figures.steps.count - 1);
}

TEST_F(Serving, FetchesThePastFromWhicheverFlightRecorderThereIs) {
  const auto past = [&] {
    return test::SpanNames(ParseTrace(client.Capture({.last = 1h}).bytes).trace);
  };
  EXPECT_THAT(past, FailsWith(ErrorCode::kNotFound, "no flight recorder"));
  client.StartContinuousProfiling();
  Span("remote").End();
  EXPECT_THAT(past(), testing::ElementsAre("remote"));
  client.StopContinuousProfiling();
  EXPECT_FALSE(IsRecording());

  client.StartContinuousProfiling();
  const FlightRecorder own;
  Span("own").End();
  client.StopContinuousProfiling();
  EXPECT_THAT(past(), testing::ElementsAre("own"));
}

TEST_F(Serving, RefusesAPortInUse) {
  const Server metrics({.grpc_address = "", .metrics_address = "localhost:0"});
  for (const std::string& address : {server->grpc_address(), metrics.metrics_address()}) {
    EXPECT_THAT([&] { const Server second(address); },
                testing::ThrowsMessage<Error>(HasSubstr("in use")));
    EXPECT_THAT([&] { const Server second({.metrics_address = address}); },
                testing::ThrowsMessage<Error>(HasSubstr("in use")));
  }
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

TEST_F(Serving, GoesOnWhenAForkedChildDestroysItsCopy) {
  EXPECT_TRUE(test::PassesInChild([&] { server.reset(); }));
  EXPECT_EQ(client.Monitor(1ms).pid, getpid());
}

TEST(Server, RefusesAddressesThatAreNotValidOrNotSafe) {
  for (const char* address : {"0.0.0.0:0", "[::]:0", "0:0"}) {
    EXPECT_THAT([&] { const Server server({.grpc_address = address, .token = "t"}); },
                FailsWith(ErrorCode::kPermissionDenied, "other machines"));
    EXPECT_THAT([&] { const Server server({.metrics_address = address}); },
                FailsWith(ErrorCode::kPermissionDenied, "other machines"));
  }
  for (const char* address :
       {"localhost", "127.0.0.1:65536", "127.0.0.1:-1", "::1:80", "unix:/tmp/s", "a b:1"}) {
    EXPECT_THAT([&] { const Server server(address); },
                FailsWith(ErrorCode::kInvalidArgument, "not an address"))
        << address;
  }
  EXPECT_THAT(Server("0").grpc_address(), testing::StartsWith("127.0.0.1:"));
  EXPECT_THAT([] { Client("192.0.2.1:1", {.token = "t"}); },
              FailsWith(ErrorCode::kInvalidArgument, "unencrypted"));
}

TEST(Server, LetsInOnlyItsToken) {
  const Server server({.token = "secret"});
  for (const char* token : {"", "secreT", "secret2"}) {
    EXPECT_THAT([&] { std::ignore = Client(server.grpc_address(), {.token = token}).Monitor(1ms); },
                FailsWith(ErrorCode::kUnauthenticated, "refused"));
  }
  EXPECT_TRUE(Client(server.grpc_address(), {.token = "secret"}).Monitor(1ms).idle());
}

}  // namespace
}  // namespace stepscope
