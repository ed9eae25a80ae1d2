#include "analysis/html/page.h"

#include <fmt/core.h>

namespace stepscope::internal::analysis {
namespace {

// Inside a script element only "<" can begin anything that ends it, and JSON has it only in
// strings.
std::string ScriptSafe(std::string_view json) {
  std::string safe;
  for (const char c : json) {
    if (c == '<') {
      safe += "\\u003c";
    } else {
      safe += c;
    }
  }
  return safe;
}

}  // namespace

Page::Page(std::string_view title)
    : data_({.indented = false, .ascii = false, .most_string_bytes = 1000}) {
  data_.Add({{"title", title}});
}

void Page::NoteShown(std::size_t shown, std::size_t all, std::string_view what) {
  if (shown < all)
    left_out_.push_back(fmt::format("This page shows {} of the {} {}.", shown, all, what));
}

std::string Page::ToHtml() && {
  data_.Add({{"left_out", left_out_}});
  const std::string data = ScriptSafe(data_.Finish());
  std::string html;
  std::string_view rest = kPageHtml;
  using Blank = std::pair<std::string_view, std::string_view>;
  for (const auto& [blank, text] : {Blank("{{style}}", kPageStyle), Blank("{{data}}", data),
                                    Blank("{{script}}", kPageScript)}) {
    const std::size_t at = rest.find(blank);
    html.append(rest.substr(0, at)).append(text);
    rest.remove_prefix(at + blank.size());
  }
  return html.append(rest);
}

}  // namespace stepscope::internal::analysis
