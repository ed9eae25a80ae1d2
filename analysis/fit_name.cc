#include "analysis/fit_name.h"

#include <algorithm>
#include <array>
#include <vector>

#include <re2/re2.h>

#include "base/text.h"

namespace stepscope::internal::analysis {

namespace {

constexpr std::string_view kEllipsis = "...";

// Leaves out what lies more than `kept_depth` deep in <> or (). Unbalanced text is no C++ name.
std::string WithoutArguments(std::string_view name, int kept_depth) {
  std::string kept;
  int depth = 0;
  for (const char c : name) {
    if ((c == '>' || c == ')') && --depth < 0) break;
    if (depth <= kept_depth) kept += c;
    if (c == '<' || c == '(') ++depth;
  }
  return depth == 0 ? kept : std::string(name);
}

// Of "model/block/layer/node:Type" the layer and the type say most, and of "a/b/c" the end does.
std::string WithoutOuterScopes(const std::string& text, std::size_t columns) {
  static const RE2 scoped(R"(^([^\s:]+)(/[^\s:/]+(:[A-Za-z_]\w*))$|^([^\s:]+)$)");
  std::string scopes;
  std::string node;
  std::string type;
  std::string path;
  if (!RE2::FullMatch(text, scoped, &scopes, &node, &type, &path)) return text;
  scopes += path;
  const std::string ellipsis(kEllipsis);
  const std::array ends = {node, type.empty() ? "" : ellipsis + type};
  for (std::size_t slash = scopes.find('/'); slash != std::string::npos;
       slash = scopes.find('/', slash + 1)) {
    for (const std::string& end : ends) {
      if (ellipsis.size() + (scopes.size() - slash - 1) + end.size() <= columns)
        return std::string(ellipsis).append(scopes, slash + 1).append(end);
    }
  }
  const std::size_t last = scopes.rfind('/');
  return last == std::string::npos || type.empty() ? text : scopes.substr(last + 1) + ends[1];
}

std::string Simplified(std::string_view name, std::size_t columns) {
  static const RE2 function(R"(^(void )?(\w+::|\(anonymous namespace\)::)*\w+[<(].*[>)]$)");
  static const RE2 qualifiers(R"(^void |\w+::|\(anonymous namespace\)::)");
  std::string text = base::ToTerminalText(name);
  if (text.size() <= columns) return text;
  if (!RE2::PartialMatch(text, function)) return WithoutOuterScopes(text, columns);
  RE2::GlobalReplace(&text, qualifiers, "");
  for (int depth = 3; depth >= 1 && text.size() > columns; --depth)
    text = WithoutArguments(text, depth);
  return text.size() <= columns ? text : Shortened(text, columns - kEllipsis.size());
}

}  // namespace

std::string Shortened(std::string_view text, std::size_t most_bytes) {
  return std::string(base::CutUtf8(text, most_bytes))
      .append(text.size() > most_bytes ? kEllipsis : "");
}

std::string FitName(std::string_view name, std::size_t columns) {
  std::string text = Simplified(name, columns);
  std::vector<std::string_view> characters;
  // No character of fewer than three bytes is two columns wide; assume that all others are.
  const auto width = [](std::string_view character) { return character.size() < 3 ? 1U : 2U; };
  std::size_t needed = 0;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(characters.back().size())) {
    needed += width(characters.emplace_back(rest.substr(0, base::Utf8CharacterLength(rest))));
  }
  if (needed <= columns) return text;

  std::string head;
  std::string tail;
  std::size_t used = kEllipsis.size();
  for (std::size_t taken = 0;; ++taken) {
    const bool from_front = taken % 3 != 2;
    const std::string_view character = from_front ? characters[taken - (taken / 3)]
                                                  : characters[characters.size() - 1 - (taken / 3)];
    used += width(character);
    if (used > columns) return head.append(kEllipsis).append(tail);
    if (from_front) {
      head += character;
    } else {
      tail.insert(0, character);
    }
  }
}

}  // namespace stepscope::internal::analysis
