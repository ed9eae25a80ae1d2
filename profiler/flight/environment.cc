#include "profiler/flight/environment.h"

#include <utility>

#include "base/quantities.h"
#include "base/quiet_write.h"
#include "profiler/control/option_tables.h"

namespace stepscope::internal::profiler {
namespace {

// The variable of `slow_step` can set `slow_step_factor` too: it is "50ms", "5x" or "5x,50ms".
void SetSlowStep(FlightTriggers& triggers, std::string_view list, const std::string& variable) {
  FlightTriggers changed = triggers;
  const OptionTable table = TableOf(changed);
  for (const std::string_view item : base::ItemsOf(list)) {
    FindOption(table, item.ends_with('x') ? "slow_step_factor" : "slow_step", "a trigger")
        .Set(item, variable);
  }
  triggers = std::move(changed);
}

}  // namespace

void WarnOfIgnoredVariable(std::string_view problem) {
  base::Warn("the flight recorder ignores a variable: ", problem);
}

std::optional<EnvironmentOptions> ReadEnvironment(
    const std::function<const char*(const char*)>& get_variable,
    const std::function<void(std::string_view problem)>& on_ignored) {
  const auto value_of = [&](const char* variable) -> std::string_view {
    const char* const text = get_variable(variable);
    return text == nullptr ? "" : text;
  };
  EnvironmentOptions environment{.options = {},
                                 .directory = std::string(value_of(kFlightDirectoryVariable))};
  FlightTriggers& triggers = environment.options.triggers;
  bool any = !environment.directory.empty();
  // The table has the triggers' directory before the triggers, so each is checked as it is set.
  for (const Option& option : TableOf(environment.options)) {
    const std::string_view text = value_of(option.variable);
    if (text.empty()) continue;
    const FlightTriggers before = triggers;
    try {
      if (option.name == "slow_step") {
        SetSlowStep(triggers, text, option.variable);
      } else {
        option.Set(text, option.variable);
      }
      if (LacksDirectory(triggers)) {
        throw Error(ErrorCode::kInvalidArgument,
                    std::string(option.variable) + " needs STEPSCOPE_SAVE_DIRECTORY to save into");
      }
      any = true;
    } catch (const Error& error) {
      triggers = before;
      on_ignored(error.what());
    }
  }
  return any ? std::optional(std::move(environment)) : std::nullopt;
}

}  // namespace stepscope::internal::profiler
