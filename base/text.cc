#include "base/text.h"

#include <array>
#include <charconv>
#include <cmath>
#include <iterator>

#include <utf8.h>

namespace stepscope::internal::base {
namespace {

void AppendHex(std::string& out, std::string_view prefix, unsigned value, unsigned digits) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += prefix;
  while (digits-- > 0) out += kDigits[(value >> (4 * digits)) & 0xFU];
}

void AppendEscapedBytes(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) AppendHex(out, "\\x", static_cast<unsigned char>(byte), 2);
}

bool ActsOnTerminal(char32_t c) {
  return c < ' ' || (c >= 0x7F && c <= 0x9F) ||  // C0, DEL and C1
         (c >= 0x2028 && c <= 0x202E) ||         // line separators and overrides
         (c >= 0x2066 && c <= 0x2069);           // direction isolates
}

}  // namespace

// This decodes nothing, since the recorder calls it with text that is itself cut or ill-formed.
std::string_view CutUtf8(std::string_view text, std::size_t max_bytes) noexcept {
  if (text.size() <= max_bytes) return text;
  const auto continues = [](char byte) { return (static_cast<unsigned char>(byte) >> 6U) == 2; };
  std::size_t end = max_bytes;
  while (end > 0 && max_bytes - end < 3 && continues(text[end])) --end;
  return text.substr(0, end);
}

std::string ToValidUtf8(std::string_view text) {
  const std::string_view::iterator invalid = utf8::find_invalid(text.begin(), text.end());
  std::string out(text.begin(), invalid);
  utf8::replace_invalid(invalid, text.end(), std::back_inserter(out));
  return out;
}

std::size_t CountCodePoints(std::string_view text) {
  return static_cast<std::size_t>(utf8::distance(text.begin(), text.end()));
}

std::string ToJsonString(std::string_view text) {
  std::string out = "\"";
  out.reserve(text.size() + 2);
  for (const char c : ToValidUtf8(text)) {
    if (const auto byte = static_cast<unsigned char>(c); byte < ' ') {
      AppendHex(out, "\\u", byte, 4);
    } else {
      if (c == '"' || c == '\\') out += '\\';
      out += c;
    }
  }
  out += '"';
  return out;
}

std::string ToAsciiJsonString(std::string_view text) {
  constexpr std::u16string_view kEscaped = u"\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = R"("\bfnrt)";
  std::string out = "\"";
  for (const char16_t unit : utf8::utf8to16(ToValidUtf8(text))) {
    if (const std::size_t at = kEscaped.find(unit); at != std::u16string_view::npos) {
      out += {'\\', kLetters[at]};
    } else if (unit < ' ' || unit > '~') {
      AppendHex(out, "\\u", unit, 4);
    } else {
      out += static_cast<char>(unit);
    }
  }
  out += '"';
  return out;
}

std::string ToTerminalText(std::string_view text) {
  std::string out;
  for (std::string_view::iterator at = text.begin(); at != text.end();) {
    const std::string_view::iterator invalid = utf8::find_invalid(at, text.end());
    while (at != invalid) {
      const std::string_view::iterator start = at;
      if (ActsOnTerminal(utf8::unchecked::next(at))) {
        AppendEscapedBytes(out, {start, at});
      } else {
        out.append(start, at);
      }
    }
    if (at == text.end()) break;
    AppendEscapedBytes(out, {at, at + 1});
    ++at;
  }
  return out;
}

std::string ToDecimal(double value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace stepscope::internal::base
