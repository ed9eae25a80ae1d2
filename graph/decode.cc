// Reads TensorFlow's GraphDef and FunctionDef.
#include <algorithm>
#include <array>
#include <limits>
#include <string>
#include <unordered_map>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/text_format.h>

#include "base/encoding.h"
#include "base/errors.h"
#include "base/file.h"
#include "base/invalid_argument.h"
#include "graph/element_types.h"
#include "proto/graph.pb.h"
#include "stepscope/graph.h"

namespace stepscope {

namespace proto = internal::proto;

namespace {

using internal::base::InvalidArgument;

constexpr std::size_t kMaxGraphBytes = std::numeric_limits<int>::max();
constexpr int kMaxTextNesting = 100;

// TensorFlow's fields that do not change what a graph computes, each between spaces.
constexpr std::string_view kUnreadFields =
    " allows_uninitialized_input bad_consumers debug_info deprecation description"
    " experimental_debug_info experimental_full_type experimental_type gradient handle_data"
    " is_aggregate is_commutative is_distributed_communication min_consumer name"
    " registered_gradients resource_arg_unique_id resource_handle_val variant_val version"
    " version_number ";

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }
  // The parser only warns of a field that the schema lacks, and names it last, in quotes. Unless it
  // is one of TensorFlow's, it is a typing mistake that would change the graph.
  void AddWarning(int line, int column, const std::string& message) override {
    const std::string head = message.substr(0, message.rfind('"'));
    const std::string field = fmt::format(" {} ", head.substr(head.rfind('"') + 1));
    if (kUnreadFields.find(field) == std::string_view::npos) AddError(line, column, message);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

bool LooksLikeText(std::string_view bytes) {
  return std::ranges::none_of(bytes,
                              [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); });
}

// Binary is tried first. Text can pass for it, but then leaves `message` without its first field.
void Parse(std::string_view bytes, std::string_view what, google::protobuf::Message& message) {
  if (bytes.size() > kMaxGraphBytes) {
    throw Error(ErrorCode::kResourceExhausted, fmt::format("a {} cannot be over 2 GiB", what));
  }
  const google::protobuf::LogSilencer quiet;  // failures are reported by the Error
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    message.GetReflection()->ListFields(message, &fields);
    if (!fields.empty() && fields[0]->number() == 1) return;
  }
  const std::string text = internal::base::FileTextToUtf8(bytes);
  if (!LooksLikeText(text)) {
    throw InvalidArgument("this is not a {}, or it is cut short{}", what,
                          what == "GraphDef" ? " (for a SavedModel, give its directory; a .keras "
                                               "or .h5 file needs model.export(DIR) first)"
                                             : "");
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxTextNesting);
  if (!parser.ParseFromString(text, &message) || !error.text().empty()) {
    throw InvalidArgument("this is not a text {}: {}", what, error.text());
  }
}

Shape SizesOf(const proto::Shape& shape) {
  Shape sizes;
  for (const proto::Shape::Dim& dim : shape.dim()) sizes.push_back(dim.size());
  return sizes;
}

template <typename T>
std::string BytesOf(const google::protobuf::RepeatedField<T>& values) {
  if (values.empty()) return {};
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

AttrValue Decode(const proto::Tensor& tensor) {
  TensorLiteral literal{.dtype = static_cast<DType>(tensor.dtype()),
                        .shape = SizesOf(tensor.tensor_shape()),
                        .bytes = {}};
  switch (literal.dtype) {
    case DType::kFloat32:
      literal.bytes = BytesOf(tensor.float_val());
      break;
    case DType::kFloat64:
      literal.bytes = BytesOf(tensor.double_val());
      break;
    case DType::kInt32:
      literal.bytes = BytesOf(tensor.int_val());
      break;
    case DType::kInt64:
      literal.bytes = BytesOf(tensor.int64_val());
      break;
    case DType::kBool:
      literal.bytes = BytesOf(tensor.bool_val());
      break;
    default:
      literal.bytes = tensor.SerializeAsString();
      return literal;
  }
  if (tensor.tensor_content().empty()) return literal;
  literal.bytes = tensor.tensor_content();
  const std::size_t expected = ElementCount(literal.shape) * ElementBytes(literal.dtype);
  if (literal.bytes.size() != expected) {
    throw InvalidArgument("a tensor of shape {} has {} bytes, not {}", ToString(literal.shape),
                          literal.bytes.size(), expected);
  }
  return literal;
}

AttrValue Decode(const proto::Shape& shape) {
  if (shape.unknown_rank()) return PartialShape{};
  const Shape sizes = SizesOf(shape);
  if (std::ranges::any_of(sizes, [](std::int64_t size) { return size < kUnknownSize; })) {
    throw InvalidArgument("shape {} has a negative size", ToString(sizes));
  }
  return PartialShape{sizes};
}

// NOLINTBEGIN(misc-no-recursion): the parser limits how deep messages nest
AttrValue Decode(const proto::AttrValue& value);

Attrs Decode(const google::protobuf::Map<std::string, proto::AttrValue>& values) {
  Attrs attrs;
  for (const auto& entry : values) attrs.emplace(entry.first, Decode(entry.second));
  return attrs;
}

AttrValue Decode(const proto::FunctionRef& function) {
  return FunctionRef{.name = function.name(), .attrs = Decode(function.attr())};
}

AttrValue Decode(const proto::AttrValue::List& list) {
  std::vector<AttrValue> values;
  for (const std::string& text : list.s()) values.emplace_back(text);
  for (const std::int64_t integer : list.i()) values.emplace_back(integer);
  for (const float real : list.f()) values.emplace_back(real);
  for (const bool flag : list.b()) values.emplace_back(flag);
  for (const int type : list.type()) values.emplace_back(static_cast<DType>(type));
  for (const proto::Shape& shape : list.shape()) values.push_back(Decode(shape));
  for (const proto::Tensor& tensor : list.tensor()) values.push_back(Decode(tensor));
  for (const proto::FunctionRef& function : list.func()) values.push_back(Decode(function));
  return AttrValue::List(std::move(values));
}

AttrValue Decode(const proto::AttrValue& value) {
  switch (value.value_case()) {
    case proto::AttrValue::kB:
      return value.b();
    case proto::AttrValue::kI:
      return std::int64_t{value.i()};
    case proto::AttrValue::kF:
      return value.f();
    case proto::AttrValue::kS:
      return value.s();
    case proto::AttrValue::kType:
      return static_cast<DType>(value.type());
    case proto::AttrValue::kShape:
      return Decode(value.shape());
    case proto::AttrValue::kTensor:
      return Decode(value.tensor());
    case proto::AttrValue::kFunc:
      return Decode(value.func());
    case proto::AttrValue::kPlaceholder:
      return AttrValue::Placeholder(value.placeholder());
    default:
      return Decode(value.list());  // old graphs leave an empty list unset
  }
}
// NOLINTEND(misc-no-recursion)

// "argument", "argument:1", "node:output" or "node:output:1".
TensorName ParseInBody(std::string_view text) {
  TensorName name = TensorName::Parse(text);
  if (name.node.size() == text.size()) name.output = TensorName::kWholeList;
  if (const std::size_t colon = name.node.find(':'); colon != std::string::npos) {
    name.output_name = name.node.substr(colon + 1);
    name.node.resize(colon);
  }
  return name;
}

ArgDef Decode(const proto::OpDef::Arg& arg) {
  ArgDef decoded{.name = arg.name(),
                 .type_attr = arg.type_attr(),
                 .type_list_attr = arg.type_list_attr(),
                 .number_attr = arg.number_attr(),
                 .is_ref = arg.is_ref()};
  if (arg.type() != proto::DT_INVALID) decoded.type = static_cast<DType>(arg.type());
  return decoded;
}

AttrDef Decode(const proto::OpDef::Attr& attr) {
  AttrDef decoded{.name = attr.name(), .is_list = attr.type().starts_with("list(")};
  for (int kind = 0; kind < static_cast<int>(AttrKind::kList); ++kind) {
    const std::string name = ToString(static_cast<AttrKind>(kind));
    if (attr.type() == name || attr.type() == fmt::format("list({})", name)) {
      decoded.kind = static_cast<AttrKind>(kind);
    }
  }
  if (attr.has_default_value()) decoded.default_value = Decode(attr.default_value());
  if (attr.has_minimum()) decoded.minimum = attr.minimum();
  decoded.allowed = Decode(attr.allowed_values().list()).AsList();
  return decoded;
}

class GraphDecoder {
 public:
  GraphDecoder(int producer_version, std::string_view producer_op_list)
      : producer_version_(producer_version) {
    if (!producer_op_list.empty()) Parse(producer_op_list, "list of ops", producer_ops_);
    for (const proto::OpDef& op : producer_ops_.op()) producer_op_named_[op.name()] = &op;
  }

  [[nodiscard]] Node DecodeNode(const proto::NodeDef& def,
                                TensorName (*parse_input)(std::string_view)) const {
    Node node{.name = def.name(), .op = def.op(), .device = def.device()};
    for (const std::string& input : def.input()) {
      if (input.starts_with('^')) {
        node.control_inputs.push_back(input.substr(1));
      } else {
        node.inputs.push_back(parse_input(input));
      }
    }
    node.attrs = internal::base::WithContext([&] { return fmt::format("node '{}'", def.name()); },
                                             [&] { return Decode(def.attr()); });
    // Until graph version 22, a placeholder of any shape was written as a scalar.
    if (producer_version_ > 0 && producer_version_ < 22 && node.op == "Placeholder") {
      const auto shape = node.attrs.find("shape");
      if (shape != node.attrs.end() && shape->second == PartialShape{Shape{}})
        node.attrs.erase(shape);
    }
    DropNewerDefaults(node);
    return node;
  }

  [[nodiscard]] Function DecodeFunction(const proto::FunctionDef& def) const {
    const proto::OpDef& signature = def.signature();
    Function function{.signature = {.name = signature.name(),
                                    .summary = signature.summary(),
                                    .is_stateful = signature.is_stateful()}};
    // Not in the braces: GCC 12 destroys a nested aggregate twice if a later member throws.
    function.attrs = Decode(def.attr());
    for (const auto& arg : signature.input_arg()) function.signature.inputs.push_back(Decode(arg));
    for (const auto& arg : signature.output_arg())
      function.signature.outputs.push_back(Decode(arg));
    for (const auto& attr : signature.attr()) function.signature.attrs.push_back(Decode(attr));
    for (const auto& node : def.node_def()) function.nodes.push_back(DecodeNode(node, ParseInBody));
    for (const auto& entry : def.ret()) function.results[entry.first] = ParseInBody(entry.second);
    for (const auto& entry : def.control_ret())
      function.control_results[entry.first] = entry.second;
    for (const auto& entry : def.arg_attr()) {
      function.input_attrs[entry.first] = Decode(entry.second.attr());
    }
    return function;
  }

 private:
  void DropNewerDefaults(Node& node) const {
    const auto theirs = producer_op_named_.find(node.op);
    const OpDef* const ours = theirs == producer_op_named_.end() ? nullptr : FindOp(node.op);
    if (ours == nullptr) return;
    for (const proto::OpDef::Attr& attr : theirs->second->attr()) {
      const auto given = node.attrs.find(attr.name());
      if (given != node.attrs.end() && attr.has_default_value() &&
          std::ranges::count(ours->attrs, attr.name(), &AttrDef::name) == 0 &&
          given->second == Decode(attr.default_value())) {
        node.attrs.erase(given);
      }
    }
  }

  int producer_version_;
  proto::OpList producer_ops_;
  std::unordered_map<std::string, const proto::OpDef*> producer_op_named_;
};

}  // namespace

std::string ToString(DType dtype) {
  if (dtype == DType::kFloat32) return "float32";
  if (dtype == DType::kFloat64) return "float64";
  const int number = static_cast<int>(dtype);
  if (!proto::DataType_IsValid(number)) return "number " + std::to_string(number);
  std::string name(proto::DataType_Name(number).substr(std::size("DT_") - 1));
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return name;
}

Function Function::FromFunctionDef(std::string_view bytes) {
  proto::FunctionDef def;
  Parse(bytes, "FunctionDef", def);
  if (def.signature().name().empty()) throw InvalidArgument("this FunctionDef has no name");
  return GraphDecoder(0, {}).DecodeFunction(def);
}

Graph Graph::FromGraphDef(std::string_view bytes, std::string_view producer_op_list) {
  // Nodes that are decoded into the holes of a freed message are slow to walk ever after.
  google::protobuf::Arena arena;
  proto::GraphDef& def = *google::protobuf::Arena::CreateMessage<proto::GraphDef>(&arena);
  Parse(bytes, "GraphDef", def);
  if (def.node_size() == 0) throw InvalidArgument("this graph has no nodes");
  const GraphDecoder decoder(def.versions().producer(), producer_op_list);
  Graph graph;
  for (proto::NodeDef& node : *def.mutable_node()) {
    graph.Add(decoder.DecodeNode(node, TensorName::Parse));
    for (auto& attr : *node.mutable_attr()) {  // so that the weights are not held twice
      if (attr.second.has_tensor())
        std::string().swap(*attr.second.mutable_tensor()->mutable_tensor_content());
    }
  }
  for (const proto::FunctionDef& function : def.library().function()) {
    graph.AddFunction(std::make_shared<const Function>(decoder.DecodeFunction(function)));
  }
  return graph;
}

Graph Graph::Load(const std::string& path) {
  const std::string bytes = internal::base::ReadFile(path, kMaxGraphBytes);
  return internal::base::WithContext([&] { return "cannot load '" + path + "'"; },
                                     [&] { return FromGraphDef(bytes); });
}

}  // namespace stepscope
