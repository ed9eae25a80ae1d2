// How long a recording thread is held up by what another thread does.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "benchmarks/harness.h"

namespace stepscope::bench {

/// Keeps the calling thread, and those that it starts, to the first or second processor that the
/// process began with. A pause is then the profiler's doing, and not that of too few processors.
inline void PinTo(int which) {
  static const cpu_set_t allowed = [] {
    cpu_set_t set;
    sched_getaffinity(0, sizeof(set), &set);
    return set;
  }();
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || which-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof(one), &one);
  }
}

/// The longest time from one span to the next, beyond `pace_ns`, while `other` runs on a thread.
inline double WorstPauseMicros(const std::function<void()>& other, std::int64_t pace_ns) {
  std::atomic<int> phase{0};
  PinTo(1);
  std::thread thread([&] {
    while (phase == 0) std::this_thread::yield();
    phase = 2;
    other();
    phase = 3;
  });
  PinTo(0);
  phase = 1;
  while (phase == 1) {
  }
  std::int64_t worst = 0;
  std::int64_t last = internal::base::MonotonicNanos();
  while (phase == 2) {
    STEPSCOPE_SPAN("work");
    std::int64_t now = last;
    while (now - last <= pace_ns) now = internal::base::MonotonicNanos();
    worst = std::max(worst, now - last - pace_ns);
    last = now;
  }
  thread.join();
  return static_cast<double>(worst) / 1e3;
}

/// Reports the median worst pause beside `work`, and beside a thread that only spins for as long.
inline void ComparePauses(const std::string& name, const std::function<void()>& work,
                          std::int64_t pace_ns = 0) {
  constexpr int kPauseRounds = 15;
  std::vector<double> beside_work;
  std::vector<double> beside_spinning;
  for (int round = 0; round < kPauseRounds; ++round) {
    std::int64_t took_ns = 0;
    beside_work.push_back(WorstPauseMicros(
        [&] {
          took_ns = -internal::base::MonotonicNanos();
          work();
          took_ns += internal::base::MonotonicNanos();
        },
        pace_ns));
    beside_spinning.push_back(WorstPauseMicros(
        [&] {
          const std::int64_t end_ns = internal::base::MonotonicNanos() + took_ns;
          while (internal::base::MonotonicNanos() < end_ns) {
          }
        },
        pace_ns));
  }
  Report(name + "_pause", Median(beside_work));
  Report(name + "_busy_pause", Median(beside_spinning));
}

}  // namespace stepscope::bench
