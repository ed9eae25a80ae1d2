// The graph passes. Each is one sweep or two over a draft, and takes time in proportion to it.
#include <algorithm>
#include <string_view>
#include <utility>

#include "graph/inference.h"
#include "graph/ops/geometry.h"
#include "runtime/kernels/fusion.h"
#include "runtime/session/draft.h"

namespace stepscope::internal::runtime {
namespace {

using Entry = Draft::Entry;
using Fate = Draft::Fate;
using Source = Draft::Source;

bool IsAmong(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, op) != ops.end();
}

bool HasReference(const std::vector<CheckedNode::Port>& ports) {
  return std::ranges::any_of(ports, [](const CheckedNode::Port& port) { return port.arg->is_ref; });
}

// Whether its results follow from its inputs alone, and are all that it is run for.
bool IsPure(const Entry& entry) {
  const CheckedNode& node = entry.node();
  return !node.op().is_stateful && !entry.operation->calls_functions() &&
         !HasReference(node.inputs()) && !HasReference(node.outputs()) &&
         (!node.outputs().empty() || entry.op() == "NoOp");
}

bool IsVariableRead(const Entry& entry) {
  return IsAmong(entry.op(), {"VarHandleOp", "ReadVariableOp"});
}

// Calls visit(node) for each edge from a node into `entry`.
template <typename Visit>
void ForEachPredecessor(const Entry& entry, const Visit& visit) {
  for (const Source& input : entry.inputs) {
    if (!input.is_fed()) visit(input.node);
  }
  for (const std::uint32_t node : entry.after) visit(node);
}

// Which nodes the request fetches or has as targets.
std::vector<bool> Roots(const Draft& draft) {
  std::vector<bool> roots(draft.nodes.size());
  for (std::size_t i = 0; i < roots.size(); ++i) roots[i] = draft.nodes[i].is_target;
  for (const Source& fetch : draft.fetches) {
    if (!fetch.is_fed()) roots[fetch.node] = true;
  }
  return roots;
}

// ---- Pruning ----

void Prune(Draft& draft) {
  std::vector<bool> is_read = Roots(draft);
  for (std::size_t i = draft.nodes.size(); i-- > 0;) {
    Entry& entry = draft.nodes[i];
    const bool is_harmless =
        (IsPure(entry) && entry.op() != "EnsureShape") || IsVariableRead(entry);
    const bool is_kept = is_read[i] || !is_harmless;
    for (const Source& input : entry.inputs) {
      if (input.is_fed()) continue;
      is_kept ? void(is_read[input.node] = true) : entry.after.push_back(input.node);
    }
    if (is_kept) continue;
    entry.fate = Fate::kDropped;
    entry.inputs.clear();
  }
}

// ---- Identity removal ----

// One that reads a reference variable, copies between devices or would fail does some work.
bool OnlyPassesOn(const Draft& draft, const Entry& entry) {
  if (entry.fate != Fate::kRuns || entry.is_named ||
      !IsAmong(entry.op(),
               {"Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient"})) {
    return false;
  }
  const Device& device = entry.operation->device();
  for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
    const Source input = entry.inputs[i];
    const DType dtype = entry.node().inputs()[i].dtype;
    if (input.is_fed()) {
      if (draft.feed_types[input.output] != dtype || device.index != 0) return false;
      continue;
    }
    const Entry& producer = draft.nodes[input.node];
    if (draft.IsReferenceVariable(input) || &producer.operation->device() != &device ||
        producer.node().outputs()[input.output].dtype != dtype) {
      return false;
    }
  }
  return true;
}

void RemoveIdentities(Draft& draft) {
  std::vector<std::vector<Source>> passed_on(draft.nodes.size());
  const auto is_bypassed = [&](Source source) {
    return !source.is_fed() && !passed_on[source.node].empty();
  };
  for (std::size_t i = 0; i < draft.nodes.size(); ++i) {
    Entry& entry = draft.nodes[i];
    for (Source& input : entry.inputs) {
      if (!is_bypassed(input)) continue;
      entry.after.push_back(input.node);
      input = passed_on[input.node][input.output];
    }
    if (!OnlyPassesOn(draft, entry)) continue;
    entry.fate = Fate::kDropped;
    passed_on[i] = std::exchange(entry.inputs, {});
    for (const Source& input : passed_on[i]) {
      if (!input.is_fed()) entry.after.push_back(input.node);
    }
  }
  for (Source& fetch : draft.fetches) {
    if (is_bypassed(fetch)) fetch = passed_on[fetch.node][fetch.output];
  }
}

// Frees each node from waiting for a dropped one that waits for nothing more than it does, and lets
// go of the dropped nodes that nothing then waits for.
void Untangle(Draft& draft) {
  for (Entry& entry : draft.nodes) {
    for (std::uint32_t& node : entry.after) {
      const Entry& earlier = draft.nodes[node];
      if (earlier.fate == Fate::kDropped && earlier.after.size() == 1) node = earlier.after[0];
    }
    std::vector<std::uint32_t> read;
    read.reserve(entry.inputs.size());
    for (const Source& input : entry.inputs) read.push_back(input.node);
    std::ranges::sort(read);
    std::erase_if(entry.after, [&](std::uint32_t node) {
      const Entry& earlier = draft.nodes[node];
      return (earlier.fate == Fate::kDropped && earlier.after.empty()) ||
             std::ranges::binary_search(read, node);
    });
    std::ranges::sort(entry.after);
    entry.after.erase(std::ranges::unique(entry.after).begin(), entry.after.end());
  }
  std::vector<bool> is_awaited(draft.nodes.size());
  for (std::size_t i = draft.nodes.size(); i-- > 0;) {
    Entry& entry = draft.nodes[i];
    if (entry.fate == Fate::kDropped && !is_awaited[i]) entry.after.clear();
    for (const std::uint32_t node : entry.after) is_awaited[node] = true;
  }
}

// ---- Constant folding ----

bool MayChangeVariables(const Entry& entry) {
  if (entry.operation->calls_functions() || HasReference(entry.node().inputs())) return true;
  return std::ranges::count(entry.node().inputs(), DType::kResource, &CheckedNode::Port::dtype) >
             0 &&
         !IsAmong(entry.op(), {"ReadVariableOp", "ResourceGather", "VariableShape", "Identity"});
}

// Which nodes give the same results in every run, until some other run changes a variable.
std::vector<bool> Constants(const Draft& draft) {
  const bool reads_are_constant = std::ranges::none_of(draft.nodes, MayChangeVariables);
  std::vector<bool> is_constant(draft.nodes.size());
  for (std::size_t i = 0; i < draft.nodes.size(); ++i) {
    const Entry& entry = draft.nodes[i];
    bool constant = IsPure(entry) || (reads_are_constant && IsVariableRead(entry));
    constant = constant && std::ranges::none_of(entry.inputs, &Source::is_fed);
    ForEachPredecessor(entry,
                       [&](std::uint32_t node) { constant = constant && is_constant[node]; });
    is_constant[i] = constant;
  }
  return is_constant;
}

// A result that is constant as a whole is the work that the user came to measure.
void ExcludeWhatIsAskedFor(const Draft& draft, std::vector<bool>& is_constant) {
  std::vector<bool> is_asked_for = Roots(draft);
  for (std::size_t i = draft.nodes.size(); i-- > 0;) {
    if (!is_constant[i] || !is_asked_for[i]) continue;
    is_constant[i] = false;
    ForEachPredecessor(draft.nodes[i], [&](std::uint32_t node) { is_asked_for[node] = true; });
  }
}

// Whether it is sure to take little new memory, which is then held for as long as the session is.
bool IsSmall(const Entry& entry, const std::vector<graph::TensorFacts>& outputs) {
  constexpr std::int64_t kMostElements = 1 << 18;
  return entry.operation->is_trivial() ||
         std::ranges::all_of(outputs, [](const graph::TensorFacts& each) {
           const Shape* const sizes = graph::KnownSizes(each.shape);
           return sizes != nullptr && ElementCount(*sizes) <= kMostElements;
         });
}

void FoldConstants(Draft& draft) {
  std::vector<bool> is_constant = Constants(draft);
  ExcludeWhatIsAskedFor(draft, is_constant);
  std::vector<std::vector<graph::TensorFacts>> facts(draft.nodes.size());
  for (std::size_t i = 0; i < draft.nodes.size(); ++i) {
    Entry& entry = draft.nodes[i];
    bool folds = is_constant[i] && entry.fate == Fate::kRuns;
    ForEachPredecessor(entry, [&](std::uint32_t node) {
      folds = folds && draft.nodes[node].fate == Fate::kFolded;
    });
    if (!folds) continue;
    std::vector<graph::TensorFacts> inputs;
    inputs.reserve(entry.inputs.size());
    for (const Source& input : entry.inputs) inputs.push_back(facts[input.node][input.output]);
    try {
      facts[i] = graph::InferOutputs(entry.node(), inputs);
      if (IsSmall(entry, facts[i])) entry.fate = Fate::kFolded;
    } catch (const Error&) {
      continue;  // the node fails in the same words when it runs
    }
  }
}

// ---- Fusion ----

bool IsProduct(const Entry& entry) {
  return IsAmong(entry.op(), {"MatMul", "BatchMatMulV2", "Conv2D", "DepthwiseConv2dNative"});
}

// How many edges leave each node.
std::vector<std::uint32_t> CountUses(const Draft& draft) {
  std::vector<std::uint32_t> uses(draft.nodes.size());
  for (const Entry& entry : draft.nodes) {
    ForEachPredecessor(entry, [&](std::uint32_t node) { ++uses[node]; });
  }
  const std::vector<bool> roots = Roots(draft);
  for (std::size_t i = 0; i < uses.size(); ++i) uses[i] += roots[i] ? 1 : 0;
  return uses;
}

void Fuse(Draft& draft) {
  const std::vector<std::uint32_t> uses = CountUses(draft);
  for (Entry& entry : draft.nodes) {
    if (entry.fate != Fate::kRuns) continue;
    for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
      const Source input = entry.inputs[i];
      if (input.is_fed() || uses[input.node] != 1 || !FinishFor(entry.node(), i)) continue;
      Entry& producer = draft.nodes[input.node];
      if (producer.fate != Fate::kRuns || (producer.chain.empty() && !IsProduct(producer)) ||
          producer.chain.size() == kMaxFusedOps ||
          &producer.operation->device() != &entry.operation->device()) {
        continue;
      }
      entry.chain = std::exchange(producer.chain, {});
      entry.chain.push_back(input.node);
      producer.fate = Fate::kFused;
      break;
    }
  }
}

}  // namespace

void ApplyPasses(const GraphPasses& passes, Draft& draft) {
  if (passes.prune) Prune(draft);
  if (passes.remove_identities) RemoveIdentities(draft);
  Untangle(draft);
  if (passes.fold_constants) FoldConstants(draft);
  if (passes.fuse) Fuse(draft);
}

}  // namespace stepscope::internal::runtime
