#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "profiler/write/buffer.h"

namespace stepscope::internal::profiler {

/// A recording of one epoch that, once full, uses its oldest chunks again.
///
/// Each lane's chunks form a queue, and only a queue's oldest is ever taken, so what a lane has is
/// always its latest events without a gap. A quarter of the ring is shared out evenly among running
/// threads, and an eighth among ended ones: a lane with no more than its share is passed over,
/// however old its chunks are.
class Ring final : public Recording {
 public:
  /// A span's name, how long it may last, and the last time that one lasted longer.
  struct SpanWatch {
    std::string name;
    std::int64_t limit_ns = 0;
    Word limit_ticks = 0;
    std::atomic<Word> start{0};
    std::atomic<Word> ticks{0};  ///< 0 until one has; whoever reads it puts it back to 0.
  };

  /// Maps `bytes` of the file, whose space must be reserved, or with -1 anonymous memory. Throws
  /// Error. `watches` have names and limits. For one thread at a time.
  ///
  /// No ring is ever freed, so it is a released one of this size if no thread still has that
  /// pinned.
  static Ring* Create(std::size_t bytes, int descriptor, std::vector<SpanWatch> watches);

  /// Takes a millisecond, to learn the rate of the ticks in case the process dies at once.
  void Open(Epoch epoch, base::TickSource tick_source) noexcept;

  /// After Close(): lets go of the file or memory, and leaves zeros for threads that are late.
  void Release() noexcept;

  [[nodiscard]] std::int64_t ToNanos(Word ticks) const noexcept;

  /// The ticks of that long ago, or of when it was opened if that is later.
  [[nodiscard]] Word TicksAgo(std::int64_t nanos) const noexcept;

  [[nodiscard]] std::vector<SpanWatch>& watches() noexcept { return watches_; }

  [[nodiscard]] bool recycles() const noexcept override { return true; }
  std::optional<Lane> TakeLane(std::uint32_t slot) noexcept override;
  bool ReturnLane(const Lane& lane) noexcept override;
  BlockHeader* ClaimChunk(Epoch epoch) noexcept override;
  BlockHeader* ClaimTable(Epoch epoch, std::size_t place_in_lane) noexcept override;
  void NoteChunk(const BlockHeader* sealed, const BlockHeader& chunk) noexcept override;
  void NoteLongSpan(std::string_view name, Word start, Word end) noexcept override;

 private:
  // A link names one life of one block, so that a stale link matches nothing. 0 is none.
  using LinkIndexField = Field<std::size_t, 32, 32>;  // plus one; beside a GenerationField

  struct alignas(64) Queue {
    std::atomic<Word> oldest{0};
    std::atomic<std::int64_t> sealed{0};
    std::atomic<bool> taken{
        false};  // by a thread, or for a moment by whoever takes its last blocks
    // What a lane that is not taken still holds.
    std::atomic<bool> has_table{false};
    std::atomic<Word> ended_at{0};  // 0 once its last chunk has gone
  };

  // Beside the blocks, where choosing one does not fetch a line of each.
  struct Links {
    std::atomic<Word> next{0};
    std::atomic<Word> sealed_at{0};
  };

  explicit Ring(std::span<std::byte> bytes);

  // Returns 0 or an error number.
  int Map(int descriptor) noexcept;
  void Renew(int descriptor, std::vector<SpanWatch> watches);

  [[nodiscard]] double TicksPerNano() const noexcept;
  Queue* ChooseQueue() noexcept;
  [[nodiscard]] Word OldestSealedAt(const Queue& queue) const noexcept;
  BlockHeader* TakeOldest(Queue& queue, Epoch epoch) noexcept;
  BlockHeader* TakeFromEnded(Queue& queue) noexcept;

  std::vector<Links> links_;
  std::vector<Queue> queues_;
  std::vector<Lane> lanes_;  // each is for whoever has taken its queue
  std::atomic<std::size_t> lanes_used_{0};
  std::atomic<std::int64_t> spare_tables_{0};
  std::vector<SpanWatch> watches_;
  bool is_released_ = true;
  Ring* earlier_ = nullptr;  // a list of all
};

}  // namespace stepscope::internal::profiler
