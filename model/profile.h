// All that the views are made from. It mirrors tfprof's ProfileProto, so a saved one loses nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/cost/costs.h"
#include "stepscope/string_table.h"

namespace stepscope::internal::model {

inline constexpr std::int64_t kLargestFigure = std::numeric_limits<std::int64_t>::max();
inline constexpr std::string_view kTrainableTag = "_trainable_variables";

/// Of figures, which are never negative.
inline std::int64_t CappedSum(std::int64_t a, std::int64_t b) {
  return a > kLargestFigure - b ? kLargestFigure : a + b;
}
inline std::int64_t CappedProduct(std::int64_t a, std::int64_t b) {
  return b != 0 && a > kLargestFigure / b ? kLargestFigure : a * b;
}

/// 0 if a size is unknown.
inline std::int64_t ElementsIn(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape)
    count = CappedProduct(count, std::max<std::int64_t>(size, 0));
  return count;
}

/// Devices are named in lower case.
inline bool IsGpu(std::string_view device) { return device.find("gpu") != std::string_view::npos; }

/// Whether it stands for all of a GPU's streams, and so has each of its kernels once.
inline bool SumsStreams(std::string_view device) {
  return device.find("stream:all") != std::string_view::npos;
}

/// One node in one step. Times are microseconds.
struct NodeStep {
  struct Execution {
    StringId device;
    bool on_accelerator;
    std::int64_t start;
    std::int64_t micros;
  };

  struct Output {
    std::int64_t slot = 0;
    std::int64_t bytes = 0;
    std::int64_t address = 0;
  };

  /// Of one run.
  struct Memory {
    std::int64_t time = 0;
    std::int64_t temp = 0;
    std::int64_t persistent = 0;
    std::int64_t requested = 0;
    std::int64_t peak = 0;
    std::int64_t residual = 0;
    std::int64_t output = 0;
    std::int64_t allocator_in_use = 0;
    std::vector<Output> outputs{};
  };

  struct Allocation {
    std::int64_t time;
    std::int64_t bytes;  ///< Negative when they are freed.
  };

  std::int64_t run_count = 0;
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::vector<Execution> executions;
  std::vector<Memory> memory;
  std::vector<Allocation> allocations;
};

struct StackFrame {
  StringId file = 0;
  StringId function = 0;
  std::int32_t line = 0;
};

/// As in tfprof, a scalar's shape is [1], and one of unknown rank is empty.
struct ProfileNode {
  std::string name;
  StringId op = 0;
  StringId device = 0;  ///< The first that ran it.
  StringId data_format = 0;
  std::vector<StringId> types{};  ///< Its op, its device and its tags.
  std::vector<graph::Endpoint> inputs{};
  Shape shape{};
  std::vector<Shape> output_shapes{};
  std::int64_t flops = 0;  ///< Of one run.
  std::int64_t bytes = 0;  ///< That one run reads and writes.
  graph::Uncounted uncounted = graph::Uncounted::kNo;
  std::vector<StackFrame> stack{};  ///< The outermost first.
  std::map<std::int64_t, NodeStep> steps{};

  void AddType(StringId type) {
    if (std::ranges::find(types, type) == types.end()) types.push_back(type);
  }
};

class Profile {
 public:
  Profile() = default;
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// The name must be new.
  ProfileNode& Add(std::string name, std::string_view op) {
    ProfileNode& node = nodes.emplace_back(ProfileNode{.name = std::move(name)});
    node.op = strings.Intern(op);
    node.AddType(node.op);
    index_.emplace(node.name, nodes.size() - 1);
    return node;
  }

  [[nodiscard]] std::optional<std::size_t> Find(std::string_view name) const {
    const auto found = index_.find(name);
    return found == index_.end() ? std::nullopt : std::optional(found->second);
  }

  std::deque<ProfileNode> nodes;
  StringTable strings;
  std::set<std::int64_t> steps;
  bool misses_streams = false;  ///< A GPU ran ops, and none of its kernels was recorded.

  /// Warnings for every report, and for those that select these figures.
  std::vector<std::string> notes;
  std::vector<std::string> parameter_notes;
  std::vector<std::string> flop_notes;

 private:
  std::unordered_map<std::string_view, std::size_t> index_;
};

}  // namespace stepscope::internal::model
