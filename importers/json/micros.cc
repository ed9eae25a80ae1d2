#include "importers/json/micros.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace stepscope::internal::importers {
namespace {

constexpr std::int64_t kPicoDigits = 6;

// The value of eight ASCII digits, all at once; or more than that can be, if they are not all
// digits.
std::uint64_t EightDigits(const char* text) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kEachByte = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof(word));
  word ^= kEachByte * '0';
  if (((word | (word + (kEachByte * 0x76))) & (kEachByte * 0x80)) != 0) return UINT64_MAX;
  word = ((word * 10) + (word >> 8U)) & 0x00FF00FF00FF00FF;
  word = ((word * 100) + (word >> 16U)) & 0x0000FFFF0000FFFF;
  return ((word * 10000) + (word >> 32U)) & 0xFFFFFFFF;
}

// Nearly every time is at most 19 digits, perhaps with a short fraction. This is their fast path.
bool ParsePlain(std::string_view text, WideTime& picos) {
  static constexpr std::array<std::uint32_t, kPicoDigits + 1> kScale = {
      1000000, 100000, 10000, 1000, 100, 10, 1};
  constexpr std::size_t kMostDigits = 19;
  std::uint64_t value = 0;
  std::size_t at = 0;
  for (std::uint64_t eight = 0;
       at + 8 <= text.size() && (eight = EightDigits(&text[at])) != UINT64_MAX; at += 8) {
    value = (value * 100'000'000) + eight;
  }
  const auto take_digits = [&] {
    for (; at < text.size() && IsDigit(text[at]); ++at)
      value = (value * 10) + static_cast<std::uint64_t>(text[at] - '0');
  };
  take_digits();
  const std::size_t whole = at;
  std::size_t decimals = 0;
  if (at < text.size() && text[at] == '.') {
    ++at;
    take_digits();
    decimals = at - whole - 1;
  }
  if (at != text.size() || whole == 0 || whole + decimals > kMostDigits ||
      decimals >= kScale.size())
    return false;
  picos = WideTime{value} * kScale[decimals];
  return true;
}

// Removes a sign from the front, and returns whether it was a minus.
bool TakeSign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::ranges::find_if_not(text, IsDigit));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

std::optional<WideTime> MicrosToPicos(std::string_view text) {
  if (WideTime picos = 0; ParsePlain(text, picos)) return picos;

  const bool negative = TakeSign(text);
  const std::string_view whole = TakeDigits(text);
  std::string_view fraction;
  if (text.starts_with('.')) fraction = TakeDigits(text = text.substr(1));
  std::int64_t exponent = 0;
  if (text.starts_with('e') || text.starts_with('E')) {
    const bool shrinks = TakeSign(text = text.substr(1));
    const std::string_view digits = TakeDigits(text);
    if (digits.empty()) return std::nullopt;
    for (const char digit : digits)
      exponent = std::min<std::int64_t>((exponent * 10) + (digit - '0'), INT32_MAX);
    if (shrinks) exponent = -exponent;
  }
  if (!text.empty() || (whole.empty() && fraction.empty())) return std::nullopt;

  // Takes the digits down to picoseconds, with zeros after those that are written.
  constexpr WideTime kMost = WideTime{1'000'000'000'000'000} * 1'000'000'000'000'000;
  const std::int64_t written = std::ssize(whole) + std::ssize(fraction);
  WideTime picos = 0;
  for (std::int64_t i = 0; i < std::ssize(whole) + exponent + kPicoDigits && picos < kMost; ++i) {
    if (i >= written && picos == 0) break;
    const auto index = static_cast<std::size_t>(i);
    const char digit =
        i >= written ? '0' : (index < whole.size() ? whole[index] : fraction[index - whole.size()]);
    picos = std::min((picos * 10) + (digit - '0'), kMost);
  }
  return negative ? -picos : picos;
}

}  // namespace stepscope::internal::importers
