#include "runtime/kernels/fusion.h"

#include <string_view>
#include <utility>

#include "runtime/execution/operation.h"

namespace stepscope::internal::runtime {

std::optional<Finish> FinishFor(const CheckedNode& node, std::size_t input) {
  constexpr std::pair<std::string_view, Finish> kOps[] = {
      {"Add", Finish::kAdd},        {"AddV2", Finish::kAdd},           {"BiasAdd", Finish::kAdd},
      {"Sub", Finish::kSubtract},   {"Mul", Finish::kMultiply},        {"Relu", Finish::kRelu},
      {"Relu6", Finish::kRelu6},    {"LeakyRelu", Finish::kLeakyRelu}, {"Tanh", Finish::kTanh},
      {"Sigmoid", Finish::kSigmoid}};
  const std::string& op = node.op().name;
  if (input != 0 && (op == "BiasAdd" || op == "Sub")) return std::nullopt;
  if (op == "BiasAdd" && node.Attr("data_format").AsString() != "NHWC") return std::nullopt;
  for (const auto& [name, finish] : kOps) {
    if (name == op) return finish;
  }
  return std::nullopt;
}

template <typename T>
Finishing<T> TakeOnFusedOps(KernelContext& context, const T* out) {
  const Shape& shape = context.OutputShape(0);
  Finishing<T> finishing{.origin = out, .width = shape.back()};
  Fusion* const fusion = Invocation::Of(context).fusion;
  if (fusion == nullptr || !std::is_floating_point_v<T>) return finishing;
  for (const Fusion::Op& op : std::span(fusion->ops).first(fusion->count)) {
    typename Finishing<T>::Step step{.finish = op.finish};
    if (op.finish == Finish::kLeakyRelu)
      step.slope = static_cast<T>(op.node->Attr("alpha").AsFloat());
    if (const Tensor* const operand = op.operand) {
      if (operand->dtype() != DTypeOf<T>() || operand->shape().size() > shape.size()) break;
      step.operand = operand->values<T>().data();
      step.is_scalar = operand->size() == 1;
      step.row_stride = !step.is_scalar && operand->shape() == shape ? shape.back() : 0;
      const bool is_row = !step.is_scalar && operand->size() == shape.back() &&
                          operand->shape().back() == shape.back();
      if (!step.is_scalar && !is_row && step.row_stride == 0) break;
    }
    finishing.steps[finishing.count++] = step;
    if (IsFinal(op.finish)) break;
  }
  fusion->done = finishing.count;
  return finishing;
}

template Finishing<float> TakeOnFusedOps(KernelContext&, const float*);
template Finishing<double> TakeOnFusedOps(KernelContext&, const double*);
template Finishing<std::int32_t> TakeOnFusedOps(KernelContext&, const std::int32_t*);
template Finishing<std::int64_t> TakeOnFusedOps(KernelContext&, const std::int64_t*);

}  // namespace stepscope::internal::runtime
