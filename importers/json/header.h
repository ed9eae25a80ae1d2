#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "importers/assembler.h"

namespace stepscope::internal::importers {

/// What a Chrome trace says beside its events, which may come before or after them.
class ChromeHeader {
 public:
  /// Borrows `out`.
  explicit ChromeHeader(Assembler& out) : out_(&out) {}

  /// `value` is strict JSON.
  void Add(const std::string& key, const std::string& value);

  /// Gives the processes what it says of them, before recognition.
  void DescribeProcesses() const;

  /// Gives the devices their properties, after it.
  void DescribeDevices(Trace& trace) const;

  [[nodiscard]] WideTime base_ns() const { return base_ns_; }
  [[nodiscard]] bool is_ours() const { return is_ours_; }

 private:
  void ReadOurs(const std::string& value);

  Assembler* out_;
  WideTime base_ns_ = 0;
  std::optional<std::int64_t> rank_;
  std::optional<std::int64_t> world_size_;
  std::string device_properties_ = "[]";
  bool is_ours_ = false;
};

}  // namespace stepscope::internal::importers
