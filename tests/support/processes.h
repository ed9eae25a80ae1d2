#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <functional>
#include <system_error>
#include <thread>

#include <gtest/gtest.h>

namespace stepscope::test {

/// Runs `body` in a forked child, which ends with it or after a minute. A failed fork throws,
/// since kill() and waitpid() would take its -1 to mean any process.
inline pid_t InChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child != 0) return child;
  alarm(60);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

inline int StatusOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// Whether `body` passes its assertions in a forked child, and in time.
inline bool PassesInChild(const std::function<void()>& body) {
  return StatusOf(InChild(body)) == 0;
}

/// Whether `holds` comes true within half a minute.
inline bool Eventually(const std::function<bool()>& holds) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

}  // namespace stepscope::test
