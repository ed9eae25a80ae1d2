// What the runtime tells other programs about itself, as plain data that encode.cc serializes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// The ops inside calls are listed under their device's name with this ending.
inline constexpr const char* kInsideCallsSuffix = "/functions";
/// The name of a node on this device says how many records there was no room for.
inline constexpr const char* kDroppedDevice = "/dropped";

/// One execution of one node.
struct NodeRecord {
  struct Output {
    DType dtype;
    Shape shape;
    std::int64_t bytes;
    std::string allocator;
    std::uint64_t address;
  };

  std::string device;
  std::string name;
  std::string label;  ///< "name = Op(input, input)", which TensorFlow's timeline takes apart.
  std::int64_t start_unix_ns = 0;
  std::int64_t duration_ns = 0;
  std::uint32_t thread = 0;
  std::string allocator{};
  std::int64_t allocated_bytes = 0;         ///< All that it took.
  std::int64_t kept_bytes = 0;              ///< The part of that which is in its outputs.
  std::int64_t allocator_bytes_in_use = 0;  ///< When it ended.
  std::vector<Output> outputs{};
};

struct RunRecord {
  std::vector<NodeRecord> nodes;
  std::vector<std::shared_ptr<const Graph>> graphs;
  std::vector<std::shared_ptr<const Graph>> function_graphs;
};

/// As TensorFlow's RunMetadata.
STEPSCOPE_API std::string SerializeRunMetadata(const RunRecord& record);

/// A kernel, less its code.
struct KernelRecord {
  std::string op;
  std::string type_attr;  ///< Empty if it takes any types.
  std::vector<DType> types;
};

/// As TensorFlow's KernelList.
STEPSCOPE_API std::string SerializeKernels(std::span<const KernelRecord> kernels);

}  // namespace stepscope::internal::graph
