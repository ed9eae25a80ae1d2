// Logical devices, and the partial names that choose among them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/tensors/tensor_access.h"
#include "stepscope/context.h"

namespace stepscope::internal::runtime {

struct Device {
  [[nodiscard]] const std::string& name() const { return allocator->device(); }

  /// Whether an op here can read the tensor with no copy.
  [[nodiscard]] bool Reaches(const Tensor& tensor) const {
    const Block* const block = TensorAccess::BlockOf(tensor);
    return block == nullptr || block->allocator == allocator || block->variable != nullptr ||
           block->list != nullptr || (index == 0 && block->allocator->device().empty());
  }

  /// A copy in this device's memory, under a span of its own.
  [[nodiscard]] Tensor CopyIn(const Tensor& tensor, const OpName& op_name) const;

  std::size_t index;
  std::shared_ptr<Allocator> allocator;
};

/// A device's name taken apart. A part that is empty matches anything.
struct DeviceName {
  /// From "/job:localhost/replica:0/task:0/device:CPU:1", any parts of it, "/cpu:1" or "CPU:1".
  /// Throws Error for anything else.
  static DeviceName Parse(std::string_view text);

  /// This, with the parts that it lacks taken from `outer`.
  [[nodiscard]] DeviceName Within(const DeviceName& outer) const;
  [[nodiscard]] std::string ToString() const;

  std::string job;
  std::string replica;
  std::string task;
  std::string type;
  std::string index;
};

class DeviceSet {
 public:
  explicit DeviceSet(std::vector<VirtualDevice> shares);

  /// The first that matches. If none does, the very first if `soft`; otherwise it throws Error.
  [[nodiscard]] const Device& Find(const DeviceName& name, bool soft) const;

  [[nodiscard]] const std::vector<Device>& all() const { return devices_; }

 private:
  std::vector<Device> devices_;
};

}  // namespace stepscope::internal::runtime
