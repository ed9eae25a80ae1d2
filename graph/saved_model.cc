#include "stepscope/saved_model.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <optional>
#include <set>
#include <utility>

#include <protozero/pbf_writer.hpp>

#include "base/errors.h"
#include "base/file.h"
#include "base/invalid_argument.h"
#include "graph/flatten.h"
#include "graph/nodes.h"
#include "graph/order.h"
#include "graph/wire_shape.h"
#include "proto/saved_model_fields.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;
using internal::base::WireMessage;
using internal::graph::FindEndpoint;
using internal::graph::IsVariable;
using internal::proto::tf_saved::MetaGraph;
namespace tf_saved = internal::proto::tf_saved;

constexpr std::string_view kFileName = "saved_model.pb";
constexpr std::string_view kInitSignature = "__saved_model_init_op";

// The one that has the signature; of several, the one that is for serving on a CPU.
WireMessage ChooseMetaGraph(const WireMessage& model, const std::string& signature) {
  std::optional<WireMessage> chosen;
  std::set<std::string_view> others;
  for (const std::string_view bytes : model.Repeated(tf_saved::SavedModel::kMetaGraphs)) {
    const WireMessage meta(bytes);
    const auto signatures = meta.Map(MetaGraph::kSignatures);
    for (const auto& [name, definition] : signatures) {
      if (!name.starts_with("__saved_model_")) others.insert(name);
    }
    const auto tags = meta.Message(MetaGraph::kInfo).Repeated(tf_saved::MetaInfo::kTags);
    if (signatures.contains(signature) && (!chosen || (tags.size() == 1 && tags[0] == "serve")))
      chosen = meta;
  }
  if (chosen) return *chosen;
  if (model.Repeated(tf_saved::SavedModel::kMetaGraphs).empty())
    throw InvalidArgument("it holds no graph");
  std::string list;
  for (const std::string_view name : others) (list += list.empty() ? "" : ", ") += name;
  throw Error(ErrorCode::kNotFound,
              list.empty() ? "it has no signatures; save it with some, or with Keras's export()"
                           : fmt::format("it has no signature '{}'; it has {}", signature, list));
}

std::map<std::string, SavedModel::Port> PortsOf(const WireMessage& signature, std::uint32_t field) {
  using tf_saved::TensorInfo;
  std::map<std::string, SavedModel::Port> ports;
  for (const auto& [key, bytes] : signature.Map(field)) {
    const WireMessage info(bytes);
    if (info.Bytes(TensorInfo::kName).empty()) {
      throw Error(ErrorCode::kUnimplemented,
                  fmt::format("the signature's '{}' is not a dense tensor", key));
    }
    ports[std::string(key)] = {.tensor = std::string(info.Bytes(TensorInfo::kName)),
                               .dtype = static_cast<DType>(info.Integer(TensorInfo::kDtype)),
                               .shape = internal::graph::ShapeIn(info, TensorInfo::kShape)};
  }
  return ports;
}

class MetaGraphReader {
 public:
  explicit MetaGraphReader(WireMessage meta)
      : meta_(std::move(meta)),
        op_list_(meta_.Message(MetaGraph::kInfo).Bytes(tf_saved::MetaInfo::kOpList)),
        graph_(Graph::FromGraphDef(meta_.Bytes(MetaGraph::kGraphDef), op_list_)) {
    for (const std::string_view op : WireMessage(op_list_).Repeated(1)) {
      std::string function;  // a function with no body is only a signature
      protozero::pbf_writer(function).add_message(1, op.data(), op.size());
      OpDef signature = Function::FromFunctionDef(function).signature;
      const std::string name = signature.name;
      producer_ops_.emplace(name, std::move(signature));
    }
  }

  void Fill(SavedModel& model, const std::string& signature) const {
    const WireMessage definition(meta_.Map(MetaGraph::kSignatures).at(signature));
    model.inputs = PortsOf(definition, tf_saved::Signature::kInputs);
    model.outputs = PortsOf(definition, tf_saved::Signature::kOutputs);
    std::vector<std::string> roots;
    for (const auto* const ports : {&model.inputs, &model.outputs}) {
      for (const auto& [key, port] : *ports) roots.push_back(port.tensor);
    }
    model.graph = Flatten(roots);

    std::map<std::string, std::string> keys = CheckpointKeys();
    if (!meta_.Bytes(MetaGraph::kObjectGraph).empty()) AddOriginalsOfCopies(keys);
    const std::optional<std::set<std::string>> trainable = TrainableNames();
    const auto is_unsaved = [&](const Node& node) {
      return IsVariable(node) && !keys.contains(node.name);
    };
    if (std::ranges::any_of(model.graph.nodes(), is_unsaved)) {
      model.initializers = Initializers();
      roots.insert(roots.end(), model.initializers.begin(), model.initializers.end());
      model.graph = Flatten(roots);
    }
    for (const Node& node : model.graph.nodes()) {
      if (!IsVariable(node)) continue;
      model.graph.AddToCollection(kVariables, node.name);
      if (!trainable || trainable->contains(node.name) || trainable->contains(DebugName(node)))
        model.graph.AddToCollection(kTrainableVariables, node.name);
      if (const auto key = keys.find(node.name); key != keys.end())
        model.checkpoint_keys.insert(*key);
    }
  }

 private:
  [[nodiscard]] Graph Flatten(const std::vector<std::string>& roots) const {
    return internal::graph::Flattened(graph_, roots, [this](std::string_view name) {
      const OpDef* const ours = graph_.FindSignature(name);
      const auto theirs = producer_ops_.find(name);
      return ours != nullptr || theirs == producer_ops_.end() ? ours : &theirs->second;
    });
  }

  // The name that a variable had in Python, where its node's has a number added to that.
  static std::string DebugName(const Node& node) {
    const AttrValue* const attr =
        internal::graph::FindAttr(node.attrs, "debug_name", AttrKind::kString);
    if (attr == nullptr) return node.name;
    const std::string& name = attr->AsString();
    return name.ends_with('/') ? name.substr(0, name.size() - 1) : name;
  }

  [[nodiscard]] std::vector<std::string_view> CollectionValues(std::string_view name,
                                                               std::uint32_t kind) const {
    return WireMessage(meta_.Map(MetaGraph::kCollections)[name])
        .Message(kind)
        .Repeated(tf_saved::Collection::kListValue);
  }

  // Nothing if the model does not say.
  [[nodiscard]] std::optional<std::set<std::string>> TrainableNames() const {
    std::set<std::string> names;
    for (const std::string_view variable :
         CollectionValues(kTrainableVariables, tf_saved::Collection::kBytesList)) {
      names.insert(
          TensorName::Parse(WireMessage(variable).Bytes(tf_saved::VariableDef::kName)).node);
    }
    const auto objects =
        meta_.Message(MetaGraph::kObjectGraph).Repeated(tf_saved::ObjectGraph::kNodes);
    for (const std::string_view object : objects) {
      const WireMessage variable =
          WireMessage(object).Message(tf_saved::ObjectGraph::kNodeVariable);
      if (variable.Integer(tf_saved::SavedVariable::kTrainable) != 0)
        names.emplace(variable.Bytes(tf_saved::SavedVariable::kName));
    }
    if (names.empty() && objects.empty()) return std::nullopt;
    return names;
  }

  [[nodiscard]] std::vector<std::string> Initializers() const {
    const WireMessage signature(meta_.Map(MetaGraph::kSignatures)[kInitSignature]);
    for (const auto& [key, port] : PortsOf(signature, tf_saved::Signature::kOutputs))
      return {TensorName::Parse(port.tensor).node};
    for (const std::string_view collection : {"saved_model_main_op", "legacy_init_op"}) {
      for (const std::string_view node :
           CollectionValues(collection, tf_saved::Collection::kNodeList))
        return {TensorName::Parse(node).node};
    }
    return {};
  }

  // The model's own restore op has strings in it, so it is read and not run: each assignment in it
  // leads back to a variable on one side, and to one of the names given to RestoreV2 on the other.
  [[nodiscard]] std::map<std::string, std::string> CheckpointKeys() const {
    const std::string op(meta_.Message(MetaGraph::kSaver).Bytes(tf_saved::Saver::kRestoreOp));
    if (op.empty()) return {};
    const Graph restore = Flatten({op});
    const auto origin = [&](const TensorName& name) {
      auto [index, output] = FindEndpoint(restore, name, "input");
      const Node* node = &restore.nodes()[index];
      for (std::size_t hops = 0; node->op.starts_with("Identity") && output < node->inputs.size() &&
                                 hops < restore.nodes().size();
           ++hops) {
        std::tie(index, output) = FindEndpoint(restore, node->inputs[output], "input");
        node = &restore.nodes()[index];
      }
      return std::pair(node, output);
    };
    std::map<const Node*, std::vector<std::string_view>> strings;
    const auto string_at = [&](const TensorName& name, std::size_t position) {
      const Node* const node = origin(name).first;
      if (!strings.contains(node)) strings[node] = StringsIn(*node);
      return position < strings[node].size() ? strings[node][position] : std::string_view();
    };

    std::map<std::string, std::string> keys;
    for (const Node& node : restore.nodes()) {
      if ((node.op != "AssignVariableOp" && node.op != "Assign") || node.inputs.size() != 2)
        continue;
      const auto [reader, position] = origin(node.inputs[1]);
      if (reader->op != "RestoreV2" || reader->inputs.size() != 3) continue;
      const std::string& variable = origin(node.inputs[0]).first->name;
      if (!string_at(reader->inputs[2], position).empty()) {
        throw Error(ErrorCode::kUnimplemented,
                    fmt::format("variable '{}' is a part of a partitioned variable", variable));
      }
      keys[variable] = string_at(reader->inputs[1], position);
    }
    return keys;
  }

  // tf.saved_model.save gives each weight of a Keras 3 model a copy. The restore op sets the copy,
  // and the signatures read the original.
  void AddOriginalsOfCopies(std::map<std::string, std::string>& keys) const {
    for (const Node& node : graph_.nodes()) {
      if (node.op != "AssignVariableOp" || node.inputs.size() != 2) continue;
      const auto copy = keys.find(node.inputs[0].node);
      const std::optional<std::size_t> value = graph_.Find(node.inputs[1].node);
      if (copy == keys.end() || !value) continue;
      const Node& read = graph_.nodes()[*value];
      if (read.op == "ReadVariableOp" && read.inputs.size() == 1)
        keys.try_emplace(read.inputs[0].node, copy->second);
    }
  }

  static std::vector<std::string_view> StringsIn(const Node& constant) {
    constexpr std::uint32_t kStringValues = 8;
    const auto value = constant.attrs.find("value");
    if (value == constant.attrs.end()) return {};
    return WireMessage(value->second.AsTensor().bytes).Repeated(kStringValues);
  }

  WireMessage meta_;
  std::string_view op_list_;
  Graph graph_;
  std::map<std::string, OpDef, std::less<>> producer_ops_;
};

}  // namespace

bool SavedModel::IsAt(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ||
         std::filesystem::path(path).filename() == kFileName;
}

SavedModel SavedModel::Load(const std::string& path, const std::string& signature) {
  std::filesystem::path directory = path;
  if (directory.filename() == kFileName) directory = directory.parent_path();
  const std::string file = directory / kFileName;
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored) && std::filesystem::is_directory(path, ignored)) {
    throw Error(ErrorCode::kNotFound,
                fmt::format("'{}' is not a SavedModel: it has no {}{}", path, kFileName,
                            std::filesystem::exists(file + "txt", ignored)
                                ? ", and the text form is not read"
                                : "; Keras writes one with model.export(DIR)"));
  }
  const std::string bytes = internal::base::ReadFile(file, std::numeric_limits<int>::max());
  SavedModel model;
  model.checkpoint = directory / "variables/variables";
  internal::base::WithContext(
      [&] { return "cannot load '" + file + "'"; },
      [&] {
        MetaGraphReader(ChooseMetaGraph(WireMessage(bytes), signature)).Fill(model, signature);
      });
  return model;
}

}  // namespace stepscope
