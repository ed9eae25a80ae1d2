#pragma once

#include <string>

namespace stepscope::internal::service {

struct Address {
  /// Takes HOST:PORT, [IPv6]:PORT, and :PORT or PORT for loopback. Throws Error.
  static Address Parse(const std::string& text);

  [[nodiscard]] std::string ToString() const;

  /// Only "localhost" and numbers count: what another name stands for can change.
  [[nodiscard]] bool IsLoopback() const;

  /// With the number that its host stands for. Throws Error.
  [[nodiscard]] Address Resolved() const;

  /// Throws the Error, with the system's reason, that listening here would end in. The libraries
  /// that do listen give no reason. For a resolved address.
  void CheckFree() const;

  std::string host;
  int port = 0;
};

}  // namespace stepscope::internal::service
