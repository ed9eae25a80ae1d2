// Tokens and PEM files, as both ends need them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/invalid_argument.h"

namespace stepscope::internal::service {

inline constexpr std::string_view kBearer = "Bearer ";

/// The text of a PEM file, or nothing for an empty path. Throws Error.
inline std::string ReadPem(const std::string& path) {
  if (path.empty()) return {};
  std::string pem = base::ReadFile(path, std::size_t{4} << 20U);
  if (pem.find("-----BEGIN ") == std::string::npos)
    throw base::InvalidArgument("'{}' is not a PEM file", path);
  return pem;
}

/// Throws Error for a token that no header can carry.
inline void CheckToken(std::string_view token) {
  if (token.size() > 4096 ||
      !std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw base::InvalidArgument(
        "a token is up to 4096 ASCII characters, with no spaces or line breaks");
  }
}

/// Whether an authorization header lets a request in. It takes a time that tells nothing of `token`
/// but its length.
inline bool IsAuthorized(std::string_view header, const std::string& token) {
  if (token.empty()) return true;
  const std::string wanted = std::string(kBearer) + token;
  if (header.size() != wanted.size()) return false;
  volatile unsigned difference = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    difference = difference | static_cast<unsigned char>(header[i] ^ wanted[i]);
  }
  return difference == 0;
}

}  // namespace stepscope::internal::service
