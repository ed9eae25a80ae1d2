#include "analysis/diff/estimate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace stepscope::internal::analysis {
namespace {

// P(|T| < sqrt(freedom) * tan(angle)) under Student's distribution, which for whole degrees of
// freedom is a finite series in the angle's cosine.
double CentralProbability(double angle, int freedom) {
  const double cosine = std::cos(angle);
  const bool odd = freedom % 2 == 1;
  double sum = 0;
  double term = odd ? cosine : 1;
  for (int k = odd ? 3 : 2; k <= freedom; k += 2) {
    sum += term;
    term *= cosine * cosine * (k - 1) / k;
  }
  return odd ? 2 * (angle + (std::sin(angle) * sum)) / std::numbers::pi : std::sin(angle) * sum;
}

// The value that Student's t exceeds with probability `tail`.
double StudentQuantile(double tail, int freedom) {
  constexpr int kHalvings = 36;
  double low = 0;
  double high = std::numbers::pi / 2;
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = (low + high) / 2;
    (CentralProbability(middle, freedom) < 1 - (2 * tail) ? low : high) = middle;
  }
  return std::sqrt(freedom) * std::tan(low);
}

}  // namespace

Estimate::Side::Side(const std::vector<Reading>& readings, double assumed_noise)
    : runs(static_cast<double>(readings.size())) {
  double assumed = assumed_noise * assumed_noise;
  for (const Reading& reading : readings) {
    mean += std::log(reading.ns) / runs;
    assumed += reading.error * reading.error / runs;
  }
  double squares = 0;
  for (const Reading& reading : readings) squares += std::pow(std::log(reading.ns) - mean, 2);
  variance = std::max((assumed + squares) / runs, squares / std::max(runs - 1, 1.0));
}

Estimate::Estimate(const std::vector<Reading>& base, const std::vector<Reading>& changed,
                   double assumed_noise)
    : base_(base, assumed_noise), new_(changed, assumed_noise) {
  // A single run is at least as noisy as the other side's are.
  if (base.size() == 1) base_.variance = std::max(base_.variance, new_.variance);
  if (changed.size() == 1) new_.variance = std::max(base_.variance, new_.variance);
}

double Estimate::base_ns() const { return std::exp(base_.mean); }
double Estimate::new_ns() const { return std::exp(new_.mean); }

double Estimate::Margin(double tail, std::size_t more_runs) const {
  constexpr double kAsGoodAsNormal = 200;
  constexpr double kWidest = 20;  // keeps the ends finite
  const double base_runs = base_.runs + static_cast<double>(more_runs);
  const double new_runs = new_.runs + static_cast<double>(more_runs);
  const double base = base_.variance / base_runs;
  const double changed = new_.variance / new_runs;
  if (base + changed == 0) return 1;
  const double freedom = std::min(base_runs, new_runs) == 1
                             ? base_runs + new_runs
                             : std::pow(base + changed, 2) /
                                   ((base * base / base_runs) + (changed * changed / new_runs));
  const int whole = static_cast<int>(std::clamp(freedom + 1e-9, 1.0, kAsGoodAsNormal));
  return std::exp(std::min(StudentQuantile(tail, whole) * std::sqrt(base + changed), kWidest));
}

}  // namespace stepscope::internal::analysis
