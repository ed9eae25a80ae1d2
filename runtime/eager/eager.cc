#include "runtime/eager/eager.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "base/mutex.h"
#include "graph/inference.h"
#include "graph/nodes.h"
#include "runtime/execution/run_stats.h"

namespace stepscope::internal::runtime {
namespace {

thread_local bool in_callback = false;

bool HoldsTensor(const Attrs& attrs) {
  return std::ranges::any_of(
      attrs, [](const auto& attr) { return attr.second.kind() == AttrKind::kTensor; });
}

void CallBack(const std::map<std::uint64_t, EagerRuntime::Callback>& callbacks,
              const ExecutedOp& op) {
  struct Mark {
    Mark() { in_callback = true; }
    ~Mark() { in_callback = false; }
  };
  const Mark mark;
  for (const auto& [id, callback] : callbacks) callback(op);
}

}  // namespace

// The contexts that a thread has used, to find its settings by and to give them up when it ends.
class EagerRuntime::ThreadRecords {
 public:
  ~ThreadRecords() {
    for (const Record& record : records_) {
      if (const auto runtime = record.runtime.lock()) runtime->EndThread(record.thread);
    }
  }

  EagerThread* Find(const EagerRuntime* runtime) const {
    for (const Record& record : records_) {
      if (record.address == runtime && !record.runtime.expired()) return record.thread;
    }
    return nullptr;
  }

  void Add(EagerRuntime& runtime, EagerThread* thread) {
    std::erase_if(records_, [](const Record& record) { return record.runtime.expired(); });
    records_.push_back(
        {.address = &runtime, .runtime = runtime.weak_from_this(), .thread = thread});
  }

 private:
  struct Record {
    const EagerRuntime* address;
    std::weak_ptr<EagerRuntime> runtime;
    EagerThread* thread;
  };

  std::vector<Record> records_;
};

EagerRuntime::EagerRuntime(std::shared_ptr<Engine> engine, const ContextOptions& options)
    : environment_{.engine = std::move(engine)},
      first_mode_(options.mode),
      first_policy_(options.placement_policy) {}

EagerThread& EagerRuntime::ThisThread() {
  // A plain pointer is still readable once the thread's destructors have run, as they have on the
  // main thread when a static object's destructor executes an op.
  static thread_local ThreadRecords* records = nullptr;
  if (records == nullptr) {
    struct Owner {
      ~Owner() { delete std::exchange(records, nullptr); }
    };
    thread_local const Owner owner;
    records = new ThreadRecords;
  }
  if (EagerThread* const known = records->Find(this)) return *known;

  const base::MutexLock lock(threads_mutex_);
  threads_.push_back(std::make_shared<EagerThread>(EagerThread{
      // An op that a queued op or its callback executes cannot wait behind it.
      .mode = in_callback ? ExecutionMode::kSync : first_mode_,
      .policy = first_policy_,
      .scopes = {{.name = {}, .device = environment_.engine->devices().all().data()}}}));
  records->Add(*this, threads_.back().get());
  return *threads_.back();
}

void EagerRuntime::EndThread(const EagerThread* thread) {
  std::shared_ptr<EagerThread> ending;  // its queue is waited for after the lock is given up
  const base::MutexLock lock(threads_mutex_);
  const auto found = std::ranges::find(threads_, thread, &std::shared_ptr<EagerThread>::get);
  if (found == threads_.end()) return;
  ending = std::move(*found);
  threads_.erase(found);
}

void EagerRuntime::Stop() {
  // A queue's own thread has settings here too if its callbacks execute ops, so queues end first.
  std::vector<std::unique_ptr<OpQueue>> queues;
  const base::MutexLock lock(threads_mutex_);
  queues.reserve(threads_.size());
  for (const auto& thread : threads_) queues.push_back(std::move(thread->queue));
}

std::vector<EagerTensor> EagerRuntime::Execute(std::string_view op,
                                               const std::vector<EagerTensor>& inputs,
                                               const Attrs& attrs) {
  EagerThread& thread = ThisThread();
  if (thread.queue != nullptr) thread.queue->ThrowIfFailed();
  const std::shared_ptr<Operation> operation = FindOperation(thread, op, inputs, attrs);
  const std::vector<CheckedNode::Port>& ports = operation->node().outputs();
  if (thread.mode == ExecutionMode::kSync) {
    std::vector<EagerTensor> outputs;
    outputs.reserve(ports.size());
    for (Tensor& output : Run(*operation, inputs, thread.policy))
      outputs.emplace_back(std::move(output));
    return outputs;
  }
  if (thread.queue == nullptr) thread.queue = std::make_unique<OpQueue>();
  const std::shared_ptr<PendingOutputs> pending =
      thread.queue->Push([this, operation, inputs, policy = thread.policy] {
        return Run(*operation, inputs, policy);
      });
  std::vector<EagerTensor> outputs;
  outputs.reserve(ports.size());
  for (std::size_t i = 0; i < ports.size(); ++i) outputs.push_back({ports[i].dtype, pending, i});
  return outputs;
}

std::shared_ptr<Operation> EagerRuntime::FindOperation(EagerThread& thread, std::string_view op,
                                                       const std::vector<EagerTensor>& inputs,
                                                       const Attrs& attrs) {
  const Device& device = *thread.scopes.back().device;
  if (HoldsTensor(attrs)) return MakeOperation(device, op, inputs, attrs);

  std::string& key = thread.key;
  key = op;
  key += '\0';
  const auto append = [&](auto number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  append(static_cast<std::uint16_t>(device.index));
  append(static_cast<std::uint32_t>(inputs.size()));
  for (const EagerTensor& input : inputs) key += static_cast<char>(input.dtype());
  for (const auto& [name, value] : attrs) {
    (key += name) += '\0';
    graph::AppendKey(value, key);
  }

  const base::MutexLock lock(mutex_);
  if (const auto known = operations_.find(key); known != operations_.end()) return known->second;
  if (operations_.size() >= next_sweep_size_) {
    // Forgetting an op that draws random numbers would start its sequence again.
    std::erase_if(operations_, [](const auto& entry) {
      const CheckedNode& node = entry.second->node();
      return !node.op().is_stateful || node.op().name == "VarHandleOp";
    });
    next_sweep_size_ = (2 * operations_.size()) + kMaxCachedOperations;
  }
  return operations_.emplace(key, MakeOperation(device, op, inputs, attrs)).first->second;
}

std::shared_ptr<Operation> EagerRuntime::MakeOperation(const Device& device, std::string_view op,
                                                       const std::vector<EagerTensor>& inputs,
                                                       const Attrs& attrs) {
  const std::shared_ptr<const OpDef> signature = environment_.FindSignature(op);
  if (signature == nullptr) {
    throw Error(ErrorCode::kNotFound, fmt::format("there is no op or function '{}'", op));
  }
  return base::WithContext(
      [&] { return fmt::format("op '{}'", op); },
      [&] {
        if (std::ranges::any_of(signature->inputs, &ArgDef::is_ref) ||
            std::ranges::any_of(signature->outputs, &ArgDef::is_ref)) {
          throw Error(ErrorCode::kUnimplemented,
                      "reference variables exist only in graphs; use VarHandleOp and its ops");
        }
        Node node{.name = signature->name, .op = signature->name, .attrs = attrs};
        node.inputs.resize(inputs.size());
        std::vector<DType> types;
        types.reserve(inputs.size());
        for (const EagerTensor& input : inputs) types.push_back(input.dtype());
        graph::InferAttrs(*signature, types, environment_.Finder(), node.attrs);
        return std::make_shared<Operation>(
            node, signature,
            Site{.environment = &environment_, .device = &device, .is_eager = true});
      });
}

std::vector<Tensor> EagerRuntime::Run(Operation& operation, const std::vector<EagerTensor>& inputs,
                                      PlacementPolicy policy) {
  std::vector<Tensor> values;
  values.reserve(inputs.size());
  for (const EagerTensor& input : inputs) values.push_back(input.Get());
  const Engine& engine = *environment_.engine;
  const Device& device = operation.DeviceFor(values);
  if (engine.log_placement.load(std::memory_order_relaxed)) {
    engine.Log(fmt::format("op '{}' runs on {}", operation.node().name(), device.name()));
  }
  Workspace workspace;
  const std::shared_ptr<RunStats> stats = engine.stats();
  operation.Run(values, workspace, {.stats = stats.get(), .policy = policy});

  if (has_callbacks_.load(std::memory_order_relaxed) && !in_callback) {
    base::MutexLock lock(mutex_);
    const std::shared_ptr<const Callbacks> callbacks = callbacks_;
    lock.unlock();
    for (std::size_t i = 0; i < inputs.size(); ++i) values[i] = inputs[i].Get();
    CallBack(*callbacks, {.node = &operation.node(),
                          .device = device.name(),
                          .inputs = values,
                          .outputs = workspace.outputs});
  }
  return std::move(workspace.outputs);
}

void EagerRuntime::ForgetCalls() {
  const base::MutexLock lock(mutex_);
  std::erase_if(operations_, [](const auto& entry) { return entry.second->calls_functions(); });
}

void EagerRuntime::ForgetOperations() {
  const base::MutexLock lock(mutex_);
  operations_.clear();
}

std::uint64_t EagerRuntime::AddCallback(Callback callback) {
  if (!callback) throw base::InvalidArgument("the callback is empty");
  const base::MutexLock lock(mutex_);
  auto callbacks = std::make_shared<Callbacks>(*callbacks_);
  callbacks->emplace(++last_callback_id_, std::move(callback));
  callbacks_ = std::move(callbacks);
  has_callbacks_ = true;
  return last_callback_id_;
}

void EagerRuntime::RemoveCallback(std::uint64_t id) {
  const base::MutexLock lock(mutex_);
  auto callbacks = std::make_shared<Callbacks>(*callbacks_);
  if (callbacks->erase(id) == 0) {
    throw Error(ErrorCode::kNotFound, fmt::format("there is no callback {}", id));
  }
  has_callbacks_ = !callbacks->empty();
  callbacks_ = std::move(callbacks);
}

}  // namespace stepscope::internal::runtime
