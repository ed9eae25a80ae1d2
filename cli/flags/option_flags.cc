#include "cli/flags/option_flags.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "cli/flags/flags.h"

namespace stepscope::internal::cli {
namespace {

using profiler::Option;

const char* TypeName(Option::Kind kind) {
  using enum Option::Kind;
  switch (kind) {
    case kSwitch:
    case kCount:
      return "N";
    case kSize:
      return "SIZE";
    case kDuration:
      return "TIME";
    case kSignal:
      return "SIGNAL";
    case kFactor:
      return "FACTOR";
    case kText:
      return "TEXT";
    case kFile:
      return "FILE";
    case kDirectory:
      return "DIR";
    case kSpanLimits:
      return "NAME=TIME,...";
  }
  return "";
}

CLI::Option* AddFlag(CLI::App& command, const Option& option, std::set<std::string_view>* given) {
  // On a command line, --bytes would not say what it is the size of.
  std::string name(option.name == "bytes" ? "buffer" : option.name);
  std::ranges::replace(name, '_', '-');
  const std::string present = option.Text();
  const bool is_switch = option.kind == Option::Kind::kSwitch;
  const bool turns_off = is_switch && present == "1";
  const std::string flag = (turns_off ? "--no-" : "--") + name;
  const auto set = [option, flag, given](const std::string& text) {
    option.Set(text, flag);
    if (given != nullptr) given->insert(option.name);
  };
  std::string help = option.help;
  if (!is_switch) {
    return AddValue(command, flag, TypeName(option.kind), set, help)
        ->default_str(present == "0" ? "" : present);
  }
  if (turns_off) {
    help[0] = static_cast<char>(std::tolower(help[0]));
    help = "Do not " + help;
  }
  return command.add_flag_function(
      flag, [set, turns_off](std::int64_t count) { set((count > 0) != turns_off ? "1" : "0"); },
      help);
}

}  // namespace

void AddFlags(CLI::App& command, const profiler::OptionTable& table, const std::string& heading,
              std::set<std::string_view>* given) {
  for (const Option& option : table) AddFlag(command, option, given)->group(heading);
}

profiler::OptionTable Without(profiler::OptionTable table,
                              std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names)
    std::erase_if(table, [&](const Option& option) { return option.name == name; });
  return table;
}

profiler::OptionTable Without(profiler::OptionTable table, const profiler::OptionTable& rows) {
  for (const Option& row : rows) table = Without(std::move(table), {row.name});
  return table;
}

}  // namespace stepscope::internal::cli
