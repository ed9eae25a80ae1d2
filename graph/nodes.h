// Small questions about nodes and their attributes, which have passed no check.
#pragma once

#include <string>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope::internal::graph {

/// The attribute in which a node that Gradients() made names the node that it was made for.
inline constexpr const char* kGradientOf = "_gradient_of";

/// "node 'name' (op)", for messages.
inline std::string DescribeNode(const std::string& name, const std::string& op) {
  return "node '" + name + "' (" + op + ")";
}
inline std::string Describe(const Node& node) { return DescribeNode(node.name, node.op); }

inline bool IsVariable(const Node& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2";
}

/// Null if there is no attribute of this name and kind.
inline const AttrValue* FindAttr(const Attrs& attrs, std::string_view name, AttrKind kind) {
  const auto found = attrs.find(name);
  return found != attrs.end() && found->second.kind() == kind ? &found->second : nullptr;
}

/// Those of `attrs` that the op has.
inline Attrs AttrsKnownTo(const OpDef& op, const Attrs& attrs) {
  Attrs known;
  for (const AttrDef& attr : op.attrs) {
    if (const auto given = attrs.find(attr.name); given != attrs.end()) known.insert(*given);
  }
  return known;
}

/// Appends bytes that no other value gives, for use as the key of a cache.
STEPSCOPE_API void AppendKey(const AttrValue& value, std::string& key);

}  // namespace stepscope::internal::graph
