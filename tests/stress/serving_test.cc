// A serving job with everything going on at once, and with clients that stall or vanish.
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <future>
#include <list>

#include <gmock/gmock.h>
#include <stepscope/client.h>
#include <stepscope/profiler.h>
#include <stepscope/server.h>

#include "base/descriptor.h"
#include "tests/stress/footprint.h"
#include "tests/stress/load.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/sizes.h"

// cpp-httplib is not instrumented, so its atomics are not seen. This leaves unchecked only the
// calls that it makes to the C library itself, and none of our code that it calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier, misc-use-internal-linkage)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "called_from_lib:libcpp-httplib.so\n";
}

namespace stepscope {
namespace {

using namespace std::chrono_literals;
using internal::base::Descriptor;
using test::Eventually;
using test::Load;
using test::Repeater;
using testing::HasSubstr;

using test::kMiB;
constexpr std::size_t kAll = std::string::npos;
constexpr std::string_view kScrape = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Descriptor Connect(int port) {
  Descriptor connection(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address = Loopback(port);
  EXPECT_EQ(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
            0);
  return connection;
}

void Send(const Descriptor& connection, std::string_view bytes) {
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

// Empty at the end.
std::string Receive(const Descriptor& connection) {
  std::array<char, 4096> piece{};
  const ssize_t size = recv(connection.get(), piece.data(), piece.size(), 0);
  return {piece.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

// As when the peer's machine has restarted.
void Reset(Descriptor connection) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(connection.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

std::string Scrape(const Server& server) {
  const Descriptor connection = Connect(server.metrics_port());
  Send(connection, kScrape);
  std::string page;
  for (std::string piece; !(piece = Receive(connection)).empty();) page += piece;
  return page;
}

// Whether it was answered. It may be busy, or have nothing to give.
bool TryCapture(const Client& client, const CaptureOptions& options) {
  try {
    return client.Capture(options).bytes.find("literal") != std::string::npos;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kAborted && error.code() != ErrorCode::kNotFound) throw;
    std::this_thread::sleep_for(1ms);
    return false;
  }
}

// Sessions, captures, monitors, scrapes and `more`, until each has had its turns.
void UseAllAtOnce(const Server& server, const std::vector<std::function<void()>>& more) {
  const Client client(server.grpc_address());
  std::atomic<int> captures = 0;
  std::list<Repeater> users;
  users.emplace_back([] {
    Start();
    std::this_thread::sleep_for(30ms);
    test::ExpectWhole(Stop());
    std::this_thread::sleep_for(30ms);
  });
  for (const CaptureOptions& options : {CaptureOptions{.duration = 20ms}, {.duration = 50ms}})
    users.emplace_back([&, options] { captures += TryCapture(client, options) ? 1 : 0; });
  users.emplace_back([&] {
    TryCapture(client, {.last = 20ms});
    std::this_thread::sleep_for(20ms);
  });
  for (const int level : {1, 2}) {
    users.emplace_back([&, level] { EXPECT_EQ(client.Monitor(40ms, level).pid, getpid()); });
  }
  users.emplace_back([&, last = std::int64_t{0}]() mutable {
    const std::string page = Scrape(server);
    const std::string_view line = "\nstress_steps_total ";
    ASSERT_THAT(page, HasSubstr(line));
    const std::int64_t steps = std::stoll(page.substr(page.find(line) + line.size()));
    EXPECT_GE(steps, std::exchange(last, steps));
    std::this_thread::sleep_for(10ms);
  });
  for (const auto& action : more) users.emplace_back(action);

  const test::Deadline deadline(2s);
  while (!deadline.has_passed()) std::this_thread::sleep_for(100ms);
  EXPECT_TRUE(Eventually([&] {
    return captures > 0 && std::ranges::all_of(users, [](auto& user) { return user.rounds() > 1; });
  }));
}

TEST(AllAtOnce, BesideAFlightRecorderLoseNothingUncounted) {
  const test::ScratchDirectory directory;
  const Server server({.metrics_address = "0"});
  const FlightRecorder recorder({.path = directory / "ring",
                                 .bytes = kMiB,
                                 .triggers = {.directory = directory / "saved",
                                              .slow_step_factor = 2,
                                              .hung_step = 50ms,
                                              .after = 10ms,
                                              .cool_down = 100ms}});
  Load load(64);
  UseAllAtOnce(server, {[&] {
                 test::ExpectWhole(recorder.Snapshot());
                 recorder.Trigger();
                 std::this_thread::sleep_for(50ms);
               }});
  load.Stop();
  test::ExpectAccountedFor(load, recorder.Snapshot());
  EXPECT_EQ(recorder.saves().failed, 0);
  EXPECT_FALSE(recorder.saves().files.empty());
}

TEST(AllAtOnce, WhileRecordersComeAndGoLoseNothingUncounted) {
  const Server server({.metrics_address = "0", .continuous_bytes = kMiB});
  const Client client(server.grpc_address());
  Load load(64);
  UseAllAtOnce(server, {[] {
                          std::this_thread::sleep_for(40ms);
                          const FlightRecorder recorder({.bytes = kMiB});
                          std::this_thread::sleep_for(15ms);
                          test::ExpectWhole(recorder.Snapshot());
                        },
                        [&] {
                          std::this_thread::sleep_for(70ms);
                          client.StartContinuousProfiling();
                          try {
                            client.StopContinuousProfiling();
                          } catch (const Error& error) {  // the program's own took over, and went
                            EXPECT_EQ(error.code(), ErrorCode::kNotFound);
                          }
                        }});
  load.Stop();
  EXPECT_EQ(load.steps_counted(), load.steps());
  EXPECT_FALSE(IsRecording());
}

TEST(Cycles, OfServersAndTheirCallsLeaveNothingBehind) {
  const Server keeps_grpcs_threads;
  test::ExpectFlat(
      200,
      [] {
        const Server server({.metrics_address = "0"});
        const Client client(server.grpc_address());
        client.StartContinuousProfiling();
        STEPSCOPE_SPAN("literal");
        EXPECT_TRUE(TryCapture(client, {.last = 1h}));
        EXPECT_EQ(client.Monitor(1ms, 2).pid, getpid());
        EXPECT_THAT(Scrape(server), HasSubstr("200 OK"));
      },
      /*spare_threads=*/4 * static_cast<int>(std::thread::hardware_concurrency()));
}

// A real client's call, over a connection that freezes after so many bytes in either direction.
class FrozenCall {
 public:
  FrozenCall(const Server& server, const CaptureOptions& options, std::size_t request_bytes,
             std::size_t reply_bytes)
      : to_server_(Connect(server.grpc_port())) {
    const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = Loopback(0);
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    listen(listener.get(), 1);
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
    call_ = std::async(std::launch::async, [this, options, port = ntohs(address.sin_port)] {
      const Client client(std::to_string(port), {.connect_timeout = 1min, .should_cancel = [this] {
                                                   return ended_.load();
                                                 }});
      EXPECT_THROW(std::ignore = client.Capture(options), Error);
    });
    to_client_ = Descriptor(accept(listener.get(), nullptr, nullptr));
    // A capture of a duration has begun once the job records.
    while (request_bytes != 0 && reply_bytes != 0 && (options.last || !IsRecording())) {
      std::array<pollfd, 2> ends = {{{to_client_.get(), POLLIN}, {to_server_.get(), POLLIN}}};
      poll(ends.data(), ends.size(), 1);
      if (ends[0].revents != 0) Forward(to_client_, to_server_, request_bytes);
      if (ends[1].revents != 0) Forward(to_server_, to_client_, reply_bytes);
    }
  }
  FrozenCall(const FrozenCall&) = delete;
  FrozenCall& operator=(const FrozenCall&) = delete;
  ~FrozenCall() { ended_ = true; }

  void Vanish() { Reset(std::move(to_server_)); }

 private:
  static void Forward(const Descriptor& from, const Descriptor& to, std::size_t& left) {
    const std::string piece = Receive(from).substr(0, left);
    EXPECT_FALSE(piece.empty()) << "the call ended before it could be frozen";
    Send(to, piece);
    left = piece.empty() ? 0 : left - piece.size();
  }

  Descriptor to_server_;
  Descriptor to_client_;
  std::atomic<bool> ended_ = false;
  std::future<void> call_;
};

class BadClients : public testing::TestWithParam<bool> {
 protected:
  static bool Vanishes() { return GetParam(); }

  std::optional<Server> server{std::in_place,
                               ServerOptions{.metrics_address = "0", .max_calls = 2}};
};

TEST_P(BadClients, OfGrpcHoldUpNeitherOthersNorShutdown) {
  const Client client(server->grpc_address());
  std::list<FrozenCall> calls;
  if (Vanishes()) {
    calls.emplace_back(*server, CaptureOptions{.duration = 5min}, kAll, kAll).Vanish();
    EXPECT_TRUE(Eventually([] { return !IsRecording(); }));
  }
  const FlightRecorder recorder;
  for (int i = 0; i < 20'000; ++i) STEPSCOPE_SPAN("literal");
  // In the preface, the settings and the headers; and then in the reply.
  for (const std::size_t bytes : {0, 10, 50, 120, 200, 300})
    calls.emplace_back(*server, CaptureOptions{.last = 1h}, bytes, kAll);
  for (const std::size_t bytes : {2000, 20'000, 100'000})
    calls.emplace_back(*server, CaptureOptions{.last = 1h}, kAll, bytes);
  for (FrozenCall& call : calls) {
    if (Vanishes()) call.Vanish();
  }
  EXPECT_TRUE(TryCapture(client, {.last = 1h}));
  server.reset();
}

TEST_P(BadClients, OfHttpHoldUpNeitherOthersNorShutdown) {
  // More than the sockets' buffers take, so that a client that does not read holds up the writing.
  const StringGauge large("/stress/large", "");
  large.Cell().Set(std::string(test::kThreadSanitizer ? kMiB : 6 * kMiB, 'x'));
  std::vector<Descriptor> connections;
  for (const std::size_t bytes : {kAll, std::size_t{0}, std::size_t{7}, kScrape.size() - 2}) {
    Send(connections.emplace_back(Connect(server->metrics_port())), kScrape.substr(0, bytes));
    if (bytes == kAll) {
      EXPECT_THAT(Receive(connections.back()), HasSubstr("200 OK"));
    }
    if (Vanishes()) Reset(std::move(connections.back()));
  }
  large.Cell().Set("small");
  EXPECT_THAT(Scrape(*server), HasSubstr("small"));
  server.reset();
}

INSTANTIATE_TEST_SUITE_P(Serving, BadClients, testing::Bool(),
                         [](const auto& test) { return test.param ? "Vanishing" : "Stalled"; });

}  // namespace
}  // namespace stepscope
