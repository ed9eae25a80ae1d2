#include "stepscope/context.h"

#include <cassert>
#include <utility>

#include "runtime/eager/eager.h"
#include "runtime/execution/engine.h"
#include "runtime/execution/run_stats.h"

namespace stepscope {
namespace {

std::vector<MemoryTrace> ReadTraces(const internal::runtime::Engine& engine, bool restart) {
  std::vector<MemoryTrace> traces;
  for (const internal::runtime::Device& device : engine.devices().all()) {
    traces.push_back(device.allocator->ReadTrace(restart));
  }
  return traces;
}

}  // namespace

bool EagerTensor::ready() const { return pending_ == nullptr || pending_->ready(); }
Tensor EagerTensor::Get() const { return pending_ == nullptr ? value_ : pending_->Get(index_); }

Context::Context(const ContextOptions& options)
    : engine_(std::make_shared<internal::runtime::Engine>(options)),
      eager_(std::make_shared<internal::runtime::EagerRuntime>(engine_, options)) {}

Context::~Context() { eager_->Stop(); }

std::vector<EagerTensor> Context::Execute(std::string_view op,
                                          const std::vector<EagerTensor>& inputs,
                                          const Attrs& attrs) {
  return eager_->Execute(op, inputs, attrs);
}

void Context::SetMode(ExecutionMode mode) {
  if (mode == ExecutionMode::kSync) eager_->ThisThread().WaitForQueue();
  eager_->ThisThread().mode = mode;
}

ExecutionMode Context::mode() const { return eager_->ThisThread().mode; }

void Context::Wait() {
  const internal::runtime::EagerThread& thread = eager_->ThisThread();
  thread.WaitForQueue();
  if (thread.queue != nullptr) thread.queue->ThrowIfFailed();
}

void Context::ClearError() {
  if (const auto& queue = eager_->ThisThread().queue) queue->ClearError();
}

void Context::SetPlacementPolicy(PlacementPolicy policy) { eager_->ThisThread().policy = policy; }
PlacementPolicy Context::placement_policy() const { return eager_->ThisThread().policy; }
std::string Context::device() const { return eager_->ThisThread().scopes.back().device->name(); }

std::vector<PhysicalDevice> Context::PhysicalDevices() {
  return {{.name = "/physical_device:CPU:0",
           .memory_bytes = internal::runtime::MachineMemoryBytes(),
           .cores = internal::runtime::UsableCores()}};
}

std::vector<LogicalDevice> Context::LogicalDevices() const {
  std::vector<LogicalDevice> devices;
  for (const internal::runtime::Device& device : engine_->devices().all()) {
    devices.push_back({.name = device.name(),
                       .memory_limit = device.allocator->limit(),
                       .bytes_in_use = device.allocator->bytes_in_use()});
  }
  return devices;
}

Tensor Context::CopyToDevice(const Tensor& tensor, std::string_view device) {
  return engine_->devices()
      .Find(internal::runtime::DeviceName::Parse(device), false)
      .CopyIn(tensor, std::make_shared<std::string>("CopyToDevice"));
}

void Context::SetSoftPlacement(bool soft) { engine_->soft_placement = soft; }
void Context::SetLogPlacement(bool log) { engine_->log_placement = log; }
int Context::inter_op_threads() const { return engine_->inter_op_pool().threads() + 1; }
int Context::intra_op_threads() const { return engine_->intra_op_pool().threads() + 1; }

void Context::AddFunction(Function function) { engine_->AddFunction(std::move(function)); }

void Context::RemoveFunction(std::string_view name) {
  eager_->ThisThread().WaitForQueue();
  engine_->RemoveFunction(name);
  eager_->ForgetCalls();
}

bool Context::HasFunction(std::string_view name) const {
  return engine_->FindFunction(name) != nullptr;
}

void Context::SetSeed(std::optional<std::int64_t> seed) {
  eager_->ThisThread().WaitForQueue();
  engine_->SetSeed(seed);
  eager_->ForgetOperations();
}

std::uint64_t Context::AddOpCallback(std::function<void(const ExecutedOp&)> callback) {
  return eager_->AddCallback(std::move(callback));
}

void Context::RemoveOpCallback(std::uint64_t id) { eager_->RemoveCallback(id); }

void Context::EnableRunMetadata() {
  eager_->ThisThread().WaitForQueue();
  engine_->CollectStats(true);
}

std::string Context::ExportRunMetadata() {
  eager_->ThisThread().WaitForQueue();
  const std::shared_ptr<internal::runtime::RunStats> stats = engine_->stats();
  if (stats == nullptr) {
    throw Error(ErrorCode::kFailedPrecondition,
                "RunMetadata is not being collected; call EnableRunMetadata() first");
  }
  return stats->Export();
}

void Context::DisableRunMetadata() {
  eager_->ThisThread().WaitForQueue();
  engine_->CollectStats(false);
}

void Context::EnableMemoryTrace(std::size_t max_events) {
  for (const internal::runtime::Device& device : engine_->devices().all())
    device.allocator->StartTrace(max_events);
}

std::vector<MemoryTrace> Context::ReadMemoryTrace() const { return ReadTraces(*engine_, false); }
std::vector<MemoryTrace> Context::FlushMemoryTrace() { return ReadTraces(*engine_, true); }

void Context::DisableMemoryTrace() {
  for (const internal::runtime::Device& device : engine_->devices().all())
    device.allocator->StopTrace();
}

DeviceScope::DeviceScope(Context& context, std::string_view device)
    : thread_(&context.eager_->ThisThread()) {
  internal::runtime::DeviceName name = internal::runtime::DeviceName::Parse(device);
  if (!device.empty()) name = name.Within(thread_->scopes.back().name);
  const internal::runtime::Device& found =
      context.engine_->devices().Find(name, context.engine_->soft_placement);
  thread_->scopes.push_back({.name = std::move(name), .device = &found});
}

DeviceScope::~DeviceScope() {
  assert(thread_->scopes.size() > 1);  // the outermost scope is never taken off
  thread_->scopes.pop_back();
}

}  // namespace stepscope
