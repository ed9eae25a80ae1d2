#include <map>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "base/mutex.h"
#include "graph/ops/families.h"
#include "graph/signature.h"
#include "stepscope/op_def.h"

namespace stepscope {
namespace {

class OpRegistry {
 public:
  // Never destroyed, for a thread may still be running ops at exit.
  static OpRegistry& Get() {
    static auto* const registry = new OpRegistry;
    return *registry;
  }

  const OpDef& Add(const OpSpec& spec) {
    const OpDef op = internal::graph::ParseOp(spec);
    const internal::base::MutexLock lock(mutex_);
    const auto [entry, added] = ops_.try_emplace(op.name, op);
    if (!added) {
      throw Error(ErrorCode::kAlreadyExists, fmt::format("there is already an op '{}'", op.name));
    }
    return entry->second;
  }

  const OpDef* Find(std::string_view name) {
    const internal::base::MutexLock lock(mutex_);
    const auto found = ops_.find(name);
    return found == ops_.end() ? nullptr : &found->second;
  }

  std::vector<const OpDef*> List() {
    const internal::base::MutexLock lock(mutex_);
    std::vector<const OpDef*> ops;
    ops.reserve(ops_.size());
    for (const auto& [name, op] : ops_) ops.push_back(&op);
    return ops;
  }

 private:
  OpRegistry() {
    for (const auto family :
         {internal::graph::ArrayOps, internal::graph::ListOfTensorsOps, internal::graph::MathOps,
          internal::graph::NeuralNetworkOps, internal::graph::StateOps}) {
      for (const OpSpec& spec : family()) Add(spec);
    }
  }

  internal::base::Mutex mutex_;
  std::map<std::string, OpDef, std::less<>> ops_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace

const OpDef& DefineOp(const OpSpec& spec) { return OpRegistry::Get().Add(spec); }
const OpDef* FindOp(std::string_view name) { return OpRegistry::Get().Find(name); }
std::vector<const OpDef*> ListOps() { return OpRegistry::Get().List(); }

}  // namespace stepscope
