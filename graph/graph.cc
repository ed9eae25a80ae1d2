#include "stepscope/graph.h"

#include <charconv>
#include <utility>

#include "base/invalid_argument.h"
#include "graph/function.h"

namespace stepscope {

using internal::base::InvalidArgument;

TensorName TensorName::Parse(std::string_view text) {
  if (const std::size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const char* const end = text.data() + text.size();
    std::uint32_t output = 0;
    const auto parsed = std::from_chars(&text[colon] + 1, end, output);
    if (parsed.ec == std::errc() && parsed.ptr == end) {
      return {.node = std::string(text.substr(0, colon)), .output = output};
    }
  }
  return {.node = std::string(text)};
}

std::string TensorName::ToString() const {
  std::string text = node;
  if (!output_name.empty()) text += ":" + output_name;
  if (output != kWholeList) text += ":" + std::to_string(output);
  return text;
}

void Graph::Add(Node node) {
  if (node.name.empty()) throw InvalidArgument("a node of op '{}' has no name", node.op);
  if (!index_by_name_.try_emplace(node.name, nodes_.size()).second) {
    throw InvalidArgument("two nodes are named '{}'", node.name);
  }
  nodes_.push_back(std::move(node));
}

std::optional<std::size_t> Graph::Find(const std::string& name) const {
  const auto found = index_by_name_.find(name);
  return found == index_by_name_.end() ? std::nullopt : std::optional(found->second);
}

void Graph::AddFunction(std::shared_ptr<const Function> function) {
  internal::graph::CheckCanAdd(functions_, *function);
  std::shared_ptr<const Function>& entry = functions_[function->signature.name];
  if (entry == nullptr) entry = std::move(function);
}

const OpDef* Graph::FindSignature(std::string_view name) const {
  if (const OpDef* const op = FindOp(name)) return op;
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : &found->second->signature;
}

void Graph::AddToCollection(std::string_view collection, std::string node) {
  collections_[std::string(collection)].push_back(std::move(node));
}

}  // namespace stepscope
