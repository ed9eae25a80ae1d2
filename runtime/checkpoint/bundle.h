// What reading and writing a checkpoint share: the names of its files, and its index.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/checkpoint/table.h"

namespace stepscope::internal::runtime {

inline constexpr int kBundleVersion = 1;

/// The file, beside some checkpoints, that names the latest.
inline constexpr std::string_view kLatestFile = "checkpoint";

inline std::string IndexPath(const std::string& prefix) { return prefix + ".index"; }
std::string DataPath(const std::string& prefix, std::int64_t shard, std::int64_t shards);

struct BundleIndex {
  /// Throws Error.
  static BundleIndex Load(const std::string& prefix);

  std::int64_t shards;
  Table entries;  ///< Serialized, by the name of a tensor or the key of a slice.
};

}  // namespace stepscope::internal::runtime
