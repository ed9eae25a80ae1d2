// The object behind C's stepscope_settings.
#pragma once

#include <string>
#include <variant>

#include "c_api/status.h"
#include "profiler/control/option.h"
#include "stepscope/profiler.h"

// NOLINTNEXTLINE(readability-identifier-naming): C's name
struct stepscope_settings {
  std::variant<stepscope::ProfilerOptions, stepscope::FlightRecorderOptions, stepscope::Identity>
      options;
  std::string owner;  ///< What messages say that the options belong to.
  stepscope::internal::profiler::OptionTable table{};  ///< Its rows point into `options`.
};

namespace stepscope::internal::c_api {

/// Throws Error if `settings` is null, or was created for something else.
template <typename Options>
const Options& OptionsIn(const stepscope_settings* settings) {
  if (const auto* options =
          std::get_if<Options>(&Required(settings, "the settings object")->options))
    return *options;
  throw Error(ErrorCode::kInvalidArgument, "these settings are for " + settings->owner);
}

}  // namespace stepscope::internal::c_api
