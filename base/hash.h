#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace stepscope::internal::base {

template <typename Unsigned>
std::uint64_t LoadUnaligned(const char* bytes) noexcept {
  Unsigned value = 0;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

/// A multiplicative hash for short names, a word at a time. Use its high bits.
inline std::uint64_t HashText(std::string_view text, std::uint64_t seed = 0) noexcept {
  const char* const bytes = text.data();
  const std::size_t size = text.size();
  std::uint64_t hash = seed + size;
  const auto mix = [&hash](std::uint64_t word) {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    hash = (hash ^ (hash >> 32U) ^ word) * kGoldenRatio;
  };
  if (size >= 8) {
    for (std::size_t i = 0; i + 8 < size; i += 8) mix(LoadUnaligned<std::uint64_t>(bytes + i));
    mix(LoadUnaligned<std::uint64_t>(bytes + size - 8));
  } else if (size >= 4) {
    mix((LoadUnaligned<std::uint32_t>(bytes) << 32U) |
        LoadUnaligned<std::uint32_t>(bytes + size - 4));
  } else if (size > 0) {
    mix((LoadUnaligned<std::uint8_t>(bytes) << 24U) |
        (LoadUnaligned<std::uint8_t>(bytes + (size / 2)) << 16U) |
        (LoadUnaligned<std::uint8_t>(bytes + size - 1) << 8U));
  }
  return hash;
}

/// `a == b`, without a call for up to 16 bytes.
inline bool SameText(std::string_view a, std::string_view b) noexcept {
  const std::size_t size = a.size();
  if (size != b.size()) return false;
  const auto same_ends = [&]<typename Unsigned>(Unsigned /*width*/) {
    const std::size_t last = size - sizeof(Unsigned);
    return LoadUnaligned<Unsigned>(&a.front()) == LoadUnaligned<Unsigned>(&b.front()) &&
           LoadUnaligned<Unsigned>(&a[last]) == LoadUnaligned<Unsigned>(&b[last]);
  };
  if (size > 16) return a == b;
  if (size >= 8) return same_ends(std::uint64_t{});
  if (size >= 4) return same_ends(std::uint32_t{});
  return size == 0 || (a[size / 2] == b[size / 2] && same_ends(std::uint8_t{}));
}

}  // namespace stepscope::internal::base
