#pragma once

#include <string>

namespace stepscope::internal::base {

inline void AppendUtf8(std::string& out, unsigned code_point) {
  if (code_point < 0x80) {
    out += static_cast<char>(code_point);
    return;
  }
  const unsigned following = code_point < 0x800 ? 1 : (code_point < 0x10000 ? 2 : 3);
  out += static_cast<char>((0xFF80U >> following) | (code_point >> (6 * following)));
  for (unsigned i = following; i-- > 0;) {
    out += static_cast<char>(0x80U | ((code_point >> (6 * i)) & 0x3FU));
  }
}

}  // namespace stepscope::internal::base
