// Threads that record all the time, and checks that what they did all adds up.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <stepscope/monitoring.h>
#include <stepscope/profiler.h>

namespace stepscope::test {

/// When a test that goes on for a time may end: after `usual`, or STEPSCOPE_SOAK_SECONDS.
class Deadline {
 public:
  explicit Deadline(std::chrono::seconds usual = {}) {
    const char* const soak = secure_getenv("STEPSCOPE_SOAK_SECONDS");
    end_ += soak == nullptr ? usual : std::chrono::seconds(std::stoi(soak));
  }

  [[nodiscard]] bool has_passed() const { return std::chrono::steady_clock::now() >= end_; }

 private:
  std::chrono::steady_clock::time_point end_ = std::chrono::steady_clock::now();
};

/// Does something again and again on a thread, until it is stopped or destroyed. An Error fails the
/// test.
class Repeater {
 public:
  explicit Repeater(std::function<void()> action)
      : thread_([this, action = std::move(action)](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++rounds_) {
            try {
              action();
            } catch (const Error& error) {
              ADD_FAILURE() << error.what();
            }
          }
        }) {}

  [[nodiscard]] int rounds() const { return rounds_; }
  void Stop() { thread_ = {}; }

 private:
  std::atomic<int> rounds_ = 0;
  std::jthread thread_;
};

/// Threads that each number their steps from 0. One after another, each ends and is replaced.
class Load {
 public:
  static constexpr int kEventsPerStep = 3;

  explicit Load(std::size_t threads)
      : rest_factor_(2 * static_cast<int>(threads)), threads_(threads) {
    for (std::jthread& thread : threads_) thread = Begin();
    churn_.emplace([this, next = std::size_t{0}]() mutable {
      std::jthread& thread = threads_[next++ % threads_.size()];
      thread = {};
      thread = Begin();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  }

  void Stop() {
    churn_.reset();
    for (std::jthread& thread : threads_) thread.request_stop();
    threads_.clear();
  }

  [[nodiscard]] std::int64_t steps() const { return steps_; }

  /// The same, by a counter that the threads have fed.
  [[nodiscard]] std::int64_t steps_counted() const { return counter_.Cell().value(); }

 private:
  static std::chrono::nanoseconds CpuTime() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  // However much a sanitizer slows the threads, together they take at most half a core. More would
  // starve those that read their events.
  void RestAfter(std::chrono::nanoseconds work) const {
    std::this_thread::sleep_for(std::chrono::milliseconds(10) + (rest_factor_ * work));
  }

  std::jthread Begin() {
    return std::jthread([this](const std::stop_token& stop) {
      std::int64_t number = 0;
      while (!stop.stop_requested()) {
        const std::chrono::nanoseconds before = CpuTime();
        for (int i = 0; i < 8; ++i) {
          const Step step("load", number++);
          STEPSCOPE_SPAN("literal");
          Span("name " + std::to_string(number)).Arg("number", number);
          counter_.Cell().IncreaseBy(1);
        }
        RestAfter(CpuTime() - before);
      }
      steps_ += number;  // only now, or it would order the threads and hide races
    });
  }

  const int rest_factor_;
  const Counter counter_{"/stress/steps", ""};
  std::atomic<std::int64_t> steps_ = 0;
  std::vector<std::jthread> threads_;
  std::optional<Repeater> churn_;
};

/// Of a trace of a Load: no step is there twice, and each that is missing between two others has
/// been counted.
inline void ExpectWhole(const Trace& trace) {
  std::uint64_t missing = 0;
  for (const Trace::Track& track : trace.tracks) {
    std::optional<std::int64_t> last;
    for (const Trace::Span& span : track.spans) {
      if (span.role != Trace::Role::kStep) continue;
      const auto number = std::get<std::int64_t>(*trace.FindArg(span.args, Trace::kStepNumberKey));
      if (last) {
        ASSERT_GT(number, *last);
        missing += number - *last - 1;
      }
      last = number;
    }
  }
  EXPECT_LE(missing, trace.loss.dropped());
}

/// Of a trace that was to hold all of a Load that has stopped.
inline void ExpectAccountedFor(const Load& load, const Trace& trace) {
  std::uint64_t events = trace.loss.dropped() + trace.loss.overwritten;
  for (const Trace::Track& track : trace.tracks) events += track.spans.size();
  EXPECT_GT(load.steps(), 0);
  EXPECT_EQ(events, load.steps() * Load::kEventsPerStep);
  EXPECT_EQ(load.steps_counted(), load.steps());
  ExpectWhole(trace);
}

}  // namespace stepscope::test
