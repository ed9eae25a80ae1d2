#include "base/readable.h"

#include <array>
#include <charconv>

namespace stepscope::internal::base {
namespace {

template <std::size_t kCount>
std::string InBestUnit(double value, double factor,
                       const std::array<std::string_view, kCount>& units) {
  std::size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < kCount; ++unit) value /= factor;
  const int decimals = unit == 0 || value >= 99.95 ? 0 : (value >= 9.995 ? 1 : 2);
  std::array<char, 400> digits{};  // enough for the largest double
  char* const end =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals).ptr;
  return std::string(digits.data(), end).append(" ").append(units.at(unit));
}

}  // namespace

std::string FormatDuration(double nanos) {
  return InBestUnit<4>(nanos, 1000, {"ns", "us", "ms", "s"});
}

std::string FormatBytes(std::int64_t bytes) {
  return InBestUnit<5>(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string Counted(std::uint64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace stepscope::internal::base
