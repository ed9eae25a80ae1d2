#include <algorithm>
#include <map>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/element_types.h"
#include "graph/run_record.h"
#include "graph/signature.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/families.h"
#include "stepscope/kernel.h"

namespace stepscope {
namespace {

// An op's kernels never change once they are in, so they can be used outside the lock.
struct KernelRegistry {
  static KernelRegistry& Get() {
    static auto* const registry = new KernelRegistry;
    return *registry;
  }

  KernelRegistry() {
    using namespace internal::runtime;
    for (const auto family : {ArrayKernels, ElementwiseKernels, ReductionKernels, MatrixKernels,
                              ConvolutionKernels, PoolingKernels, NormalizationKernels,
                              VariableKernels, RandomKernels, CallKernels, ListKernels}) {
      for (const BuiltInKernel& kernel : family()) {
        kernels[std::string(kernel.op)].push_back(
            {.compute = kernel.compute,
             .type_attr = std::string(kernel.type_attr),
             .types = {kernel.types.begin(), kernel.types.end()},
             .cost = kernel.cost});
      }
    }
  }

  internal::base::Mutex mutex;
  std::map<std::string, std::vector<KernelDef>, std::less<>> kernels STEPSCOPE_GUARDED_BY(mutex);
};

void Check(const KernelDef& kernel, const OpDef& op) {
  if (!kernel.compute) throw internal::base::InvalidArgument("a kernel of {} has no code", op.name);
  const auto is_its_attr = [&](const AttrDef& attr) {
    return attr.name == kernel.type_attr && attr.kind == AttrKind::kType && !attr.is_list;
  };
  if (kernel.type_attr.empty() ? !kernel.types.empty()
                               : std::ranges::none_of(op.attrs, is_its_attr)) {
    throw internal::base::InvalidArgument("{} has no type attribute '{}' to choose a kernel by",
                                          op.name, kernel.type_attr);
  }
}

}  // namespace

void RegisterOp(const OpSpec& op, std::vector<KernelDef> kernels) {
  const OpDef parsed = internal::graph::ParseOp(op);
  for (const KernelDef& kernel : kernels) Check(kernel, parsed);
  KernelRegistry& registry = KernelRegistry::Get();
  const internal::base::MutexLock lock(registry.mutex);
  registry.kernels[DefineOp(op).name] = std::move(kernels);
}

std::span<const KernelDef> KernelsOf(std::string_view op) {
  KernelRegistry& registry = KernelRegistry::Get();
  const internal::base::MutexLock lock(registry.mutex);
  const auto found = registry.kernels.find(op);
  if (found == registry.kernels.end()) return {};
  return found->second;
}

std::string SerializeKernelList(std::string_view name) {
  std::vector<internal::graph::KernelRecord> records;
  for (const OpDef* const op : ListOps()) {
    if (!name.empty() && op->name != name) continue;
    for (const KernelDef& kernel : KernelsOf(op->name)) {
      records.push_back({.op = op->name, .type_attr = kernel.type_attr, .types = kernel.types});
    }
  }
  return internal::graph::SerializeKernels(records);
}

const KernelDef& internal::runtime::FindKernel(const CheckedNode& node) {
  static const auto* const call = new KernelDef{.compute = CallFunction};
  if (FindOp(node.op().name) == nullptr) return *call;
  const std::span<const KernelDef> kernels = KernelsOf(node.op().name);
  if (kernels.empty()) throw Error(ErrorCode::kUnimplemented, "its op has no kernel");
  std::vector<DType> supported;
  for (const KernelDef& kernel : kernels) {
    if (kernel.type_attr.empty() ||
        std::ranges::count(kernel.types, node.Attr(kernel.type_attr).AsType()) > 0) {
      return kernel;
    }
    supported.insert(supported.end(), kernel.types.begin(), kernel.types.end());
  }
  graph::RefuseType(node.Attr(kernels[0].type_attr).AsType(), supported);
}

}  // namespace stepscope
