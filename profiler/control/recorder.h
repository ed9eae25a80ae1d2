#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "profiler/control/reader.h"
#include "profiler/write/pool.h"
#include "profiler/write/ring.h"
#include "stepscope/trace.h"

namespace stepscope::internal::profiler {

/// Decides which one recording the threads of this process write to, and keeps every reader on it.
///
/// That is the flight recorder's ring if there is one; else a pool for the session; else a pool for
/// captures and monitors. Readers come and go in any order. When one makes the threads move, the
/// others move along, and a span that is open across the move is joined up by its late end.
///
/// Any thread may call it. Recording threads never wait for it.
class Stage {
 public:
  /// It is never destroyed, and starts empty in a forked child.
  static Stage& Get();

  /// Lets `reader` see events from now on or, in a ring, from `since_ticks`. Throws Error; a
  /// capture is refused as unavailable during a session or another capture.
  void Add(Reader& reader, Word since_ticks = 0);

  /// Ends a reader's time, and decodes what it saw. Throws Error if there is no memory for that.
  /// A session's reader must finish before the next one is added.
  Trace Finish(Reader& reader);

  /// Ends a reader's time, and leaves its snapshots with it.
  void Remove(Reader& reader) noexcept;

  /// Opens `ring` and moves the threads to it. There must be no other.
  void SetRing(Ring& ring, int level) noexcept;

  /// Closes the ring, which no reader then looks at again.
  void RemoveRing() noexcept;

  /// Keeps a ring's clock and readers up to date, and returns when it is closed.
  void TendRing(const Ring& ring) noexcept;

  /// Keeps `text` in the header of this recording and of later ones.
  void SetDeviceStatus(std::string text);

  /// Events that readers were too slow or too full for.
  [[nodiscard]] std::uint64_t missed_by_readers() const noexcept { return missed_by_readers_; }

 private:
  explicit Stage(Epoch last_epoch) : epoch_(last_epoch) {}

  [[nodiscard]] const Reader* LeadReader() const noexcept;
  [[nodiscard]] int WantedLevel() const noexcept;
  void ReservePool(Pool*& pool, std::size_t max_bytes);
  void Attach(Reader& reader, Word since_ticks);
  void Detach(Reader& reader) noexcept;
  void Move(Reader* leaving) noexcept;
  Recording* OpenNext() noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Reader*> readers_;
  Epoch epoch_;
  Recording* current_ = nullptr;
  Ring* ring_ = nullptr;
  int ring_level_ = 0;
  Pool* session_pool_ = nullptr;
  std::array<Pool*, 2>
      guest_pools_{};  // two, so that the threads can go straight from one to the other
  std::string device_status_;
  std::atomic<std::uint64_t> missed_by_readers_{0};
};

}  // namespace stepscope::internal::profiler
