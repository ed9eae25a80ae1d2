#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace stepscope::internal::base {

/// The date and the time of day. gmtime_r() takes a lock of the C library's, and a child that is
/// forked while one of our threads holds it would hang at its own first look at the calendar.
inline std::tm UtcOf(std::int64_t unix_ns) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds moment(chrono::seconds(unix_ns / 1'000'000'000));
  const chrono::sys_days midnight = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day date(midnight);
  const auto second = static_cast<int>((moment - midnight).count());
  std::tm utc{};
  utc.tm_year = int{date.year()} - 1900;
  utc.tm_mon = static_cast<int>(unsigned{date.month()}) - 1;
  utc.tm_mday = static_cast<int>(unsigned{date.day()});
  utc.tm_hour = second / 3600;
  utc.tm_min = second / 60 % 60;
  utc.tm_sec = second % 60;
  return utc;
}

}  // namespace stepscope::internal::base
