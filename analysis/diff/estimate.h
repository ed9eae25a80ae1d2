// The ratio of two sides' times, with runs as the unit. The arithmetic is on logarithms.
#pragma once

#include <cstddef>
#include <vector>

namespace stepscope::internal::analysis {

/// One run's figure, and its standard error from that run's own steps, as a fraction of it.
struct Reading {
  double ns = 0;
  double error = 0;
};

/// Welch's comparison, with one change: a few runs that agree by chance must not pass for a quiet
/// machine, so an assumed noise weighs as one more run wherever it is larger than what was seen.
class Estimate {
 public:
  /// Neither side is empty, and every figure is above 0.
  Estimate(const std::vector<Reading>& base, const std::vector<Reading>& changed,
           double assumed_noise);

  [[nodiscard]] double base_ns() const;
  [[nodiscard]] double new_ns() const;
  [[nodiscard]] double ratio() const { return new_ns() / base_ns(); }

  /// The factor that leads from the ratio to each end of its interval. The truth lies past either
  /// end with probability `tail`. `more_runs` supposes that many more on each side, just as noisy.
  [[nodiscard]] double Margin(double tail, std::size_t more_runs = 0) const;

 private:
  struct Side {
    Side(const std::vector<Reading>& readings, double assumed_noise);
    double runs = 0;
    double mean = 0;
    double variance = 0;
  };

  Side base_;
  Side new_;
};

}  // namespace stepscope::internal::analysis
