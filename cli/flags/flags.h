// The kinds of flag that commands share. The commands themselves never see the argument parser.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <CLI/CLI.hpp>

#include "base/errors.h"
#include "cli/commands.h"

namespace stepscope::internal::cli {

/// Each adds some commands. Those that have an exit status of their own leave it in `status`.
void AddRuntimeCommands(CLI::App& app);
void AddModelCommand(CLI::App& app);
void AddLiveCommands(CLI::App& app, int& status);
void AddTraceCommands(CLI::App& app, int& status);

/// Default options that live as long as `command`, for its flags to fill in.
template <typename Options>
Options& OptionsOf(CLI::App& command) {
  const auto options = std::make_shared<Options>();
  command.preparse_callback([options](std::size_t /*arguments*/) {});
  return *options;
}

CLI::Validator WholeNumber(std::int64_t least,
                           std::int64_t most = std::numeric_limits<std::int32_t>::max());

/// A flag that takes one value and hands it to `take`. The templates below all go through this, as
/// CLI11's own are slow to compile for each new type.
CLI::Option* AddValue(CLI::App& command, const std::string& flag, const std::string& type,
                      std::function<void(const std::string&)> take, const std::string& help);

template <typename Number>
CLI::Option* AddNumber(CLI::App& command, const std::string& flag, Number& value,
                       const std::string& help, const CLI::Validator& range) {
  const auto take = [&value](const std::string& text) {
    value = static_cast<Number>(std::stoll(text));
  };
  return AddValue(command, flag, "N", take, help)
      ->transform(range)
      ->default_str(std::to_string(value));
}

/// A flag whose text `parse` turns into the value, or throws Error for.
template <typename Value, typename Parse>
CLI::Option* AddParsed(CLI::App& command, const std::string& flag, const std::string& type,
                       Value& value, Parse parse, const std::string& help) {
  const auto take = [&value, parse, flag](const std::string& text) {
    value = base::WithContext([&] { return flag; }, [&] { return parse(text); });
  };
  return AddValue(command, flag, type, take, help);
}

template <typename Value>
void AddChoice(CLI::App& command, const std::string& flag, Value& value,
               const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  const auto choose = [=](const std::string& text) {
    for (const auto& [name, chosen] : choices) {
      if (name == text) return chosen;
    }
    throw Error(ErrorCode::kInvalidArgument, "'" + text + "' is not one of " + names);
  };
  AddParsed(command, flag, names, value, choose, help);
}

void AddList(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
             const std::string& type, const std::string& help);
void AddFile(CLI::App& command, const std::string& flag, std::string& path,
             const std::string& help);

/// --format, as text or JSON.
void AddFormat(CLI::App& command, OutputFormat& format);

/// -o and --logdir; with --format; with --top as well.
void AddDestinations(CLI::App& command, TraceOutputs& outputs);
void AddTraceOutputs(CLI::App& command, TraceOutputs& outputs);
void AddProfileOutputs(CLI::App& command, TraceOutputs& outputs);

}  // namespace stepscope::internal::cli
