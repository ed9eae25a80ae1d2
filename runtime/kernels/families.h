// The built-in kernels, a family to a file.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/element_types.h"
#include "stepscope/kernel.h"

namespace stepscope::internal::runtime {

/// A KernelDef that can be a constant.
struct BuiltInKernel {
  std::string_view op;
  void (*compute)(KernelContext&);
  std::string_view type_attr{};
  std::span<const DType> types{};
  KernelCost cost = KernelCost::kBySize;
};

template <typename Types>
constexpr BuiltInKernel For(std::string_view op, void (*compute)(KernelContext&),
                            std::string_view type_attr = "T") {
  return {.op = op, .compute = compute, .type_attr = type_attr, .types = Types::kMembers};
}

/// For a kernel that does not look at elements, and so takes any type.
constexpr BuiltInKernel Trivial(std::string_view op, void (*compute)(KernelContext&)) {
  return {.op = op, .compute = compute, .cost = KernelCost::kTrivial};
}

std::span<const BuiltInKernel> ArrayKernels();
std::span<const BuiltInKernel> CallKernels();
std::span<const BuiltInKernel> ConvolutionKernels();
std::span<const BuiltInKernel> ElementwiseKernels();
std::span<const BuiltInKernel> ListKernels();
std::span<const BuiltInKernel> MatrixKernels();
std::span<const BuiltInKernel> NormalizationKernels();
std::span<const BuiltInKernel> PoolingKernels();
std::span<const BuiltInKernel> RandomKernels();
std::span<const BuiltInKernel> ReductionKernels();
std::span<const BuiltInKernel> VariableKernels();

/// The kernel of a node whose op is a function.
void CallFunction(KernelContext& context);

/// Sets output 0 to the slices of `params` at the indices in input 1.
void Gather(KernelContext& context, const Tensor& params, std::int64_t axis,
            std::int64_t batch_rank);

/// Sets an output of int32 or int64. Throws Error for a value that does not fit.
void SetIntegers(KernelContext& context, std::size_t output, const Shape& values);

/// The sum along the axes at which `reduced` holds 1, which are kept with size 1.
Tensor SumAlong(KernelContext& context, const Tensor& input, const Shape& reduced);

/// The type of a node's first output, which chooses the code of most kernels.
inline DType ResultType(const KernelContext& context) { return context.node().outputs()[0].dtype; }

template <typename T>
const T* InputData(const KernelContext& context, std::size_t input) {
  return context.input(input).values<T>().data();
}

}  // namespace stepscope::internal::runtime
