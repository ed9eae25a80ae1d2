// Times candidates in turn within one process, so that they share its noise, and prints each figure
// as a line of "name value" for run.py.
//
// Figures are means of thread CPU time. A median would hide the stalls that come with memory.
#pragma once

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>
#include <string>
#include <vector>

#include <stepscope/profiler.h>

#include "base/clock.h"

namespace stepscope::bench {

inline constexpr int kSpansPerRound = 1 << 18;
inline constexpr int kRounds = 41;

struct Candidate {
  std::string name;
  std::function<void(int spans)> run;  // the only part that is timed
  std::function<void()> before = [] {};
  std::function<void()> after = [] {};
};

inline double CpuNanos(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec now{};
  clock_gettime(clock, &now);
  return (static_cast<double>(now.tv_sec) * 1e9) + static_cast<double>(now.tv_nsec);
}

inline void Report(const std::string& name, double value) {
  std::printf("%s %.4f\n", name.c_str(), value);
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

inline double NanosPerSpan(const std::function<void(int)>& run, int spans = kSpansPerRound) {
  const double start = CpuNanos();
  run(spans);
  return (CpuNanos() - start) / spans;
}

/// Reports each candidate's mean nanoseconds per span. The first round only warms up.
inline void Compare(const std::vector<Candidate>& candidates, int rounds = kRounds) {
  std::vector<double> sums(candidates.size());
  for (int round = 0; round <= rounds; ++round) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      candidates[i].before();
      const double nanos = NanosPerSpan(candidates[i].run);
      candidates[i].after();
      if (round > 0) sums[i] += nanos;
    }
  }
  for (std::size_t i = 0; i < candidates.size(); ++i) Report(candidates[i].name, sums[i] / rounds);
}

/// The floor: two bare clock reads.
inline void ReadClockTwice(int spans) {
  for (int i = 0; i < spans; ++i) {
    const auto start = internal::base::ReadTicks(internal::base::TickSource::kTsc);
    const auto end = internal::base::ReadTicks(internal::base::TickSource::kTsc);
    asm volatile("" : : "r"(start), "r"(end));
  }
}

inline void LiteralSpans(int spans) {
  for (int i = 0; i < spans; ++i) {
    STEPSCOPE_SPAN("matmul");
  }
}

/// A candidate that runs in a session of its own, and fails unless all its spans were kept.
inline Candidate Recorded(const std::string& name, const std::function<void(int)>& run,
                          const ProfilerOptions& options = {}) {
  return {.name = name,
          .run = run,
          .before = [options] { Start(options); },
          .after =
              [] {
                if (Stop().tracks.at(0).spans.size() != kSpansPerRound) {
                  throw Error(ErrorCode::kInternal, "the benchmark lost spans");
                }
              }};
}

}  // namespace stepscope::bench
