#include "analysis/fit_name.h"

#include <algorithm>
#include <array>
#include <vector>

#include <re2/re2.h>

#include "base/text.h"
#include "terminal/columns.h"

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
  std::size_t left = terminal::ColumnsOf(scopes);  // of what follows the slash
  const std::array end_columns = {terminal::ColumnsOf(ends[0]), terminal::ColumnsOf(ends[1])};
  for (std::size_t start = 0, slash = scopes.find('/'); slash != std::string::npos;
       start = slash + 1, slash = scopes.find('/', start)) {
    left -= std::min(left, terminal::ColumnsOf(scopes.substr(start, slash + 1 - start)));
    for (std::size_t i = 0; i < ends.size(); ++i) {
      if (ellipsis.size() + left + end_columns.at(i) <= columns)
        return std::string(ellipsis).append(scopes, slash + 1).append(ends.at(i));
    }
  }
  const std::size_t last = scopes.rfind('/');
  return last == std::string::npos || type.empty() ? text : scopes.substr(last + 1) + ends[1];
}

std::string Simplified(std::string_view name, std::size_t columns) {
  static const RE2 function(R"(^(void )?(\w+::|\(anonymous namespace\)::)*\w+[<(].*[>)]$)");
  static const RE2 qualifiers(R"(^void |\w+::|\(anonymous namespace\)::)");
  std::string text = base::ToTerminalText(name);
  const auto fits = [&] { return terminal::CutToColumns(text, columns).size() == text.size(); };
  if (fits()) return text;
  if (!RE2::PartialMatch(text, function)) return WithoutOuterScopes(text, columns);
  RE2::GlobalReplace(&text, qualifiers, "");
  for (int depth = 3; depth >= 1 && !fits(); --depth) text = WithoutArguments(text, depth);
  if (fits()) return text;
  return std::string(terminal::CutToColumns(text, columns - kEllipsis.size())).append(kEllipsis);
}

// A grapheme can have any number of bytes and take no column. Counting a column for every so many
// bytes keeps a fitted name short in bytes too.
std::size_t RoomFor(const terminal::Grapheme& grapheme) {
  constexpr std::size_t kMostBytesEachColumn = 32;
  return std::max(grapheme.columns, 1 + (grapheme.text.size() / kMostBytesEachColumn));
}

}  // namespace

std::string Shortened(std::string_view text, std::size_t most_bytes) {
  return std::string(base::CutUtf8(text, most_bytes))
      .append(text.size() > most_bytes ? kEllipsis : "");
}

std::string FitName(std::string_view name, std::size_t columns) {
  std::string text = Simplified(name, columns);
  std::vector<terminal::Grapheme> graphemes;
  graphemes.reserve(std::min(text.size(), columns));
  std::size_t needed = 0;
  for (std::string_view rest = text; !rest.empty();
       rest.remove_prefix(graphemes.back().text.size()))
    needed += RoomFor(graphemes.emplace_back(terminal::FirstGrapheme(rest)));
  if (needed <= columns) return text;

  std::string head;
  std::string tail;
  std::size_t used = kEllipsis.size();
  for (std::size_t taken = 0;; ++taken) {
    const bool from_front = taken % 3 != 2;
    const terminal::Grapheme& grapheme =
        from_front ? graphemes[taken - (taken / 3)] : graphemes[graphemes.size() - 1 - (taken / 3)];
    used += RoomFor(grapheme);
    if (used > columns) return head.append(kEllipsis).append(tail);
    if (from_front) {
      head += grapheme.text;
    } else {
      tail.insert(0, grapheme.text);
    }
  }
}

}  // namespace stepscope::internal::analysis
