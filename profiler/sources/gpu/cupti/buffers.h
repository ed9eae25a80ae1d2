#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>

#include "base/mutex.h"

namespace stepscope::internal::profiler {

/// The buffers that CUPTI fills. Its callbacks only move one from list to list, on any thread. They
/// may come after any stop, so this is never destroyed.
class Buffers {
 public:
  static constexpr std::size_t kBytes = std::size_t{1} << 20U;

  struct Buffer {
    std::uint8_t* bytes = nullptr;
    std::size_t valid_bytes = 0;
    std::uint64_t generation = 0;
    bool is_over_cap = false;  ///< Its records are only to be counted.
    pid_t completed_on = 0;
    std::uint64_t number = 0;  ///< Of the times that one was lent, from 1.
  };

  struct Strays {
    std::uint64_t late = 0;
    std::uint64_t foreign = 0;
  };

  static Buffers& Get();

  /// Begins the next generation, and returns its number, from 1. Where CUPTI cannot be refused a
  /// buffer, it gets one past the cap.
  std::uint64_t Open(std::size_t max_bytes, bool may_decline);

  /// Frees what CUPTI does not hold, and returns how many of this generation it still does.
  std::size_t Close() noexcept;

  /// Null to decline.
  std::uint8_t* Lend() noexcept;
  void TakeBack(std::uint8_t* bytes, std::size_t valid_bytes) noexcept;

  /// Waits for a full buffer, for Wake() or until the time is up.
  void Wait(std::chrono::milliseconds most);
  void Wake() noexcept;

  /// The buffers that have come back. Pass them to Recycle() when they have been read.
  std::list<Buffer> TakeFull() noexcept;
  void Recycle(std::list<Buffer> buffers) noexcept;

  [[nodiscard]] std::uint64_t times_lent() noexcept;

  /// Whether CUPTI still has a buffer of this generation from among the first `times` that were
  /// lent.
  [[nodiscard]] bool StillLendsAnyOf(std::uint64_t times) noexcept;

  /// Since the last call.
  Strays TakeStrays() noexcept;

 private:
  base::Mutex mutex_;
  std::condition_variable wake_;
  bool woken_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  std::list<Buffer> free_ STEPSCOPE_GUARDED_BY(mutex_);
  std::list<Buffer> lent_ STEPSCOPE_GUARDED_BY(mutex_);
  std::list<Buffer> full_ STEPSCOPE_GUARDED_BY(mutex_);
  std::size_t in_use_ STEPSCOPE_GUARDED_BY(mutex_) =
      0;  // of this generation: lent, full or being read
  std::size_t most_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::uint64_t generation_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::uint64_t times_lent_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  bool is_open_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  bool may_decline_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  Strays strays_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::profiler
