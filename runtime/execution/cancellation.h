#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "stepscope/error.h"

namespace stepscope::internal::runtime {

/// Whether a run is to stop. Any of the run's threads may use it, but only the one that made it
/// asks the user. It borrows the question.
class Cancellation {
 public:
  static constexpr std::chrono::milliseconds kInterval{50};

  explicit Cancellation(const std::function<bool()>& should_cancel) : ask_(&should_cancel) {}

  /// Asks, if that is due.
  void Poll() noexcept {
    if (std::this_thread::get_id() != caller_ || cancelled_ || Clock::now() < next_) return;
    try {
      cancelled_ = (*ask_)();
    } catch (...) {
      cancelled_ = true;
    }
    next_ = Clock::now() + kInterval;
  }

  void ThrowIfCancelled() {
    Poll();
    if (cancelled_) throw Error(ErrorCode::kCancelled, "the run was cancelled");
  }

 private:
  using Clock = std::chrono::steady_clock;

  const std::function<bool()>* ask_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_ = Clock::now() + kInterval;
  std::atomic<bool> cancelled_{false};
};

}  // namespace stepscope::internal::runtime
