// What a remote capture of a million spans does to the thread that records them.
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <string>

#include <stepscope/client.h>
#include <stepscope/server.h>

#include "benchmarks/pauses.h"

namespace {

// As a real client is: in this process, its page faults would hold up the recording thread's.
void CaptureFromAnotherProcess(char* program, std::string address) {
  const std::array<char*, 3> arguments = {program, address.data(), nullptr};
  pid_t client = 0;
  int status = -1;
  if (posix_spawn(&client, "/proc/self/exe", nullptr, nullptr, arguments.data(), environ) == 0)
    waitpid(client, &status, 0);
  if (status != 0) throw stepscope::Error(stepscope::ErrorCode::kInternal, "the client failed");
}

}  // namespace

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  using namespace std::chrono_literals;
  if (count > 1) {
    std::ignore = stepscope::Client(arguments[1]).Capture({.duration = 500ms, .gpu = false});
    return 0;
  }
  constexpr std::int64_t kPaceNanos = 450;  // a million in the half second
  stepscope::bench::PinTo(1);
  const stepscope::Server server;
  stepscope::bench::ComparePauses(
      "capture", [&] { CaptureFromAnotherProcess(arguments[0], server.grpc_address()); },
      kPaceNanos);
}
