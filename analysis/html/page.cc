#include "analysis/html/page.h"

#include <fmt/core.h>

#include "analysis/fit_name.h"

namespace stepscope::internal::analysis {
namespace {

void ShortenStrings(Json& data) {
  constexpr std::size_t kMostBytes = 1000;
  for (std::vector<Json*> pending = {&data}; !pending.empty();) {
    Json& value = *pending.back();
    pending.pop_back();
    if (value.is_structured()) {
      for (Json& part : value) pending.push_back(&part);
    } else if (const auto* const text = value.get_ptr<const std::string*>();
               text != nullptr && text->size() > kMostBytes) {
      value = Shortened(*text, kMostBytes);
    }
  }
}

// Inside a script element only "<" can begin anything that ends it, and JSON has it only in
// strings.
std::string ScriptSafe(const Json& data) {
  std::string safe;
  for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    if (c == '<') {
      safe += "\\u003c";
    } else {
      safe += c;
    }
  }
  return safe;
}

}  // namespace

void Page::NoteShown(std::size_t shown, std::size_t all, std::string_view what) {
  if (shown < all)
    data_["left_out"].push_back(fmt::format("This page shows {} of the {} {}.", shown, all, what));
}

std::string Page::ToHtml() && {
  ShortenStrings(data_);
  const std::string data = ScriptSafe(data_);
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
