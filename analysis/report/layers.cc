#include "analysis/report/layers.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include <re2/re2.h>

#include "trace/nesting.h"
#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

StringId TextArg(const Trace& trace, const Trace::Span& span, std::string_view key) {
  const Trace::Value value = trace.FindArg(span.args, key).value_or(false);
  const auto* const text = std::get_if<Trace::Text>(&value);
  return text == nullptr ? 0 : text->id;
}

// A span is called "node:type", but for TensorFlow 1's timeline, which has both as arguments.
StringId NodeString(const Trace& trace, const Trace::Span& span) {
  const StringId name = TextArg(trace, span, "op") == 0 ? 0 : TextArg(trace, span, "name");
  return name == 0 ? span.name : name;
}

std::string_view ScopeOf(std::string_view node) { return node.substr(0, node.rfind('/')); }

// The innermost of `layers` that is this scope or holds it.
std::optional<std::string_view> Enclosing(std::string_view scope,
                                          const std::set<std::string_view>& layers) {
  constexpr int kMostLevels = 32;
  for (int level = 0; level < kMostLevels; ++level, scope = ScopeOf(scope)) {
    if (const auto found = layers.find(scope); found != layers.end()) return *found;
  }
  return std::nullopt;
}

// TensorFlow calls a gradient "gradients/<node>_grad/..." or "gradient_tape/<about the node>",
// perhaps inside a function's scope.
std::optional<std::string_view> LayerByName(std::string_view node,
                                            const std::set<std::string_view>& layers) {
  static const RE2 gradient(
      R"(^((?:[^/]+/)*?)(?:gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/|gradient_tape/(.+)))");
  std::string outer;
  re2::StringPiece of_node;
  re2::StringPiece of_tape;
  if (!RE2::PartialMatch({node.data(), node.size()}, gradient, &outer, &of_node, &of_tape))
    return std::nullopt;
  const re2::StringPiece& named = of_node.empty() ? of_tape : of_node;
  const std::string_view scope = ScopeOf({named.data(), named.size()});
  const std::optional<std::string_view> within = Enclosing(outer.append(scope), layers);
  return within ? within : Enclosing(scope, layers).value_or(scope);
}

// These are named inside the scope of the op that reads them, which is no layer.
bool IsOperand(std::string_view name) {
  return name.ends_with("ReadVariableOp") || name.ends_with(":Const") || name.ends_with("/read") ||
         name.ends_with("/read:Identity");
}

}  // namespace

Layers::Layers(const Trace& trace) : trace_(&trace), places_(trace.strings.size()) {
  static const RE2 typed(R"(^[^\s:]+:[A-Za-z_]\w*$)");
  std::map<StringId, std::string_view> unmarked;
  std::vector<bool> seen(places_.size());
  trace::ForEachSpan(trace, [&](const Trace::Span& span) {
    const StringId id = NodeString(trace, span);
    if (seen[id]) return;
    seen[id] = true;
    const std::string_view name = trace.strings[id];
    if (const StringId forward = TextArg(trace, span, "gradient_of"); forward != 0) {
      places_[id] = {.layer = ScopeOf(trace.strings[forward]), .is_backward = true};
    } else if (id != span.name || RE2::FullMatch({name.data(), name.size()}, typed)) {
      unmarked[id] = name.substr(0, name.find(':'));
    }
  });

  std::set<std::string_view> layers;
  for (const auto& [id, node] : unmarked) {
    if (!IsOperand(trace.strings[id]) && !LayerByName(node, {})) layers.insert(ScopeOf(node));
  }
  for (const auto& [id, node] : unmarked) {
    const std::optional<std::string_view> layer = LayerByName(node, layers);
    const std::string_view own = Enclosing(ScopeOf(node), layers).value_or(ScopeOf(node));
    places_[id] = {.layer = layer.value_or(own), .is_backward = layer.has_value()};
  }
}

const std::optional<Layers::Place>& Layers::PlaceOf(const Trace::Span& span) const {
  return places_[NodeString(*trace_, span)];
}

std::vector<LayerRow> LayerRows(const Trace& trace, const Selection& selection) {
  bool may_have_gradients = false;
  for (StringId id = 0; id < trace.strings.size() && !may_have_gradients; ++id)
    may_have_gradients = trace.strings[id].find("gradient") != std::string_view::npos;
  if (!may_have_gradients) return {};

  const Layers layers(trace);
  std::map<std::string_view, LayerRow> by_name;
  for (std::size_t t = 0; t < trace.tracks.size(); ++t) {
    const Trace::Track& track = trace.tracks[t];
    if (!selection.tracks[t] || track.derived) continue;
    const std::vector<std::int64_t> self_ns = trace::SelfTimes(track.spans);
    for (std::size_t i = 0; i < track.spans.size(); ++i) {
      const Trace::Span& span = track.spans[i];
      const std::optional<Layers::Place>& place = layers.PlaceOf(span);
      if (!place || span.unfinished || !selection.names[span.name]) continue;
      LayerRow& row = by_name[place->layer];
      trace::AddSaturating(place->is_backward ? row.backward_ns : row.forward_ns, self_ns[i]);
    }
  }
  std::vector<LayerRow> rows;
  for (const auto& [name, row] : by_name) {
    if (row.backward_ns > 0) rows.emplace_back(row).name = name;
  }
  std::ranges::stable_sort(rows, std::greater(), [](const LayerRow& row) {
    return static_cast<double>(row.forward_ns) + static_cast<double>(row.backward_ns);
  });
  return rows;
}

}  // namespace stepscope::internal::analysis
