#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace stepscope::internal::base {

/// Blocks all signals on the calling thread while it lives. Threads begun meanwhile keep them
/// blocked, so the program's signals go to the program's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// A thread that takes no signals, under a name of at most 15 bytes.
template <typename Body>
std::thread StartQuietThread(const char* name, Body body) {
  const SignalsBlocked blocked;
  return std::thread([name, body = std::move(body)]() mutable {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

}  // namespace stepscope::internal::base
