#include "base/readable.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"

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

std::string Wrapped(std::string_view sentence, std::size_t width, std::size_t taken,
                    std::size_t indent) {
  const std::string text = ToTerminalText(sentence);
  std::string lines;
  std::string_view rest = text;
  const auto room_after = [&](std::size_t columns) {
    return std::max(width, columns + 1) - columns;
  };
  for (std::size_t room = room_after(taken); rest.size() > room; room = room_after(indent)) {
    std::size_t space = rest.rfind(' ', room);
    if (space == std::string_view::npos) space = rest.find(' ');
    if (space == std::string_view::npos) break;
    lines.append(rest.substr(0, space)).append("\n").append(indent, ' ');
    rest.remove_prefix(space + 1);
  }
  return lines.append(rest).append("\n");
}

std::string Counted(std::uint64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace stepscope::internal::base
