#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/json.h"

namespace stepscope::internal::analysis {

/// The sources of the page, which the build embeds.
extern const std::string_view kPageHtml;
extern const std::string_view kPageStyle;
extern const std::string_view kPageScript;

/// The data that the page's script draws.
class Page {
 public:
  explicit Page(std::string_view title);

  /// Very long strings lose their ends in it.
  JsonDocument& data() { return data_; }

  /// If `shown` is less than `all`, the page says so: "... shows 5 of the 9 <what>."
  void NoteShown(std::size_t shown, std::size_t all, std::string_view what);

  std::string ToHtml() &&;

 private:
  JsonDocument data_;
  std::vector<std::string> left_out_;
};

/// The place of the largest of each of `count` equal stretches, or every place if there are fewer.
template <typename Item, typename Size>
std::vector<std::size_t> Peaks(const std::vector<Item>& items, std::size_t count, Size size) {
  count = std::min(count, items.size());
  std::vector<std::size_t> peaks;
  peaks.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto stretch = std::views::iota(i * items.size() / count, (i + 1) * items.size() / count);
    peaks.push_back(std::ranges::max(stretch, {},
                                     [&](std::size_t at) { return std::invoke(size, items[at]); }));
  }
  return peaks;
}

}  // namespace stepscope::internal::analysis
