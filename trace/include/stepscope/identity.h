#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stepscope {

/// A process's place in a distributed job. A member that is empty is not known.
struct Identity {
  /// The same for all ranks of the job, such as the scheduler's number for it.
  std::string job{};

  /// How many times the job had been restarted when this process began.
  std::optional<std::int64_t> attempt{};

  /// From 0 to `world_size` - 1. A child, such as a data loader's worker, has its parent's.
  std::optional<std::int64_t> rank{};

  /// How many ranks the job has.
  std::optional<std::int64_t> world_size{};

  friend bool operator==(const Identity& a, const Identity& b) {
    return a.job == b.job && a.attempt == b.attempt && a.rank == b.rank &&
           a.world_size == b.world_size;
  }
};

}  // namespace stepscope
