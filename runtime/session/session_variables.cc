#include "runtime/session/session_variables.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "graph/element_types.h"
#include "graph/nodes.h"
#include "stepscope/checkpoint.h"

namespace stepscope::internal::runtime {
namespace {

// By the name of the node. A variable of a type that cannot be computed with never has a value.
std::map<std::string, Tensor> Handles(Planner& planner) {
  std::map<std::string, Tensor> handles;
  Workspace workspace;
  for (std::size_t i = 0; i < planner.graph().nodes().size(); ++i) {
    const Node& node = planner.graph().nodes()[i];
    const auto dtype = node.attrs.find("dtype");
    if (!graph::IsVariable(node) || dtype == node.attrs.end() ||
        std::ranges::count(graph::AllTypes::kMembers, dtype->second.AsType()) == 0) {
      continue;
    }
    planner.OperationFor(i).Run({}, workspace, {});
    handles[node.name] = std::move(workspace.outputs[0]);
  }
  return handles;
}

Tensor ReadFor(const std::string& node, const Variable& variable, const CheckpointReader& reader,
               const std::string& key) {
  const CheckpointReader::Entry entry = reader.Find(key);
  const VariableInfo& info = variable.info();
  if (entry.dtype != info.dtype || !info.shape.Admits(entry.shape)) {
    throw base::InvalidArgument("it is {}{}, and tensor '{}' of checkpoint '{}' is {}{}",
                                ToString(info.dtype), ToString(info.shape), key, reader.prefix(),
                                ToString(entry.dtype), ToString(entry.shape));
  }
  Tensor value = TensorAccess::Allocate(
      *variable.device().allocator, std::make_shared<std::string>(node), entry.dtype, entry.shape);
  reader.ReadInto(key, value);
  return value;
}

}  // namespace

std::map<std::string, Tensor> ReadVariables(Planner& planner) {
  std::map<std::string, Tensor> values = Handles(planner);
  for (auto& [name, tensor] : values) tensor = VariableOf(tensor).Read();
  return values;
}

void RestoreVariables(Planner& planner, const std::string& checkpoint,
                      const std::map<std::string, std::string>& keys) {
  const CheckpointReader reader(checkpoint);
  const std::map<std::string, Tensor> handles = Handles(planner);
  for (const auto& [node, key] : keys) {
    const std::optional<std::size_t> index = planner.graph().Find(node);
    if (!index || !graph::IsVariable(planner.graph().nodes()[*index]))
      throw Error(ErrorCode::kNotFound, fmt::format("there is no variable '{}'", node));
  }
  std::vector<std::pair<Variable*, Tensor>> values;
  for (const auto& entry : handles) {
    const std::string& node = entry.first;
    if (!keys.empty() && !keys.contains(node)) continue;
    Variable& variable = VariableOf(entry.second);
    values.emplace_back(
        &variable,
        base::WithContext(
            [&] { return fmt::format("cannot restore variable '{}'", node); },
            [&] { return ReadFor(node, variable, reader, keys.empty() ? node : keys.at(node)); }));
  }
  for (auto& [variable, value] : values) {
    const base::MutexLock lock(variable->mutex());
    variable->Set(std::move(value));
  }
}

}  // namespace stepscope::internal::runtime
