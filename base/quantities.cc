#include "base/quantities.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "stepscope/error.h"

namespace stepscope::internal::base {
namespace {

using Units = std::map<std::string_view, double>;

std::optional<std::int64_t> ParseWithUnit(std::string_view text, const Units& units) {
  constexpr double kMost = 4e18;
  double number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  const auto unit = units.find(number == 0 && parsed.ptr == text.end()
                                   ? units.begin()->first
                                   : std::string_view(parsed.ptr, text.end()));
  if (parsed.ec != std::errc() || unit == units.end()) return std::nullopt;
  number *= unit->second;
  return number >= 0 && number <= kMost ? std::optional(std::llround(number)) : std::nullopt;
}

// `units` go from the largest to the smallest.
std::string InLargestWholeUnit(std::int64_t number,
                               std::initializer_list<std::pair<const char*, std::int64_t>> units) {
  for (const auto& [name, size] : units) {
    if (number != 0 && number % size == 0) return std::to_string(number / size) + name;
  }
  return std::to_string(number);
}

}  // namespace

std::int64_t ParseDuration(std::string_view text) {
  const Units units = {{"ns", 1},  {"us", 1e3}, {"µs", 1e3},  {"ms", 1e6},
                       {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  if (const auto nanos = ParseWithUnit(text, units)) return *nanos;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + std::string(text) + "' is not a time such as 250us, 20ms or 1.5s");
}

std::uint64_t ParseSize(std::string_view text) {
  const Units units = {{"", 1},         {"K", 0x1p10},   {"KiB", 0x1p10},
                       {"M", 0x1p20},   {"MiB", 0x1p20}, {"G", 0x1p30},
                       {"GiB", 0x1p30}, {"T", 0x1p40},   {"TiB", 0x1p40}};
  if (const auto bytes = ParseWithUnit(text, units)) return static_cast<std::uint64_t>(*bytes);
  throw Error(ErrorCode::kInvalidArgument,
              "'" + std::string(text) + "' is not a size such as 4096, 64M or 2G");
}

std::string DurationText(std::int64_t nanos) {
  return InLargestWholeUnit(nanos, {{"h", 3'600'000'000'000},
                                    {"m", 60'000'000'000},
                                    {"s", 1'000'000'000},
                                    {"ms", 1'000'000},
                                    {"us", 1000},
                                    {"ns", 1}});
}

std::string SizeText(std::int64_t bytes) {
  return InLargestWholeUnit(
      bytes, {{"T", std::int64_t{1} << 40}, {"G", 1 << 30}, {"M", 1 << 20}, {"K", 1 << 10}});
}

std::vector<std::string_view> ItemsOf(std::string_view list) {
  std::vector<std::string_view> items;
  while (!list.empty()) {
    items.push_back(list.substr(0, list.find(',')));
    list.remove_prefix(std::min(items.back().size() + 1, list.size()));
  }
  return items;
}

double ParseShare(std::string_view text) {
  constexpr double kWhole = 1e9;
  const auto parts =
      static_cast<double>(ParseWithUnit(text, {{"", kWhole}, {"%", kWhole / 100}}).value_or(-1));
  // A bare 5 is more likely a slip than 500%.
  if (parts >= 0 && (parts < kWhole || text.ends_with('%'))) return parts / kWhole;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + std::string(text) + "' is not a share such as 5% or 0.05");
}

double ParseFactor(std::string_view text) {
  constexpr double kOne = 1e9;
  const auto parts =
      static_cast<double>(ParseWithUnit(text, {{"", kOne}, {"x", kOne}}).value_or(0));
  if (parts > kOne) return parts / kOne;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + std::string(text) + "' is not a factor above 1, such as 1.2x");
}

}  // namespace stepscope::internal::base
