// How a live process did during one window of time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/identity.h"

namespace stepscope {

struct MonitorFigures {
  /// Of the steps that ended in the window. Percentiles are by nearest rank.
  struct Steps {
    std::string name;
    std::int64_t count = 0;
    double mean_ns = 0;
    std::int64_t p50_ns = 0;
    std::int64_t p99_ns = 0;
    std::int64_t min_ns = 0;
    std::int64_t max_ns = 0;
  };

  /// Of the parts of spans that lie in the window.
  struct Spans {
    std::string name;
    std::int64_t count = 0;
    std::int64_t total_ns = 0;
    std::int64_t self_ns = 0;
  };

  // Metrics are named with their labels, as in /app/requests{route=/predict}.
  struct Counter {
    std::string name;
    double per_second = 0;
    double total = 0;
  };
  struct Gauge {
    std::string name;
    double number = 0;
    bool is_text = false;
    std::string text{};
  };
  struct Sampler {
    std::string name;
    std::int64_t count = 0;  ///< In the window, which the percentiles are estimated from too.
    double p50 = 0;
    double p90 = 0;
    double p99 = 0;
  };

  struct Device {
    std::string name;
    std::string model;
    std::int64_t busy_ns = 0;  ///< While any of this process's kernels or copies ran on it.
  };

  std::string host;
  std::string program;
  std::int64_t pid = 0;
  std::int64_t end_unix_ns = 0;
  std::int64_t window_ns = 0;

  Steps steps;                       ///< All together.
  std::vector<Steps> steps_by_name;  ///< The most frequent first.
  std::int64_t open_steps = 0;       ///< Begun and not ended, when the window ended.
  /// The longest step of each of up to 60 equal runs of steps, in order.
  std::vector<std::int64_t> longest_steps_ns;

  double cpu_cores = 0;  ///< CPU time over the window's time.
  std::int64_t resident_bytes = 0;
  std::int64_t threads = 0;

  // Only at level 2.
  std::vector<Spans> spans;  ///< The ten with the most self time.
  std::vector<Counter> counters;
  std::vector<Gauge> gauges;
  std::vector<Sampler> samplers;

  std::vector<std::string> warnings;  ///< What weakens the figures, or was left out of them.

  std::vector<Device> devices;  ///< At level 2, those that did any work.

  Identity identity;  ///< The process's place in its job, as far as it knows.

  [[nodiscard]] bool idle() const { return steps.count == 0 && open_steps == 0; }
  [[nodiscard]] double steps_per_second() const {
    return window_ns == 0 ? 0
                          : static_cast<double>(steps.count) * 1e9 / static_cast<double>(window_ns);
  }
};

/// For a terminal, which nothing in a name can act on.
STEPSCOPE_API std::string ToText(const MonitorFigures& figures, bool with_time = false);

}  // namespace stepscope
