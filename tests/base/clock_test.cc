#include "base/clock.h"

#include <algorithm>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace stepscope::internal::base {
namespace {

TEST(TickSource, IsTheTscOnlyIfItIsInvariantAndTheKernelTrustsIt) {
  EXPECT_EQ(ChooseTickSource(true, "tsc hpet acpi_pm "), TickSource::kTsc);
  EXPECT_EQ(ChooseTickSource(true, "kvm-clock tsc"), TickSource::kTsc);
  EXPECT_EQ(ChooseTickSource(true, ""), TickSource::kTsc);
  EXPECT_EQ(ChooseTickSource(true, "hpet acpi_pm"), TickSource::kMonotonic);
  EXPECT_EQ(ChooseTickSource(true, "hyperv_clocksource_tsc_page"), TickSource::kMonotonic);
  EXPECT_EQ(ChooseTickSource(false, "tsc"), TickSource::kMonotonic);
}

TEST(TickConverter, StaysWithinANanosecondOverAMonth) {
  constexpr std::int64_t kMonthNs = std::int64_t{30} * 24 * 3600 * 1'000'000'000;
  const TickConverter clock({.ticks = 1000, .monotonic_ns = 7},
                            {.ticks = 1000 + (3 * kMonthNs), .monotonic_ns = 7 + kMonthNs});
  EXPECT_LE(kMonthNs - clock.ToNanos(1000 + (3 * kMonthNs)), 1);
  EXPECT_EQ(clock.ToNanos(1000 + 3001), 1000);
}

TEST(TickConverter, LeavesMonotonicTicksAsTheyAreAndClamps) {
  const TickConverter clock({.ticks = 500, .monotonic_ns = 500},
                            {.ticks = 900, .monotonic_ns = 900});
  EXPECT_EQ(clock.ToNanos(623), 123);
  EXPECT_EQ(clock.ToNanos(1), 0);
  EXPECT_EQ(clock.ToNanos(5000), 400);
}

RC_GTEST_PROP(TickConverter, KeepsOrder,
              (std::uint32_t ticks, std::uint16_t nanos, std::uint32_t a, std::uint32_t b)) {
  const TickConverter clock({}, {.ticks = ticks, .monotonic_ns = nanos});
  RC_ASSERT(clock.ToNanos(std::min(a, b)) <= clock.ToNanos(std::max(a, b)));
}

}  // namespace
}  // namespace stepscope::internal::base
