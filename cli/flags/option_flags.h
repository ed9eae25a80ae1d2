// Flags that are made from a table of options.
#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include <CLI/CLI.hpp>

#include "profiler/control/option.h"

namespace stepscope::internal::cli {

/// Adds a flag for each row, which --help lists under `heading` with the member's present value as
/// its default. A switch that is on gets a --no- flag. The name of each option that the command
/// line sets is added to `given`.
void AddFlags(CLI::App& command, const profiler::OptionTable& table,
              const std::string& heading = "Options", std::set<std::string_view>* given = nullptr);

/// `table` less the rows that have these names, or the names of those rows.
profiler::OptionTable Without(profiler::OptionTable table,
                              std::initializer_list<std::string_view> names);
profiler::OptionTable Without(profiler::OptionTable table, const profiler::OptionTable& rows);

}  // namespace stepscope::internal::cli
