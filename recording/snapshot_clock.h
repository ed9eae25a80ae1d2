#pragma once

#include <cstdint>

#include "base/clock.h"
#include "recording/snapshot.h"

namespace stepscope::internal::recording {

/// Turns one snapshot's ticks into the nanoseconds of the trace that it becomes part of.
class SnapshotClock {
 public:
  SnapshotClock() = default;

  /// The trace begins with `first`'s snapshot or, if that is null, with this one.
  SnapshotClock(const Snapshot& snapshot, const SnapshotClock* first);

  /// When the snapshot begins and ends.
  [[nodiscard]] const base::ClockAnchor& from() const { return extent_.from; }
  [[nodiscard]] const base::ClockAnchor& to() const { return extent_.to; }

  /// A time outside the snapshot becomes that of its nearer end.
  [[nodiscard]] std::int64_t ToNanos(Word ticks) const {
    return offset_ns_ + converter_.ToNanos(ticks);
  }

  /// For work that may begin before the snapshot or end after it, as a device's does. The result
  /// may be negative, or past the trace's end.
  [[nodiscard]] std::int64_t ToNanosUnbounded(Word ticks) const;

 private:
  struct Extent {
    base::ClockAnchor from;
    base::ClockAnchor to;
    double nanos_per_tick = 1;
  };
  static Extent ExtentOf(const Snapshot& snapshot);

  Extent extent_;
  base::TickConverter converter_{{}, {}};
  std::int64_t offset_ns_ = 0;
};

}  // namespace stepscope::internal::recording
