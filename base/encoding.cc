// utfcpp throws at the first ill-formed unit of UTF-16 or UTF-32 and does not say where it is. One
// bad name must not cost a whole trace, so such units are replaced before it sees them.
#include "base/encoding.h"

#include <algorithm>
#include <utility>

#include <utf8.h>

namespace stepscope::internal::base {
namespace {

constexpr char16_t kReplacement = u'\uFFFD';

bool IsLeadSurrogate(char32_t unit) { return unit >= 0xD800 && unit <= 0xDBFF; }
bool IsTrailSurrogate(char32_t unit) { return unit >= 0xDC00 && unit <= 0xDFFF; }

template <typename Unit>
std::basic_string<Unit> UnitsIn(std::string_view bytes, bool big_endian) {
  std::basic_string<Unit> units(bytes.size() / sizeof(Unit), 0);
  for (std::size_t i = 0; i < units.size() * sizeof(Unit); ++i) {
    const std::size_t place = big_endian ? sizeof(Unit) - 1 - (i % sizeof(Unit)) : i % sizeof(Unit);
    const char32_t byte = static_cast<unsigned char>(bytes[i]);
    units[i / sizeof(Unit)] |= static_cast<Unit>(byte << (8 * place));
  }
  return units;
}

std::string FromUtf16(std::u16string units) {
  for (std::size_t at = 0; at < units.size();) {
    const std::size_t length = Utf16CharacterLength(std::u16string_view(units).substr(at));
    if (length == 0) units[at] = kReplacement;
    at += std::max<std::size_t>(length, 1);
  }
  return utf8::utf16to8(units);
}

std::string FromUtf32(std::u32string units) {
  const auto is_no_character = [](char32_t unit) {
    return unit > U'\U0010FFFF' || IsLeadSurrogate(unit) || IsTrailSurrogate(unit);
  };
  std::ranges::replace_if(units, is_no_character, kReplacement);
  return utf8::utf32to8(units);
}

}  // namespace

Encoding EncodingOf(std::string_view head) {
  using namespace std::string_view_literals;
  // The little-endian mark of UTF-32 starts with that of UTF-16, so it is tried first.
  if (head.starts_with("\xFF\xFE\0\0"sv)) return {.unit_bytes = 4};
  if (head.starts_with("\0\0\xFE\xFF"sv)) return {.unit_bytes = 4, .big_endian = true};
  if (head.starts_with("\xFF\xFE")) return {.unit_bytes = 2};
  if (head.starts_with("\xFE\xFF")) return {.unit_bytes = 2, .big_endian = true};
  return {};
}

std::string TakeAsUtf8(std::string_view& bytes, Encoding encoding) {
  if (encoding.unit_bytes == 1) return std::string(std::exchange(bytes, {}));
  if (encoding.unit_bytes == sizeof(char32_t)) {
    std::u32string units = UnitsIn<char32_t>(bytes, encoding.big_endian);
    bytes.remove_prefix(units.size() * sizeof(char32_t));
    return FromUtf32(std::move(units));
  }
  std::u16string units = UnitsIn<char16_t>(bytes, encoding.big_endian);
  if (!units.empty() && IsLeadSurrogate(units.back())) units.pop_back();
  bytes.remove_prefix(units.size() * sizeof(char16_t));
  return FromUtf16(std::move(units));
}

std::string FileTextToUtf8(std::string_view file) {
  std::string text = TakeAsUtf8(file, EncodingOf(file));
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  return text;
}

std::string WideToUtf8(std::wstring_view text) {
  static_assert(sizeof(wchar_t) == sizeof(char32_t));
  return FromUtf32({text.begin(), text.end()});
}

std::size_t Utf16CharacterLength(std::u16string_view units) noexcept {
  if (units.empty() || IsTrailSurrogate(units[0])) return 0;
  if (!IsLeadSurrogate(units[0])) return 1;
  return units.size() > 1 && IsTrailSurrogate(units[1]) ? 2 : 0;
}

}  // namespace stepscope::internal::base
