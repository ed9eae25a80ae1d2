#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "profiler/write/trace_buffer.h"

namespace stepscope::internal::profiler {

/// A buffer that keeps all it has, and drops what comes once it is full. One Pool serves epoch
/// after epoch, so that its pages stay warm.
class Pool final : public TraceBuffer {
 public:
  static constexpr std::size_t kBlockBytes = std::size_t{64} << 10U;

  /// How much stays resident between sessions, so that the next one records without page faults.
  static constexpr std::size_t kWarmBytes = std::size_t{64} << 20U;

  /// Reserves address space, or throws Error. Pages are touched only as they are used.
  static Pool* Create(std::size_t capacity_bytes);

  /// Starts handing out blocks, up to `max_bytes` in all. Those that threads still hold from
  /// earlier epochs do not count, if the capacity has room for both.
  void Open(Epoch epoch, std::size_t max_bytes, base::TickSource tick_source) noexcept;

  /// Gives the free blocks past `keep_bytes` back to the system. Only while closed.
  void Trim(std::size_t keep_bytes) noexcept;

  [[nodiscard]] bool recycles() const noexcept override { return false; }
  std::optional<Lane> TakeLane(std::uint32_t slot) noexcept override {
    return Lane{.number = slot};
  }
  bool ReturnLane(const Lane& /*lane*/) noexcept override { return false; }
  BlockHeader* ClaimChunk(Epoch epoch) noexcept override;
  BlockHeader* ClaimTable(Epoch epoch, std::size_t /*place_in_lane*/) noexcept override {
    return ClaimChunk(epoch);
  }

 private:
  static constexpr std::size_t kBlocksOffset = std::size_t{256} << 10U;
  static_assert(kBlocksOffset / sizeof(Word) <= kInChunk && kBlockBytes / sizeof(Word) <= kInChunk);

  explicit Pool(std::span<std::byte> bytes) : TraceBuffer(bytes, kBlocksOffset, kBlockBytes) {}

  std::atomic<std::int64_t> blocks_left_{0};
};

}  // namespace stepscope::internal::profiler
