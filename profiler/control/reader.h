#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "profiler/write/buffer.h"
#include "recording/snapshot.h"
#include "recording/view.h"
#include "stepscope/gpu_options.h"

namespace stepscope::internal::profiler {

/// Follows what threads write, from one recording to the next, and keeps its own copy within a
/// budget. It holds up no writer: what it comes too late for, or has no room for, it counts.
class Reader {
 public:
  /// Stages rank their readers by this.
  enum class Purpose : std::uint8_t { kDump, kMonitor, kCapture, kSession };

  struct Wishes {
    Purpose purpose = Purpose::kSession;
    int level = 2;
    std::size_t max_bytes = 0;
    bool force_monotonic_clock = false;
    GpuOptions gpu{};
  };

  explicit Reader(const Wishes& wishes) : wishes_(wishes) {}

  [[nodiscard]] const Wishes& wishes() const noexcept { return wishes_; }
  [[nodiscard]] std::size_t bytes_left() const noexcept {
    return wishes_.max_bytes - std::min(held_bytes_, wishes_.max_bytes);
  }

  /// Starts on a recording that no thread has written to yet.
  void AttachAtStart(const Recording& recording) noexcept;

  /// Starts on one that is under way, from `since_ticks`, which may lie in the past.
  void Attach(const Recording& recording, Word since_ticks);

  /// Copies what has been written since the last call.
  void Poll();

  /// Copies the rest, up to now, and lets go of the recording.
  void Detach();

  /// The same without copying, if it has seen all of a pool. The pool must then stay closed and
  /// untrimmed until the snapshots have been read.
  void DetachAndBorrow();

  /// For when one of the above ran out of memory.
  void GiveUp() noexcept;
  [[nodiscard]] bool gave_up() const noexcept { return gave_up_; }

  /// One for each recording that it has let go of.
  [[nodiscard]] std::vector<Snapshot>& snapshots() noexcept { return snapshots_; }

  /// Events that were recorded but that it did not keep.
  [[nodiscard]] std::uint64_t missed() const noexcept { return missed_; }

  /// Whether any of those were overwritten before it came for them.
  [[nodiscard]] bool was_lapped() const noexcept { return was_lapped_; }

 private:
  struct Progress {
    Word next_sequence = 0;  // the first chunk that it does not have whole
    Word first_event = 0;    // of the first chunk that it has, among all the lane's events
    Word end_event = 0;      // past the last that it has seen
    Word words_of_next = 0;  // how much of that chunk it has
    bool out_of_room = false;
    std::map<Word, Word> events{};  // in each chunk that it holds, by sequence
  };

  void CopyNew(bool is_last);
  void Keep(const RecordingView::Listed& listed, ChunkCopy copy);
  void CountMissed();

  Wishes wishes_;
  const Recording* recording_ = nullptr;
  bool from_start_ = false;
  bool gave_up_ = false;
  bool was_lapped_ = false;
  Snapshot current_;
  Trace::Loss earlier_loss_;
  std::map<Word, Progress> progress_;  // by lane
  std::size_t held_bytes_ = 0;
  std::uint64_t missed_ = 0;
  std::vector<Snapshot> snapshots_;
};

}  // namespace stepscope::internal::profiler
