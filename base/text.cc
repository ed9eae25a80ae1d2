#include "base/text.h"

#include <array>
#include <charconv>
#include <cmath>

#include "base/code_points.h"

namespace stepscope::internal::base {
namespace {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

unsigned ByteAt(std::string_view text, std::size_t index) {
  return static_cast<unsigned char>(text[index]);
}

bool IsContinuation(unsigned byte) { return (byte & 0xC0U) == 0x80U; }

void AppendHex(std::string& out, unsigned byte) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out += kDigits[byte >> 4U];
  out += kDigits[byte & 0xFU];
}

// Calls visit(bytes, well_formed) for each character, and for each byte that is part of none.
template <typename Visit>
void ForEachCharacter(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const std::size_t length = Utf8CharacterLength(text);
    const std::string_view character = text.substr(0, length == 0 ? 1 : length);
    visit(character, length != 0);
    text.remove_prefix(character.size());
  }
}

bool ActsOnTerminal(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return character >= first && character <= last;  // UTF-8 sorts as its code points do
  };
  // NOLINTBEGIN(misc-misleading-bidirectional): these are the characters to catch
  return character < " " || within("\x7F", "\xC2\x9F") ||  // C0, DEL and C1
         within("\xE2\x80\xA8", "\xE2\x80\xAE") ||         // line separators and overrides
         within("\xE2\x81\xA6", "\xE2\x81\xA9");           // direction isolates
  // NOLINTEND(misc-misleading-bidirectional)
}

}  // namespace

std::size_t Utf8CharacterLength(std::string_view text) noexcept {
  if (text.empty()) return 0;
  const unsigned lead = ByteAt(text, 0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  if (text.size() < length) return 0;
  for (std::size_t i = 1; i < length; ++i) {
    if (!IsContinuation(ByteAt(text, i))) return 0;
  }
  const unsigned second = ByteAt(text, 1);
  const bool overlong = (lead == 0xE0 && second < 0xA0) || (lead == 0xF0 && second < 0x90);
  const bool surrogate = lead == 0xED && second > 0x9F;
  const bool beyond_unicode = lead == 0xF4 && second > 0x8F;
  return overlong || surrogate || beyond_unicode ? 0 : length;
}

std::string_view CutUtf8(std::string_view text, std::size_t max_bytes) noexcept {
  if (text.size() <= max_bytes) return text;
  std::size_t end = max_bytes;
  while (end > 0 && max_bytes - end < 3 && IsContinuation(ByteAt(text, end))) --end;
  return text.substr(0, end);
}

std::string ToValidUtf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  ForEachCharacter(text, [&](std::string_view character, bool well_formed) {
    out += well_formed ? character : kReplacementCharacter;
  });
  return out;
}

std::string FileTextToUtf8(std::string_view file) {
  if (file.starts_with("\xEF\xBB\xBF")) return std::string(file.substr(3));
  const bool big_endian = file.starts_with("\xFE\xFF");
  if (!big_endian && !file.starts_with("\xFF\xFE")) return std::string(file);
  return Utf16ToUtf8(file.substr(2), big_endian);
}

std::string Utf16ToUtf8(std::string_view file, bool big_endian) {
  const auto unit_at = [&](std::size_t i) {
    return (ByteAt(file, big_endian ? i : i + 1) << 8U) | ByteAt(file, big_endian ? i + 1 : i);
  };
  std::string out;
  for (std::size_t i = 0; i + 1 < file.size(); i += 2) {
    unsigned code_point = unit_at(i);
    if (code_point >> 10U == 0x36 && i + 3 < file.size() && unit_at(i + 2) >> 10U == 0x37) {
      i += 2;  // a surrogate pair
      code_point = 0x10000 + ((code_point & 0x3FFU) << 10U) + (unit_at(i) & 0x3FFU);
    }
    AppendUtf8(out, code_point);
  }
  return out;
}

std::string ToJsonString(std::string_view text) {
  std::string out = "\"";
  out.reserve(text.size() + 2);
  ForEachCharacter(text, [&](std::string_view character, bool well_formed) {
    if (!well_formed) {
      out += kReplacementCharacter;
    } else if (ByteAt(character, 0) < ' ') {
      out += "\\u00";
      AppendHex(out, ByteAt(character, 0));
    } else {
      if (character == "\"" || character == "\\") out += '\\';
      out += character;
    }
  });
  return out + '"';
}

std::string ToTerminalText(std::string_view text) {
  std::string out;
  ForEachCharacter(text, [&](std::string_view character, bool well_formed) {
    if (well_formed && !ActsOnTerminal(character)) {
      out += character;
      return;
    }
    for (std::size_t i = 0; i < character.size(); ++i) {
      out += "\\x";
      AppendHex(out, ByteAt(character, i));
    }
  });
  return out;
}

std::string ToDecimal(double value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace stepscope::internal::base
