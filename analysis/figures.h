// How the analyses write their numbers.
#pragma once

#include <string>

#include <fmt/core.h>

#include "base/readable.h"

namespace stepscope::internal::analysis {

/// "+1.25 ms" or "-812 ns".
std::string SignedTime(auto nanos) {
  return nanos < 0 ? "-" + base::Time(-nanos) : "+" + base::Time(nanos);
}

/// 0 if there is no whole.
double Fraction(auto part, auto whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::string Percent(auto part, auto whole) {
  return fmt::format("{:.0f}%", 100 * Fraction(part, whole));
}

}  // namespace stepscope::internal::analysis
