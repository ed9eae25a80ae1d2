// Variables and optimisers. One kernel serves both kinds of variable, since both arrive as handles.
#include <algorithm>
#include <cmath>
#include <mutex>
#include <vector>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/families.h"
#include "runtime/tensors/variable.h"

namespace stepscope::internal::runtime {
namespace {

// The shared_name by which TensorFlow asks for a new variable each time.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

void MakeHandle(KernelContext& context) {
  const Operation& operation = *Invocation::Of(context).operation;
  const Device& device = operation.device();
  const std::string& shared_name = context.Attr("shared_name").AsString();
  const DType dtype = context.Attr("dtype").AsType();
  const auto make = [&](const std::string& name) {
    return std::make_shared<Variable>(VariableInfo{name, dtype, context.Attr("shape").AsShape()},
                                      device);
  };
  const AttrValue* const debug_name = context.node().FindAttr("debug_name");
  if (debug_name != nullptr &&
      (shared_name == kAnonymous || (shared_name.empty() && operation.is_eager()))) {
    const std::string& name = debug_name->AsString();
    return context.SetOutput(
        0, TensorAccess::MakeHandle(*device.allocator, make(name.empty() ? "(anonymous)" : name)));
  }
  context.SetOutput(0, context.State([&] {
    std::shared_ptr<Variable> variable = operation.environment().variables.Share(
        context.Attr("container").AsString(),
        make(shared_name.empty() ? context.node().name() : shared_name));
    if (variable->info().dtype != dtype) {
      throw base::InvalidArgument("variable '{}' is already there, and is {}",
                                  variable->info().name, ToString(variable->info().dtype));
    }
    Allocator& home = *variable->device().allocator;
    return std::make_shared<Tensor>(TensorAccess::MakeHandle(home, std::move(variable)));
  }));
}

Variable& VariableAt(const KernelContext& context, std::size_t input, DType dtype) {
  Variable& variable = VariableOf(context.input(input));
  if (variable.info().dtype != dtype) {
    throw base::InvalidArgument("variable '{}' is {}, not {}", variable.info().name,
                                ToString(variable.info().dtype), ToString(dtype));
  }
  return variable;
}

// The ops of reference variables give the variable again.
void PassOnVariable(KernelContext& context) {
  if (context.output_count() > 0) context.SetOutput(0, context.input(0));
}

void IsInitialized(KernelContext& context) {
  bool& answer = context.AllocateOutput<bool>(0)[0];
  Variable& variable = VariableOf(context.input(0));
  const base::MutexLock lock(variable.mutex());
  answer = variable.initialized();
}

void Read(KernelContext& context) {
  context.SetOutput(0, VariableAt(context, 0, ResultType(context)).Read());
}

void ShapeOfVariable(KernelContext& context) {
  const Shape shape = VariableOf(context.input(0)).Read().shape();
  context.SetOutputShape(0, {shape.rank()});
  SetIntegers(context, 0, shape);
}

void GatherFromVariable(KernelContext& context) {
  std::int64_t batch_rank = context.Attr("batch_dims").AsInt();
  if (batch_rank < 0) batch_rank += context.InputShape(1).rank();
  Gather(context, VariableAt(context, 0, ResultType(context)).Read(), batch_rank, batch_rank);
}

[[noreturn]] void RefuseShape(const Shape& given, const Variable& variable,
                              const PartialShape& shape) {
  throw base::InvalidArgument("shape {} does not suit variable '{}' of shape {}", ToString(given),
                              variable.info().name, ToString(shape));
}

void Assign(KernelContext& context) {
  const Tensor& value = context.input(1);
  Variable& variable = VariableAt(context, 0, value.dtype());
  const base::MutexLock lock(variable.mutex());
  const PartialShape shape =
      variable.initialized() ? PartialShape{variable.value().shape()} : variable.info().shape;
  if (context.Attr("validate_shape").AsBool() && !shape.Admits(value.shape())) {
    RefuseShape(value.shape(), variable, shape);
  }
  variable.Set(value);
  PassOnVariable(context);
}

// Locks the variables that are the first inputs, and makes their elements ready to be changed by
// the tensor in the input `change`.
class Update {
 public:
  Update(KernelContext& context, std::size_t variable_count, std::size_t change)
      : context_(&context), change_(&context.input(change)) {
    std::vector<Variable*> variables;
    variables.reserve(variable_count);
    for (std::size_t i = 0; i < variable_count; ++i)
      variables.push_back(&VariableAt(context, i, dtype()));
    // One order for all threads, so that none deadlocks.
    std::vector<Variable*> in_order = variables;
    std::ranges::sort(in_order);
    if (std::ranges::adjacent_find(in_order) != in_order.end()) {
      throw base::InvalidArgument("it is given the same variable twice");
    }
    for (Variable* const variable : in_order) locks_.emplace_back(variable->mutex());
    for (Variable* const variable : variables) elements_.push_back(Unshare(*variable));
    PassOnVariable(context);
  }

  [[nodiscard]] DType dtype() const { return change_->dtype(); }

  template <typename T>
  [[nodiscard]] T* Elements(std::size_t variable) const {
    return static_cast<T*>(elements_[variable]);
  }

  template <typename T>
  [[nodiscard]] T Scalar(std::size_t input) const {
    if (!context_->InputShape(input).empty()) {
      throw base::InvalidArgument("its input '{}' must be a scalar, not {}",
                                  context_->node().inputs()[input].arg->name,
                                  ToString(context_->InputShape(input)));
    }
    return *InputData<T>(*context_, input);
  }

  // Calls step(index, element of the change).
  template <typename T, typename Step>
  void ForEach(const Step& step) const {
    const T* const change = change_->values<T>().data();
    context_->ParallelFor(
        change_->size(), std::ssize(elements_), [&](std::int64_t first, std::int64_t last) {
          const Step own = step;  // no store can change a copy, so the loop vectorises
#ifndef __clang__
#pragma GCC ivdep  // the variables and the change share no memory
#endif
          for (std::int64_t i = first; i < last; ++i) own(i, change[i]);
        });
  }

 private:
  void* Unshare(Variable& variable) const STEPSCOPE_REQUIRES(variable.mutex()) {
    Tensor& value = variable.value();
    if (value.shape() != change_->shape()) RefuseShape(change_->shape(), variable, {value.shape()});
    if (!TensorAccess::IsOnlyOwner(value)) {
      Tensor copy = context_->AllocateTemporary(value.dtype(), value.shape());
      value.bytes().copy(static_cast<char*>(copy.mutable_data()), value.bytes().size());
      value = std::move(copy);
    }
    return value.mutable_data();
  }

  KernelContext* context_;
  const Tensor* change_;
  std::vector<std::unique_lock<std::mutex>> locks_;  // a MutexLock cannot be put in a vector
  std::vector<void*> elements_;
};

template <int Sign>
void Accumulate(KernelContext& context) {
  const Update update(context, 1, 1);
  graph::NumberTypes::Dispatch(update.dtype(), [&]<typename T>(T /*zero*/) {
    update.ForEach<T>(
        [value = update.Elements<T>(0)](std::int64_t i, T change) { value[i] += Sign * change; });
  });
}

void GradientDescent(KernelContext& context) {
  const Update update(context, 1, 2);
  graph::FloatTypes::Dispatch(update.dtype(), [&]<typename T>(T /*zero*/) {
    T* const value = update.Elements<T>(0);
    const T rate = update.Scalar<T>(1);
    update.ForEach<T>([=](std::int64_t i, T gradient) { value[i] -= rate * gradient; });
  });
}

void Momentum(KernelContext& context) {
  const Update update(context, 2, 3);
  const bool nesterov = context.Attr("use_nesterov").AsBool();
  graph::FloatTypes::Dispatch(update.dtype(), [&]<typename T>(T /*zero*/) {
    T* const value = update.Elements<T>(0);
    T* const velocity = update.Elements<T>(1);
    const T rate = update.Scalar<T>(2);
    const T momentum = update.Scalar<T>(4);
    update.ForEach<T>([=](std::int64_t i, T gradient) {
      velocity[i] = (velocity[i] * momentum) + gradient;
      value[i] -= rate * (nesterov ? gradient + (velocity[i] * momentum) : velocity[i]);
    });
  });
}

void Adam(KernelContext& context) {
  const Update update(context, 3, 9);
  const bool nesterov = context.Attr("use_nesterov").AsBool();
  graph::FloatTypes::Dispatch(update.dtype(), [&]<typename T>(T /*zero*/) {
    T* const value = update.Elements<T>(0);
    T* const mean = update.Elements<T>(1);
    T* const square = update.Elements<T>(2);
    const T rate =
        update.Scalar<T>(5) * std::sqrt(1 - update.Scalar<T>(4)) / (1 - update.Scalar<T>(3));
    const T beta1 = update.Scalar<T>(6);
    const T beta2 = update.Scalar<T>(7);
    const T epsilon = update.Scalar<T>(8);
    // A test of `nesterov` in the loop would keep it from being vectorised.
    const auto step = [&](auto direction) {
      update.ForEach<T>([=](std::int64_t i, T gradient) {
        mean[i] += (gradient - mean[i]) * (1 - beta1);
        square[i] += ((gradient * gradient) - square[i]) * (1 - beta2);
        value[i] -= direction(gradient, mean[i]) * rate / (std::sqrt(square[i]) + epsilon);
      });
    };
    if (nesterov)
      return step([=](T gradient, T m) { return (gradient * (1 - beta1)) + (m * beta1); });
    step([](T /*gradient*/, T m) { return m; });
  });
}

constexpr BuiltInKernel kVariableKernels[] = {
    {"VariableV2", MakeHandle, "dtype", graph::AllTypes::kMembers, KernelCost::kTrivial},
    {"VarHandleOp", MakeHandle, "dtype", graph::AllTypes::kMembers, KernelCost::kTrivial},
    Trivial("IsVariableInitialized", IsInitialized),
    Trivial("VarIsInitializedOp", IsInitialized),
    Trivial("ReadVariableOp", Read),
    Trivial("VariableShape", ShapeOfVariable),
    Trivial("Assign", Assign),
    Trivial("AssignVariableOp", Assign),
    For<graph::AllTypes>("ResourceGather", GatherFromVariable, "dtype"),
    For<graph::NumberTypes>("AssignAdd", Accumulate<1>),
    For<graph::NumberTypes>("AssignSub", Accumulate<-1>),
    For<graph::NumberTypes>("AssignAddVariableOp", Accumulate<1>, "dtype"),
    For<graph::NumberTypes>("AssignSubVariableOp", Accumulate<-1>, "dtype"),
    For<graph::FloatTypes>("ApplyGradientDescent", GradientDescent),
    For<graph::FloatTypes>("ApplyMomentum", Momentum),
    For<graph::FloatTypes>("ApplyAdam", Adam),
    For<graph::FloatTypes>("ResourceApplyGradientDescent", GradientDescent),
    For<graph::FloatTypes>("ResourceApplyMomentum", Momentum),
    For<graph::FloatTypes>("ResourceApplyAdam", Adam),
};

}  // namespace

std::span<const BuiltInKernel> VariableKernels() { return kVariableKernels; }

}  // namespace stepscope::internal::runtime
