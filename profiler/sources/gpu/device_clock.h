#pragma once

#include <cstdint>
#include <deque>

#include "base/clock.h"

namespace stepscope::internal::profiler {

/// Maps the times in a device's records to the host's ticks, along the lines between anchors.
class DeviceClock {
 public:
  /// One instant.
  struct Anchor {
    std::uint64_t device_ns = 0;
    std::int64_t monotonic_ns = 0;
    std::uint64_t tsc = 0;
  };

  /// In order of the host's time. The oldest are let go after many.
  void Add(const Anchor& anchor);

  /// There must be two anchors. Past the outer ones, the nearest line goes on.
  [[nodiscard]] std::uint64_t ToTicks(std::uint64_t device_ns,
                                      base::TickSource source) const noexcept;

  /// Whether the device's clock, which is the wall clock, has jumped between two anchors. Times
  /// there go by the offset from before or after, whichever fits, and are not stretched.
  [[nodiscard]] bool was_stepped() const noexcept;

  /// Whether it keeps running at another rate, as when another tool has given CUPTI a cycle
  /// counter.
  [[nodiscard]] bool is_foreign() const noexcept { return is_foreign_; }

  [[nodiscard]] const Anchor& latest() const { return anchors_.back(); }

 private:
  [[nodiscard]] bool IsStep(const Anchor& from, const Anchor& to) const noexcept;

  std::deque<Anchor> anchors_;
  bool any_odd_ = false;
  bool last_was_odd_ = false;
  bool is_foreign_ = false;
};

}  // namespace stepscope::internal::profiler
