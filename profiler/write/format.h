// Brings the recording format's names into the profiler, which uses them on nearly every line.
#pragma once

#include "recording/layout.h"
#include "stepscope/span.h"

namespace stepscope::internal::profiler {

using namespace recording;

/// The public header cannot include the format, so it has its own copy of the types' numbers.
inline ValueType TypeOf(const ArgValue& value) noexcept {
  constexpr auto kSame = [](ArgType a, ValueType b) { return static_cast<ValueType>(a) == b; };
  static_assert(kSame(ArgType::kInt, ValueType::kInt) && kSame(ArgType::kUint, ValueType::kUint) &&
                kSame(ArgType::kDouble, ValueType::kDouble) &&
                kSame(ArgType::kBool, ValueType::kBool) && kSame(ArgType::kText, ValueType::kText));
  return static_cast<ValueType>(value.stored().type);
}

}  // namespace stepscope::internal::profiler
