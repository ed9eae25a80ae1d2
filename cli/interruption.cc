#include "cli/interruption.h"

#include <atomic>
#include <csignal>

namespace stepscope::internal::cli {
namespace {

constinit std::atomic<bool> interrupted{false};

extern "C" void NoteInterruption(int /*number*/) { interrupted = true; }

}  // namespace

void CatchInterruptions() {
  struct sigaction action{};
  action.sa_handler = NoteInterruption;
  action.sa_flags = static_cast<int>(SA_RESTART | SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool Interrupted() { return interrupted; }

}  // namespace stepscope::internal::cli
