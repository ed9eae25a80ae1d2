#include "profiler/flight/environment.h"

#include <charconv>
#include <csignal>
#include <map>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "base/quantities.h"

namespace stepscope::internal::profiler {
namespace {

template <typename Number>
Number ParseNumber(std::string_view text) {
  Number number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  if (parsed.ec == std::errc() && parsed.ptr == text.end()) return number;
  throw Error(ErrorCode::kInvalidArgument,
              "'" + std::string(text) + "' is not a number of this kind");
}

bool ParseSwitch(std::string_view text) { return ParseNumber<int>(text) != 0; }

std::chrono::nanoseconds ParseTime(std::string_view text) {
  return std::chrono::nanoseconds(base::ParseDuration(text));
}

int ParseSignal(std::string_view text) {
  const std::map<std::string_view, int> names = {
      {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP}, {"QUIT", SIGQUIT}};
  const auto named = names.find(text.substr(text.starts_with("SIG") ? 3 : 0));
  return named != names.end() ? named->second : ParseNumber<int>(text);
}

template <typename Visit>
void ForEachItem(std::string_view list, const Visit& visit) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    visit(item);
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
}

// "50ms", "5x" or both.
void ParseSlowStep(std::string_view list, FlightTriggers& triggers) {
  ForEachItem(list, [&](std::string_view item) {
    if (item.ends_with('x')) {
      triggers.slow_step_factor = ParseNumber<double>(item.substr(0, item.size() - 1));
    } else {
      triggers.slow_step = ParseTime(item);
    }
  });
}

void ParseSlowSpans(std::string_view list, FlightTriggers& triggers) {
  ForEachItem(list, [&](std::string_view item) {
    const std::size_t equals = item.rfind('=');
    if (equals == std::string_view::npos) {
      throw Error(ErrorCode::kInvalidArgument, "'" + std::string(item) + "' is not like load=20ms");
    }
    triggers.slow_spans.push_back(
        {.name = std::string(item.substr(0, equals)), .limit = ParseTime(item.substr(equals + 1))});
  });
}

}  // namespace

std::optional<EnvironmentWishes> ReadEnvironment(
    const std::function<const char*(const char*)>& get_variable) {
  EnvironmentWishes wishes;
  bool any = false;
  const auto read = [&](const char* name, const std::function<void(std::string_view)>& take) {
    const char* const text = get_variable(name);
    if (text == nullptr || *text == '\0') return;
    any = true;
    base::WithContext([&] { return name; }, [&] { take(text); });
  };
  const auto set = [&](const char* name, auto& option, auto parse) {
    read(name, [&](std::string_view text) { option = parse(text); });
  };
  FlightRecorderOptions& options = wishes.options;
  FlightTriggers& triggers = options.triggers;
  set(kFlightDirectoryVariable, wishes.directory, std::identity());
  set("STEPSCOPE_FLIGHT_PATH", options.path, std::identity());
  set(kFlightBytesVariable, options.bytes, base::ParseSize);
  set(kFlightLevelVariable, options.level, ParseNumber<int>);
  set("STEPSCOPE_FLIGHT_GPU", options.gpu.enabled, ParseSwitch);
  set(kFlightStepUsageVariable, options.step_usage, ParseSwitch);
  set("STEPSCOPE_FLIGHT_KEEP_RUNS", options.keep_runs, ParseNumber<int>);
  set("STEPSCOPE_FLIGHT_KEEP_CHILDREN", options.keep_children, ParseNumber<std::size_t>);
  set("STEPSCOPE_SAVE_DIRECTORY", triggers.directory, std::identity());
  read("STEPSCOPE_SAVE_SLOW_STEP", [&](std::string_view text) { ParseSlowStep(text, triggers); });
  read("STEPSCOPE_SAVE_SLOW_SPANS", [&](std::string_view text) { ParseSlowSpans(text, triggers); });
  set("STEPSCOPE_SAVE_SLOW_STEP_FLOOR", triggers.slow_step_floor, ParseTime);
  set("STEPSCOPE_SAVE_HUNG_STEP", triggers.hung_step, ParseTime);
  set("STEPSCOPE_SAVE_SIGNAL", triggers.signal, ParseSignal);
  set("STEPSCOPE_SAVE_BEFORE", triggers.before, ParseTime);
  set("STEPSCOPE_SAVE_AFTER", triggers.after, ParseTime);
  set("STEPSCOPE_SAVE_COOL_DOWN", triggers.cool_down, ParseTime);
  set("STEPSCOPE_SAVE_MAX_FILES", triggers.max_files, ParseNumber<std::size_t>);
  set("STEPSCOPE_SAVE_MAX_BYTES", triggers.max_bytes, base::ParseSize);
  return any ? std::optional(std::move(wishes)) : std::nullopt;
}

}  // namespace stepscope::internal::profiler
