// Sets options from Python's keyword arguments, by the library's tables.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "profiler/control/option.h"
#include "python/native/support.h"
#include "stepscope/error.h"

namespace stepscope::internal::python {

template <typename Value>
Value KeywordValue(nb::handle given, const std::string& name, const char* expected) {
  Value value{};
  if (nb::try_cast(given, value)) return value;
  throw Error(ErrorCode::kInvalidArgument,
              name + " must be " + expected + ", not " + nb::repr(given).c_str());
}

inline std::int64_t NanosFromSeconds(nb::handle given, const std::string& name) {
  const double nanos = KeywordValue<double>(given, name, "a time in seconds") * 1e9;
  if (std::abs(nanos) <= 1e18) return std::llround(nanos);  // which NaN is not
  throw Error(ErrorCode::kInvalidArgument,
              name + " must be a length of time, not " + nb::repr(given).c_str());
}

inline profiler::Option::SpanLimits SpanLimitsFrom(nb::handle given, const std::string& name) {
  if (!nb::hasattr(given, "items"))
    throw Error(ErrorCode::kInvalidArgument, name + " must map spans' names to seconds");
  profiler::Option::SpanLimits limits;
  for (const nb::handle item : given.attr("items")()) {
    limits.push_back({.name = KeywordValue<std::string>(item[0], "a name in " + name, "a str"),
                      .limit = std::chrono::nanoseconds(NanosFromSeconds(item[1], name))});
  }
  return limits;
}

inline void SetFromKeyword(const profiler::Option& option, nb::handle given) {
  using enum profiler::Option::Kind;
  const std::string name(option.name);
  switch (option.kind) {
    case kSwitch:
      return option.SetNumber(KeywordValue<bool>(given, name, "True or False") ? 1 : 0, name);
    case kCount:
    case kSize:
    case kSignal:
      return option.SetNumber(KeywordValue<std::int64_t>(given, name, "an int below 2**63"), name);
    case kDuration:
      return option.SetNumber(NanosFromSeconds(given, name), name);
    case kFactor:
      return option.Set(nb::repr(nb::float_(KeywordValue<double>(given, name, "a number"))).c_str(),
                        name);
    case kText: {
      std::string text;  // it may be a secret, so no message shows it
      if (!nb::try_cast(given, text))
        throw Error(ErrorCode::kInvalidArgument, name + " must be a str");
      return option.Set(text, name);
    }
    case kFile:
    case kDirectory:
      return option.Set(View(nb::bytes(nb::module_::import_("os").attr("fsencode")(given))), name);
    case kSpanLimits:
      return option.SetSpanLimits(SpanLimitsFrom(given, name), name);
  }
}

/// None leaves an option as it is. Throws Error for a bad value, and raises TypeError for a keyword
/// that `table` lacks, as Python itself would.
inline void SetFromKeywords(const profiler::OptionTable& table, const nb::dict& keywords,
                            std::string_view owner) {
  const auto find = [&](nb::handle keyword) {
    try {
      return FindOption(table, nb::cast<std::string>(keyword), owner);
    } catch (const Error& error) {
      throw nb::type_error(error.what());
    }
  };
  for (const auto [keyword, value] : keywords) {
    const profiler::Option option = find(keyword);
    if (!value.is_none()) SetFromKeyword(option, value);
  }
}

}  // namespace stepscope::internal::python
