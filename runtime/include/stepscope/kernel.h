// The code that computes an op, and how to add ops of your own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/op_def.h"
#include "stepscope/tensor.h"

namespace stepscope {

namespace internal::runtime {
struct Invocation;
class Operation;
}  // namespace internal::runtime

/// One execution of a node. The inputs are of the signature's types, and the shape function has
/// accepted them. A kernel must give every output a value, or throw Error.
class STEPSCOPE_API KernelContext final : public ShapeContext {
 public:
  [[nodiscard]] const Tensor& input(std::size_t index) const { return inputs_[index]; }

  /// The input itself, which is empty afterwards.
  Tensor TakeInput(std::size_t index) { return std::move(inputs_[index]); }

  /// Gives an output new, uninitialised elements, in the shape that was last set for it.
  template <typename T>
  std::span<T> AllocateOutput(std::size_t index) {
    AllocateOutputBytes(index);
    return outputs_[index].mutable_values<T>();
  }
  void* AllocateOutputBytes(std::size_t index);

  /// The same, but takes the memory of an input of this size and type if nothing else needs it.
  /// That input can still be read, so read each element before writing the one in its place.
  void* ReuseInputForOutput(std::size_t index);

  void SetOutput(std::size_t index, Tensor tensor) { outputs_[index] = std::move(tensor); }

  /// Uninitialised memory on the node's device, counted against the node. Thread-safe.
  Tensor AllocateTemporary(DType dtype, const Shape& shape);

  /// Calls `body(first, last)` for ranges that cover 0 up to `count`, on several threads if that
  /// pays. `cost` is about how many additions one item is worth.
  template <typename Body>
  void ParallelFor(std::int64_t count, std::int64_t cost, const Body& body) {
    ParallelForRanges(count, cost, std::cref(body));
  }

  /// What this node keeps between its executions. `make()` gives a shared_ptr to it, the first
  /// time. Several executions may use it at once.
  template <typename Make>
  auto& State(const Make& make) {
    return *static_cast<typename decltype(make())::element_type*>(FindState(std::cref(make)));
  }

  [[nodiscard]] const Shape& InputShape(std::size_t index) const override;
  [[nodiscard]] PartialShape VariableShape(std::size_t index) const override;
  [[nodiscard]] Shape Integers(std::size_t index) const override;
  void SetOutputShape(std::size_t index, const Shape& shape) override;
  [[nodiscard]] const Shape& OutputShape(std::size_t index) const override;

 private:
  friend struct internal::runtime::Invocation;
  friend class internal::runtime::Operation;

  explicit KernelContext(internal::runtime::Invocation& invocation);

  void ParallelForRanges(std::int64_t count, std::int64_t cost,
                         const std::function<void(std::int64_t, std::int64_t)>& body);
  void* FindState(const std::function<std::shared_ptr<void>()>& make);

  internal::runtime::Invocation* invocation_;
  std::span<Tensor> inputs_;
  std::span<Tensor> outputs_;
};

/// How long a kernel takes, which decides whether other work is handed to other threads meanwhile.
enum class KernelCost : std::uint8_t { kUnknown, kBySize, kTrivial };

struct KernelDef {
  /// It may be called from several threads at once. On x86-64 its arithmetic takes and gives
  /// subnormal numbers as zero.
  std::function<void(KernelContext&)> compute;

  /// It serves nodes whose attribute `type_attr` is among `types`; with no attribute, all nodes.
  std::string type_attr{};
  std::vector<DType> types{};

  KernelCost cost = KernelCost::kUnknown;
};

/// Defines an op for the whole process, with its kernels. Throws Error if its name is taken or a
/// kernel does not suit it.
STEPSCOPE_API void RegisterOp(const OpSpec& op, std::vector<KernelDef> kernels);

/// In the order in which they are tried. Empty if there is no such op.
STEPSCOPE_API std::span<const KernelDef> KernelsOf(std::string_view op);

/// What the built-in kernels use on this processor: "avx512", "avx2" or "baseline". The environment
/// variable STEPSCOPE_MAX_ISA can name a lesser one.
STEPSCOPE_API std::string_view KernelInstructionSet();

/// TensorFlow's KernelList, serialized: the kernels of the op called `name`, or all.
STEPSCOPE_API std::string SerializeKernelList(std::string_view name = {});

}  // namespace stepscope
