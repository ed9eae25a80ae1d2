#include <cmath>
#include <limits>
#include <string>

#include "base/text.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace {

constexpr int kMostLimits = 10'000;

void CheckCount(std::int64_t count) {
  if (count >= 1 && count <= kMostLimits) return;
  throw Error(ErrorCode::kInvalidArgument,
              "buckets need from 1 to 10,000 limits, not " + std::to_string(count));
}

}  // namespace

Buckets::Buckets(std::vector<double> limits) : limits_(std::move(limits)) {
  CheckCount(static_cast<std::int64_t>(limits_.size()));
  for (std::size_t i = 0; i < limits_.size(); ++i) {
    if (std::isfinite(limits_[i]) && (i == 0 || limits_[i - 1] < limits_[i])) continue;
    throw Error(ErrorCode::kInvalidArgument,
                "bucket limits must be finite and strictly increase, but limit " +
                    std::to_string(i) + " is " + internal::base::ToDecimal(limits_[i]) +
                    (i == 0 ? "" : ", after " + internal::base::ToDecimal(limits_[i - 1])));
  }
  constexpr double kLargest = std::numeric_limits<double>::max();
  if (limits_.back() != kLargest) limits_.push_back(kLargest);
}

Buckets ExponentialBuckets(double scale, double growth, int count) {
  CheckCount(count);
  if (!(scale > 0) || !(growth > 1)) {
    throw Error(ErrorCode::kInvalidArgument,
                "exponential buckets need a scale above 0 and a growth above 1, not " +
                    internal::base::ToDecimal(scale) + " and " + internal::base::ToDecimal(growth));
  }
  // By repeated multiplication, so that the limits equal TensorFlow's to the last bit.
  std::vector<double> limits{scale};
  for (int i = 1; i < count; ++i) limits.push_back(limits.back() * growth);
  return Buckets(std::move(limits));
}

}  // namespace stepscope
