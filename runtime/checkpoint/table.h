// LevelDB's sorted table, which is what a checkpoint's index file is.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stepscope::internal::runtime {

using Table = std::map<std::string, std::string>;

/// Checks each block's checksum. Throws Error.
Table ParseTable(std::string_view file);

std::string SerializeTable(const Table& table);

}  // namespace stepscope::internal::runtime
