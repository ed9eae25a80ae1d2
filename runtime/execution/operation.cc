#include "runtime/execution/operation.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <new>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/inference.h"
#include "graph/nodes.h"
#include "runtime/execution/flush_subnormals.h"
#include "runtime/execution/metrics.h"
#include "runtime/execution/node_error.h"
#include "runtime/execution/run_stats.h"
#include "stepscope/gradients.h"

namespace stepscope::internal::runtime {
namespace {

constexpr int kOpLevel = 2;

// An op that reads and writes this much takes some microseconds.
constexpr std::int64_t kCostlyBytes = 128 << 10;

// XProf takes a span for an op only if its name starts with a letter or digit.
std::string_view WithoutLeadingUnderscores(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size() - 1));
}

std::string LabelOf(const Node& node, const std::string& prefix) {
  std::string inputs;
  for (const TensorName& input : node.inputs) {
    if (input.node.empty()) continue;
    inputs += fmt::format("{}{}{}", inputs.empty() ? "" : ", ", prefix,
                          input.output == 0 ? input.node : input.ToString());
  }
  return fmt::format("{}{} = {}({})", prefix, node.name, node.op, inputs);
}

std::string GradientOf(const Node& node, const std::string& prefix) {
  const std::string_view forward = ForwardNodeOf(node);
  return forward.empty() ? "" : prefix + std::string(forward);
}

bool CallsFunctions(const OpDef& op) {
  return FindOp(op.name) == nullptr ||
         std::ranges::count(op.attrs, AttrKind::kFunction, &AttrDef::kind) > 0;
}

const Device& Place(const Node& node, const Site& site) {
  if (node.device.empty()) return *site.device;
  const Engine& engine = *site.environment->engine;
  DeviceName name = DeviceName::Parse(node.device);
  if (name.type.empty() && name.index.empty()) name.index = std::to_string(site.device->index);
  return engine.devices().Find(name, engine.soft_placement);
}

std::int64_t BytesOf(std::span<const Tensor> tensors) {
  std::int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += TensorAccess::BytesOf(tensor);
  return bytes;
}

// Gives the span the inputs' shapes, as "[2,3];[3]", without allocating.
void AddShapes(Span& span, std::span<const Tensor> inputs) {
  constexpr std::ptrdiff_t kMostDigits = 20;
  constexpr std::ptrdiff_t kRoomForOneMore = kMostDigits + 8;
  std::array<char, 256> text;
  char* out = text.data();
  const auto is_full = [&] { return text.end() - out < kRoomForOneMore; };
  for (const Tensor& input : inputs) {
    if (is_full()) break;
    if (out != text.data()) *out++ = ';';
    *out++ = '[';
    for (const std::int64_t size : input.shape()) {
      if (is_full()) break;
      if (out[-1] != '[') *out++ = ',';
      out = std::to_chars(out, out + kMostDigits, size).ptr;
    }
    *out++ = ']';
  }
  if (is_full()) out = std::fill_n(out, 3, '.');
  span.Arg("shapes", std::string_view(text.data(), out));
}

}  // namespace

Operation::Operation(const Node& node, std::shared_ptr<const OpDef> op, const Site& site)
    : op_(std::move(op)),
      node_(graph::CheckNode(site.prefix + node.name, *op_, node.attrs, node.inputs.size())),
      kernel_(&FindKernel(node_)),
      environment_(site.environment),
      device_(&Place(node, site)),
      callee_(site.callee),
      is_eager_(site.is_eager),
      calls_functions_(CallsFunctions(*op_)),
      follows_variable_(!calls_functions_ && !op_->inputs.empty() && !node.inputs.empty() &&
                        (op_->inputs[0].is_ref || op_->inputs[0].type == DType::kResource)),
      op_name_(std::make_shared<std::string>(node_.name())),
      span_name_(fmt::format("{}:{}", WithoutLeadingUnderscores(node_.name()), node.op)),
      label_(LabelOf(node, site.prefix)),
      gradient_of_(GradientOf(node, site.prefix)),
      executions_(
          RuntimeMetrics::Get().ops.Cell({FindOp(node.op) == nullptr ? "(function)" : node.op})),
      is_costly_(kernel_->cost != KernelCost::kTrivial) {}

const Device& Operation::DeviceFor(std::span<const Tensor> inputs) const {
  const Block* const block = follows_variable_ ? TensorAccess::BlockOf(inputs[0]) : nullptr;
  return block != nullptr && block->variable != nullptr ? block->variable->device() : *device_;
}

void Operation::Run(std::span<Tensor> inputs, Workspace& workspace, const RunScope& scope,
                    const FusedRole& role) {
  try {
    Invoke(inputs, workspace, scope, role);
  } catch (const std::exception&) {
    workspace.outputs.clear();
    Rethrow();
  }
}

void Operation::Invoke(std::span<Tensor> inputs, Workspace& workspace, const RunScope& scope,
                       const FusedRole& role) {
  const std::size_t output_count = node_.outputs().size();
  if (workspace.outputs.size() < output_count) {
    workspace.outputs.resize(output_count);
    workspace.shapes.resize(output_count);
  }
  Invocation invocation{.operation = this,
                        .scope = &scope,
                        .device = &DeviceFor(inputs),
                        .inputs = inputs,
                        .outputs = std::span(workspace.outputs).first(output_count),
                        .shapes = std::span(workspace.shapes).first(output_count),
                        .fusion = role.followers};
  for (PartialShape& shape : invocation.shapes) shape.sizes.reset();
  BringInputs(inputs, *invocation.device, scope.policy);
  const std::int64_t input_bytes = BytesOf(inputs);

  const std::int64_t start_ns = scope.stats == nullptr ? 0 : RunStats::Now();
  Span span(span_name_, kOpLevel);
  KernelContext context(invocation);
  if (op_->shapes != nullptr) op_->shapes(context);
  if (span.recording()) Describe(span, context, role);
  if (role.done_by != nullptr) {
    context.SetOutput(0, context.TakeInput(role.result_input));
  } else if (calls_functions_) {
    // Its ops flush for themselves, and between them the user's callbacks may run.
    kernel_->compute(context);
  } else {
    WithSubnormalsFlushed([&] { kernel_->compute(context); });
  }
  CheckOutputs(invocation.outputs);
  const std::int64_t bytes = input_bytes + BytesOf(invocation.outputs);
  span.Arg("bytes", bytes).End();

  executions_.IncreaseBy(1);
  if (kernel_->cost == KernelCost::kBySize && is_costly() != (bytes >= kCostlyBytes)) {
    is_costly_.store(bytes >= kCostlyBytes, std::memory_order_relaxed);
  }
  if (scope.stats != nullptr) Record(invocation, start_ns);
}

void Operation::Describe(Span& span, const KernelContext& context, const FusedRole& role) const {
  AddShapes(span, Invocation::Of(context).inputs);
  if (op_->flops != nullptr) span.Arg("flops", op_->flops(context));
  if (role.done_by != nullptr) span.Arg("fused_into", role.done_by->node().name());
  if (!gradient_of_.empty()) span.Arg("gradient_of", gradient_of_);
}

void Operation::BringInputs(std::span<Tensor> inputs, const Device& device,
                            PlacementPolicy policy) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = inputs[i];
    const CheckedNode::Port& port = node_.inputs()[i];
    if (port.arg->is_ref) {
      if (input.dtype() != DType::kResource) {
        throw base::InvalidArgument("its input '{}' must be a variable", port.arg->name);
      }
      graph::CheckInputType(node_, i, input.variable().dtype);
    } else if (input.dtype() != port.dtype) {
      graph::CheckInputType(node_, i, input.dtype());
    }
    if (calls_functions_ || device.Reaches(input)) continue;

    if (policy != PlacementPolicy::kSilent) {
      const std::string where =
          fmt::format("its input '{}' is on {}, and it runs on {}", port.arg->name,
                      TensorAccess::BlockOf(input)->allocator->name(), device.allocator->name());
      if (policy == PlacementPolicy::kWarn) {
        environment_->engine->Log(
            fmt::format("op '{}': {}, so the input is copied", op_->name, where));
      } else if (policy == PlacementPolicy::kExplicit || input.dtype() != DType::kInt32) {
        throw base::InvalidArgument("{}; use CopyToDevice(), or another placement policy", where);
      }
    }
    input = device.CopyIn(input, op_name_);
  }
}

void Operation::CheckOutputs(std::span<const Tensor> outputs) const {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const CheckedNode::Port& port = node_.outputs()[i];
    if (TensorAccess::BlockOf(outputs[i]) == nullptr && kernel_->cost == KernelCost::kUnknown &&
        !calls_functions_) {
      throw Error(ErrorCode::kInternal,
                  fmt::format("its kernel gave no value to the output '{}'", port.arg->name));
    }
    if (outputs[i].dtype() != (port.arg->is_ref ? DType::kResource : port.dtype)) {
      throw base::InvalidArgument("its output '{}' must be {}, not {}", port.arg->name,
                                  ToString(port.dtype), ToString(outputs[i].dtype()));
    }
  }
}

void Operation::Record(const Invocation& invocation, std::int64_t start_ns) const {
  const Allocator& allocator = *invocation.device->allocator;
  // A call's time includes that of the ops in it. tfprof adds up the time on each real device, so
  // those ops are listed beside it.
  graph::NodeRecord record{
      .device = allocator.device() + (callee_ == nullptr ? "" : graph::kInsideCallsSuffix),
      .name = node_.name(),
      .label = label_,
      .start_unix_ns = start_ns,
      .duration_ns = RunStats::Now() - start_ns,
      .thread = static_cast<std::uint32_t>(gettid()),
      .allocator = allocator.name(),
      .allocated_bytes = invocation.allocated_bytes,
      .allocator_bytes_in_use = allocator.bytes_in_use()};
  for (const Tensor& output : invocation.outputs) {
    const Block* const block = TensorAccess::BlockOf(output);
    const std::int64_t bytes = TensorAccess::BytesOf(output);
    if (block != nullptr && block->op_name == op_name_) record.kept_bytes += bytes;
    record.outputs.push_back(
        {.dtype = output.dtype(),
         .shape = output.shape(),
         .bytes = bytes,
         .allocator = (block == nullptr ? allocator : *block->allocator).name(),
         .address = reinterpret_cast<std::uintptr_t>(output.data())});
  }
  record.kept_bytes = std::min(record.kept_bytes, record.allocated_bytes);
  invocation.scope->stats->Add(std::move(record));
}

void Operation::Rethrow() const {
  const std::string who =
      is_eager_ ? fmt::format("op '{}'", op_->name) : graph::DescribeNode(node_.name(), op_->name);
  try {
    throw;
  } catch (const Error& error) {
    if (calls_functions_ && dynamic_cast<const NodeError*>(&error) != nullptr) throw;
    throw NodeError(error.code(), who, error.what());
  } catch (const std::bad_alloc&) {
    throw NodeError(ErrorCode::kResourceExhausted, who, "out of memory");
  } catch (const std::exception& error) {
    throw NodeError(ErrorCode::kUnknown, who, error.what());
  }
}

void* Operation::FindState(const std::function<std::shared_ptr<void>()>& make) {
  if (void* const state = ready_state_.load(std::memory_order_acquire)) return state;
  const base::MutexLock lock(state_mutex_);
  if (state_ == nullptr) state_ = make();
  ready_state_.store(state_.get(), std::memory_order_release);
  return state_.get();
}

}  // namespace stepscope::internal::runtime
