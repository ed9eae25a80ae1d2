#pragma once

#include <csignal>
#include <string>

#include "base/quantities.h"
#include "profiler/control/option.h"

namespace stepscope::test {

/// A good value other than the option's present one, spelled as Option::Text() spells it.
inline std::string AnotherValue(const internal::profiler::Option& option) {
  using enum internal::profiler::Option::Kind;
  const std::int64_t number = option.Number().value_or(0);
  switch (option.kind) {
    case kSwitch:
      return number == 0 ? "1" : "0";
    case kCount:
      return std::to_string(number + 1);
    case kSize:
      return internal::base::SizeText(number + (1 << 20));
    case kDuration:
      return internal::base::DurationText(number + 7'000'000);
    case kSignal:
      return std::to_string(SIGUSR2);
    case kFactor:
      return "2.5";
    case kSpanLimits:
      return "load=20ms,save=1s";
    default:
      return "some_" + std::string(option.name);
  }
}

}  // namespace stepscope::test
