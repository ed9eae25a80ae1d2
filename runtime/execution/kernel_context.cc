#include <algorithm>

#include "base/invalid_argument.h"
#include "graph/element_types.h"
#include "graph/limits.h"
#include "runtime/execution/operation.h"
#include "stepscope/kernel.h"

namespace stepscope {

using internal::graph::kMaxListLength;
using internal::runtime::TensorAccess;

KernelContext::KernelContext(internal::runtime::Invocation& invocation)
    : ShapeContext(invocation.operation->node()),
      invocation_(&invocation),
      inputs_(invocation.inputs),
      outputs_(invocation.outputs) {}

const Shape& KernelContext::InputShape(std::size_t index) const { return inputs_[index].shape(); }

PartialShape KernelContext::VariableShape(std::size_t index) const {
  return inputs_[index].variable().shape;
}

Shape KernelContext::Integers(std::size_t index) const {
  const Tensor& tensor = inputs_[index];
  if (tensor.size() > kMaxListLength) {
    throw internal::base::InvalidArgument("its input '{}' has {} elements, and may have at most {}",
                                          node().inputs()[index].arg->name, tensor.size(),
                                          kMaxListLength);
  }
  Shape integers;
  internal::graph::IndexTypes::Dispatch(tensor.dtype(), [&]<typename T>(T /*zero*/) {
    for (const T value : tensor.values<T>()) integers.push_back(value);
  });
  return integers;
}

void KernelContext::SetOutputShape(std::size_t index, const Shape& shape) {
  invocation_->shapes[index].sizes = shape;
}

const Shape& KernelContext::OutputShape(std::size_t index) const {
  const std::optional<Shape>& shape = invocation_->shapes[index].sizes;
  if (!shape) {
    throw Error(ErrorCode::kInternal,
                fmt::format("output {} has no shape; call SetOutputShape() first", index));
  }
  return *shape;
}

Tensor KernelContext::AllocateTemporary(DType dtype, const Shape& shape) {
  Tensor tensor = TensorAccess::Allocate(*invocation_->device->allocator,
                                         invocation_->operation->op_name(), dtype, shape);
  if (invocation_->scope->stats != nullptr)
    invocation_->allocated_bytes += TensorAccess::BytesOf(tensor);
  return tensor;
}

void* KernelContext::AllocateOutputBytes(std::size_t index) {
  outputs_[index] = AllocateTemporary(node().outputs()[index].dtype, OutputShape(index));
  return TensorAccess::BlockOf(outputs_[index])->data;
}

void* KernelContext::ReuseInputForOutput(std::size_t index) {
  for (const Tensor& input : inputs_) {
    if (input.dtype() == node().outputs()[index].dtype && TensorAccess::IsOnlyOwner(input) &&
        input.shape() == OutputShape(index) &&
        TensorAccess::BlockOf(input)->allocator == invocation_->device->allocator) {
      outputs_[index] = input;
      return TensorAccess::BlockOf(input)->data;
    }
  }
  return AllocateOutputBytes(index);
}

void KernelContext::ParallelForRanges(std::int64_t count, std::int64_t cost,
                                      const std::function<void(std::int64_t, std::int64_t)>& body) {
  // A shard must take longer than waking a thread does.
  constexpr std::int64_t kLeastShardCost = 1 << 18;
  if (count <= 0) return;
  internal::runtime::ThreadPool& pool =
      invocation_->operation->environment().engine->intra_op_pool();
  std::int64_t total = 0;
  const std::int64_t worthwhile =
      __builtin_mul_overflow(count, cost, &total) ? count : total / kLeastShardCost;
  const std::int64_t threads = pool.threads() + 1;
  const std::int64_t shards = std::min({count, worthwhile, threads});
  if (shards <= 1) return body(0, count);
  pool.ParallelFor(node().name(), count, shards, body);
}

void* KernelContext::FindState(const std::function<std::shared_ptr<void>()>& make) {
  return invocation_->operation->FindState(make);
}

}  // namespace stepscope
