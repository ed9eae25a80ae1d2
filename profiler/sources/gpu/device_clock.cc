#include "profiler/sources/gpu/device_clock.h"

#include <algorithm>
#include <cmath>

namespace stepscope::internal::profiler {
namespace {

using Anchor = DeviceClock::Anchor;

// As integers first: a double cannot hold nanoseconds since 1970.
double Minus(std::uint64_t a, std::uint64_t b) {
  return static_cast<double>(static_cast<std::int64_t>(a - b));
}

double HostNanos(const Anchor& from, const Anchor& to) {
  return static_cast<double>(to.monotonic_ns - from.monotonic_ns);
}

// More than NTP's slewing and an anchor's own error explain.
bool IsOdd(const Anchor& from, const Anchor& to) {
  return std::abs(Minus(to.device_ns, from.device_ns) - HostNanos(from, to)) >
         50'000 + (HostNanos(from, to) / 500);
}

}  // namespace

void DeviceClock::Add(const Anchor& anchor) {
  constexpr std::size_t kMost = 4096;
  if (!anchors_.empty()) {
    if (anchor.monotonic_ns <= latest().monotonic_ns) return;
    const bool odd = IsOdd(latest(), anchor);
    // A step is over at once. Another rate lasts.
    is_foreign_ = is_foreign_ || (odd && last_was_odd_);
    any_odd_ = any_odd_ || odd;
    last_was_odd_ = odd;
  }
  if (anchors_.size() == kMost) anchors_.pop_front();
  anchors_.push_back(anchor);
}

bool DeviceClock::was_stepped() const noexcept { return any_odd_ && !is_foreign_; }

bool DeviceClock::IsStep(const Anchor& from, const Anchor& to) const noexcept {
  return !is_foreign_ && IsOdd(from, to);
}

std::uint64_t DeviceClock::ToTicks(std::uint64_t device_ns,
                                   base::TickSource source) const noexcept {
  // From the newest, which records are nearly always in, and which wins where time has repeated.
  std::size_t last = anchors_.size() - 1;
  double share = 0;  // of the way from the anchor before `last` to it
  for (;; --last) {
    const Anchor& from = anchors_[last - 1];
    const Anchor& to = anchors_[last];
    if (IsStep(from, to)) {
      const double by_later = 1 + (Minus(device_ns, to.device_ns) / HostNanos(from, to));
      const double by_earlier = Minus(device_ns, from.device_ns) / HostNanos(from, to);
      share = std::abs(by_later - 0.5) <= std::max(std::abs(by_earlier - 0.5), 0.5) ? by_later
                                                                                    : by_earlier;
    } else {
      share = Minus(device_ns, from.device_ns) / std::max(Minus(to.device_ns, from.device_ns), 1.0);
    }
    // Past the newest anchor is the future, unless the clock has since been set back.
    if (last == 1 || (share >= 0 && (share <= 1 || !was_stepped()))) break;
  }
  const auto ticks = [&](const Anchor& anchor) {
    return source == base::TickSource::kTsc ? anchor.tsc
                                            : static_cast<std::uint64_t>(anchor.monotonic_ns);
  };
  const std::uint64_t from = ticks(anchors_[last - 1]);
  return from + static_cast<std::uint64_t>(std::llround(
                    std::clamp(share * Minus(ticks(anchors_[last]), from), -1e18, 1e18)));
}

}  // namespace stepscope::internal::profiler
