#include "model/figures.h"

#include <fmt/core.h>

#include "model/profile.h"

namespace stepscope {

using internal::model::CappedSum;

ModelFigures& ModelFigures::operator+=(const ModelFigures& other) {
  for (const internal::model::FigureSpec& figure : internal::model::kFigures)
    this->*figure.value = CappedSum(this->*figure.value, other.*figure.value);
  for (const auto member :
       {&ModelFigures::run_count, &ModelFigures::definition_count, &ModelFigures::timed_float_ops,
        &ModelFigures::timed_bytes, &ModelFigures::timed_micros}) {
    this->*member = CappedSum(this->*member, other.*member);
  }
  return *this;
}

namespace {

double BillionsPerSecond(std::int64_t count, std::int64_t micros) {
  return micros == 0 ? 0 : static_cast<double>(count) / static_cast<double>(micros) / 1000;
}

}  // namespace

double ModelFigures::gflops_per_second() const {
  return BillionsPerSecond(timed_float_ops, timed_micros);
}

double ModelFigures::gigabytes_per_second() const {
  return BillionsPerSecond(timed_bytes, timed_micros);
}

std::string internal::model::FormatFigure(std::int64_t value, Unit unit) {
  constexpr std::string_view kSuffixes[][4] = {
      {"", "k", "m", "b"}, {"us", "ms", "sec", ""}, {"B", "KB", "MB", ""}};
  const auto& suffixes = kSuffixes[static_cast<std::size_t>(unit)];
  if (value < 1000) return std::to_string(value).append(suffixes[0]);
  std::size_t power = 1;
  std::int64_t divisor = 1000;
  for (; value / divisor >= 1000 && power < 3 && !suffixes[power + 1].empty(); ++power)
    divisor *= 1000;
  return fmt::format("{:.2f}{}", static_cast<double>(value) / static_cast<double>(divisor),
                     suffixes[power]);
}

}  // namespace stepscope
