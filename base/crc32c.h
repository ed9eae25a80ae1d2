// The checksum of TensorFlow's records and checkpoints. zlib has only the other CRC-32.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/hash.h"

namespace stepscope::internal::base {

inline std::uint32_t ExtendCrc32cByTable(std::uint32_t crc, std::string_view bytes) {
  static constexpr std::array<std::uint32_t, 256> kTable = [] {
    constexpr std::uint32_t kReflectedPolynomial = 0x82F63B78;
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
      std::uint32_t entry = byte;
      for (int bit = 0; bit < 8; ++bit)
        entry = (entry >> 1U) ^ ((entry & 1U) * kReflectedPolynomial);
      table[byte] = entry;
    }
    return table;
  }();
  for (const char byte : bytes)
    crc = (crc >> 8U) ^ kTable[(crc ^ static_cast<unsigned char>(byte)) & 0xFFU];
  return crc;
}

#ifdef __x86_64__
[[gnu::target("sse4.2")]] inline std::uint32_t ExtendCrc32cByWords(std::uint64_t crc,
                                                                   std::string_view bytes) {
  for (; bytes.size() >= sizeof(crc); bytes.remove_prefix(sizeof(crc)))
    crc = __builtin_ia32_crc32di(crc, LoadUnaligned<std::uint64_t>(&bytes.front()));
  return ExtendCrc32cByTable(static_cast<std::uint32_t>(crc), bytes);
}
#endif

/// CRC-32C, rotated and offset so that data which holds checksums can be checked too.
inline std::uint32_t MaskedCrc32c(std::string_view bytes) {
  constexpr std::uint32_t kStart = ~std::uint32_t{0};
  const auto masked = [](std::uint32_t crc) { return std::rotr(~crc, 15) + 0xA282EAD8; };
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return masked(ExtendCrc32cByWords(kStart, bytes));
#endif
  return masked(ExtendCrc32cByTable(kStart, bytes));
}

}  // namespace stepscope::internal::base
