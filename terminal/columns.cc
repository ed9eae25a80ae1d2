#include "terminal/columns.h"

#include <algorithm>

#include <utf8proc.h>

#include "base/text.h"

namespace stepscope::internal::terminal {
namespace {

std::string PaddingFor(std::string_view text, std::size_t columns) {
  std::string padding(columns - std::min(columns, ColumnsOf(text)), ' ');
  return padding;
}

Grapheme DecodeGrapheme(std::string_view text) {
  constexpr utf8proc_int32_t kShowAsEmoji = 0xFE0F;  // it makes the symbol before it wide
  constexpr int kWide = 2;
  std::size_t end = 0;
  int columns = 0;
  utf8proc_int32_t previous = 0;
  utf8proc_int32_t state = 0;
  while (end < text.size()) {
    const std::string_view rest = text.substr(end);
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(rest.data()), std::ssize(rest), &code);
    if (length < 0 && end == 0) return {.text = text.substr(0, 1), .columns = 1};
    if (length < 0 || (end != 0 && utf8proc_grapheme_break_stateful(previous, code, &state))) break;
    columns = std::min(kWide, columns + (code == kShowAsEmoji ? kWide : utf8proc_charwidth(code)));
    previous = code;
    end += static_cast<std::size_t>(length);
  }
  return {.text = text.substr(0, end), .columns = static_cast<std::size_t>(columns)};
}

}  // namespace

Grapheme FirstGrapheme(std::string_view text) {
  // Nearly all names are ASCII, and a table of many rows takes twice as long if they are decoded.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
  if (!text.empty() && is_plain(text[0]) && (text.size() == 1 || is_plain(text[1])))
    return {.text = text.substr(0, 1), .columns = 1};
  return DecodeGrapheme(text);
}

std::size_t ColumnsOf(std::string_view text) {
  std::size_t columns = 0;
  while (!text.empty()) {
    const Grapheme grapheme = FirstGrapheme(text);
    columns += grapheme.columns;
    text.remove_prefix(grapheme.text.size());
  }
  return columns;
}

std::string_view CutToColumns(std::string_view text, std::size_t columns) {
  std::size_t end = 0;
  while (end < text.size()) {
    const Grapheme grapheme = FirstGrapheme(text.substr(end));
    if (grapheme.columns > columns) break;
    columns -= grapheme.columns;
    end += grapheme.text.size();
  }
  return text.substr(0, end);
}

std::string AlignedLeft(std::string_view text, std::size_t columns) {
  return std::string(text).append(PaddingFor(text, columns));
}

std::string AlignedRight(std::string_view text, std::size_t columns) {
  return PaddingFor(text, columns).append(text);
}

std::string Wrapped(std::string_view sentence, std::size_t width, std::size_t taken,
                    std::size_t indent) {
  const std::string text = base::ToTerminalText(sentence);
  std::string lines;
  std::string_view rest = text;
  for (std::size_t used = taken;; used = indent) {
    const std::size_t fitting = CutToColumns(rest, std::max(width, used + 1) - used).size();
    if (fitting == rest.size()) break;
    std::size_t space = rest.rfind(' ', fitting);
    if (space == std::string_view::npos) space = rest.find(' ');
    if (space == std::string_view::npos) break;
    lines.append(rest.substr(0, space)).append("\n").append(indent, ' ');
    rest.remove_prefix(space + 1);
  }
  return lines.append(rest).append("\n");
}

}  // namespace stepscope::internal::terminal
