// Making long names and values short enough to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stepscope::internal::analysis {

/// `name` made safe for a terminal, in at most `columns` (4 or more). A C++ function loses its
/// namespaces, then its inner template arguments, then its end. A node or a path loses its outer
/// scopes. Any other name loses its middle.
std::string FitName(std::string_view name, std::size_t columns);

/// `text` or, if it is longer than `most_bytes`, that much of it and "...".
std::string Shortened(std::string_view text, std::size_t most_bytes);

}  // namespace stepscope::internal::analysis
