// Writes graphs, functions, the registry and the records of runs as TensorFlow's messages.
#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <string>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "base/invalid_argument.h"
#include "graph/element_types.h"
#include "graph/run_record.h"
#include "proto/run_metadata.pb.h"
#include "stepscope/graph.h"

namespace stepscope {

namespace proto = internal::proto;

namespace {

using internal::base::InvalidArgument;

// That of TensorFlow 2.19, whose meaning of each op we follow.
constexpr int kProducerVersion = 2129;

// Equal messages give equal bytes.
std::string Serialize(const google::protobuf::Message& message) {
  if (message.ByteSizeLong() > std::numeric_limits<int>::max()) {
    throw Error(ErrorCode::kResourceExhausted, "a protobuf message cannot be over 2 GiB");
  }
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&stream);
  }
  return bytes;
}

proto::DataType TypeOf(DType dtype) { return static_cast<proto::DataType>(dtype); }

void Encode(const Shape& shape, proto::Shape& message) {
  for (const std::int64_t size : shape) message.add_dim()->set_size(size);
}

void Encode(const PartialShape& shape, proto::Shape& message) {
  if (shape.sizes) return Encode(*shape.sizes, message);
  message.set_unknown_rank(true);
}

template <typename T>
void Encode(const std::string& bytes, google::protobuf::RepeatedField<T>& values) {
  values.Resize(static_cast<int>(bytes.size() / sizeof(T)), T{});
  if (!values.empty()) std::memcpy(values.mutable_data(), bytes.data(), values.size() * sizeof(T));
}

void Encode(const TensorLiteral& literal, proto::Tensor& message) {
  if (std::ranges::count(internal::graph::AllTypes::kMembers, literal.dtype) == 0) {
    if (!message.ParseFromString(literal.bytes)) {
      throw InvalidArgument("a tensor of {} is not in TensorFlow's encoding",
                            ToString(literal.dtype));
    }
  } else if (literal.bytes.size() == ElementCount(literal.shape) * ElementBytes(literal.dtype)) {
    message.set_tensor_content(literal.bytes);
  } else if (literal.dtype == DType::kFloat32) {
    Encode(literal.bytes, *message.mutable_float_val());
  } else if (literal.dtype == DType::kFloat64) {
    Encode(literal.bytes, *message.mutable_double_val());
  } else if (literal.dtype == DType::kInt32) {
    Encode(literal.bytes, *message.mutable_int_val());
  } else if (literal.dtype == DType::kInt64) {
    Encode(literal.bytes, *message.mutable_int64_val());
  } else {
    for (const char byte : literal.bytes) message.add_bool_val(byte != 0);
  }
  message.set_dtype(TypeOf(literal.dtype));
  message.clear_tensor_shape();
  Encode(literal.shape, *message.mutable_tensor_shape());
}

// NOLINTBEGIN(misc-no-recursion): values nest only as deep as the parser allows
void Encode(const AttrValue& value, proto::AttrValue& message);

void Encode(const Attrs& attrs, google::protobuf::Map<std::string, proto::AttrValue>& messages) {
  for (const auto& [name, value] : attrs) Encode(value, messages[name]);
}

void Encode(const FunctionRef& function, proto::FunctionRef& message) {
  message.set_name(function.name);
  Encode(function.attrs, *message.mutable_attr());
}

void Append(const AttrValue& value, proto::AttrValue::List& list) {
  switch (value.kind()) {
    case AttrKind::kBool:
      return list.add_b(value.AsBool());
    case AttrKind::kInt:
      return list.add_i(value.AsInt());
    case AttrKind::kFloat:
      return list.add_f(value.AsFloat());
    case AttrKind::kString:
      return list.add_s(value.AsString());
    case AttrKind::kType:
      return list.add_type(TypeOf(value.AsType()));
    case AttrKind::kShape:
      return Encode(value.AsShape(), *list.add_shape());
    case AttrKind::kTensor:
      return Encode(value.AsTensor(), *list.add_tensor());
    case AttrKind::kFunction:
      return Encode(value.AsFunction(), *list.add_func());
    default:
      throw InvalidArgument("a list cannot hold a value of kind {}", ToString(value.kind()));
  }
}

void Encode(const AttrValue& value, proto::AttrValue& message) {
  switch (value.kind()) {
    case AttrKind::kNone:
      return;
    case AttrKind::kBool:
      return message.set_b(value.AsBool());
    case AttrKind::kInt:
      return message.set_i(value.AsInt());
    case AttrKind::kFloat:
      return message.set_f(value.AsFloat());
    case AttrKind::kString:
      return message.set_s(value.AsString());
    case AttrKind::kType:
      return message.set_type(TypeOf(value.AsType()));
    case AttrKind::kShape:
      return Encode(value.AsShape(), *message.mutable_shape());
    case AttrKind::kTensor:
      return Encode(value.AsTensor(), *message.mutable_tensor());
    case AttrKind::kFunction:
      return Encode(value.AsFunction(), *message.mutable_func());
    case AttrKind::kPlaceholder:
      return message.set_placeholder(value.AsPlaceholder());
    case AttrKind::kList:
      proto::AttrValue::List& list = *message.mutable_list();
      for (const AttrValue& element : value.AsList()) Append(element, list);
  }
}
// NOLINTEND(misc-no-recursion)

void Encode(const Node& node, proto::NodeDef& message) {
  message.set_name(node.name);
  message.set_op(node.op);
  message.set_device(node.device);
  for (const TensorName& input : node.inputs) {
    message.add_input(input.output == 0 && input.output_name.empty() ? input.node
                                                                     : input.ToString());
  }
  for (const std::string& input : node.control_inputs) message.add_input("^" + input);
  Encode(node.attrs, *message.mutable_attr());
}

void Encode(const ArgDef& arg, proto::OpDef::Arg& message) {
  message.set_name(arg.name);
  if (arg.type) message.set_type(TypeOf(*arg.type));
  message.set_type_attr(arg.type_attr);
  message.set_type_list_attr(arg.type_list_attr);
  message.set_number_attr(arg.number_attr);
  message.set_is_ref(arg.is_ref);
}

void Encode(const AttrDef& attr, proto::OpDef::Attr& message) {
  message.set_name(attr.name);
  message.set_type(attr.is_list ? fmt::format("list({})", ToString(attr.kind))
                                : ToString(attr.kind));
  if (attr.default_value.kind() != AttrKind::kNone) {
    Encode(attr.default_value, *message.mutable_default_value());
  }
  if (!attr.allowed.empty())
    Encode(AttrValue::List(attr.allowed), *message.mutable_allowed_values());
  message.set_has_minimum(attr.minimum.has_value());
  message.set_minimum(attr.minimum.value_or(0));
}

void Encode(const OpDef& op, proto::OpDef& message) {
  message.set_name(op.name);
  message.set_summary(op.summary);
  message.set_is_stateful(op.is_stateful);
  for (const ArgDef& arg : op.inputs) Encode(arg, *message.add_input_arg());
  for (const ArgDef& arg : op.outputs) Encode(arg, *message.add_output_arg());
  for (const AttrDef& attr : op.attrs) Encode(attr, *message.add_attr());
}

void Encode(const Function& function, proto::FunctionDef& message) {
  Encode(function.signature, *message.mutable_signature());
  Encode(function.attrs, *message.mutable_attr());
  for (const Node& node : function.nodes) Encode(node, *message.add_node_def());
  for (const auto& [name, result] : function.results)
    (*message.mutable_ret())[name] = result.ToString();
  for (const auto& [name, node] : function.control_results) {
    message.mutable_signature()->add_control_output(name);
    (*message.mutable_control_ret())[name] = node;
  }
  for (const auto& [index, attrs] : function.input_attrs) {
    Encode(attrs, *(*message.mutable_arg_attr())[index].mutable_attr());
  }
}

void Encode(const Graph& graph, proto::GraphDef& message) {
  for (const Node& node : graph.nodes()) Encode(node, *message.add_node());
  for (const auto& [name, function] : graph.functions()) {
    Encode(*function, *message.mutable_library()->add_function());
  }
  message.mutable_versions()->set_producer(kProducerVersion);
}

void EncodeMemory(const internal::graph::NodeRecord& record, proto::NodeStats& message) {
  proto::NodeStats::Memory& memory = *message.add_memory();
  memory.set_allocator_name(record.allocator);
  memory.set_total_bytes(record.allocated_bytes);
  memory.set_peak_bytes(record.allocated_bytes);
  memory.set_live_bytes(record.kept_bytes);
  memory.set_allocator_bytes_in_use(record.allocator_bytes_in_use);
  const auto add_change = [&](std::int64_t micros, std::int64_t bytes) {
    if (bytes == 0) return;
    proto::NodeStats::AllocationRecord& change = *memory.add_allocation_records();
    change.set_alloc_micros(micros);
    change.set_alloc_bytes(bytes);
  };
  add_change(message.all_start_micros(), record.allocated_bytes);
  add_change(message.all_start_micros() + message.all_end_rel_micros(),
             record.kept_bytes - record.allocated_bytes);
}

void Encode(const internal::graph::NodeRecord& record, proto::NodeStats& message) {
  message.set_node_name(record.name);
  message.set_timeline_label(record.label);
  message.set_thread_id(record.thread);
  message.set_all_start_nanos(record.start_unix_ns);
  message.set_op_end_rel_nanos(record.duration_ns);
  message.set_all_end_rel_nanos(record.duration_ns);
  // Both ends are rounded, and not the length, so that ops which follow each other never overlap.
  const std::int64_t start_us = record.start_unix_ns / 1000;
  const std::int64_t end_us = (record.start_unix_ns + record.duration_ns) / 1000;
  message.set_all_start_micros(start_us);
  message.set_op_end_rel_micros(end_us - start_us);
  message.set_all_end_rel_micros(end_us - start_us);
  if (!record.allocator.empty()) EncodeMemory(record, message);
  for (const internal::graph::NodeRecord::Output& output : record.outputs) {
    proto::NodeStats::Output& slot = *message.add_output();
    slot.set_slot(message.output_size() - 1);
    proto::NodeStats::TensorDescription& tensor = *slot.mutable_tensor_description();
    tensor.set_dtype(TypeOf(output.dtype));
    Encode(output.shape, *tensor.mutable_shape());
    proto::NodeStats::Allocation& allocation = *tensor.mutable_allocation_description();
    allocation.set_requested_bytes(output.bytes);
    allocation.set_allocated_bytes(output.bytes);
    allocation.set_allocator_name(output.allocator);
    allocation.set_ptr(output.address);
  }
}

template <typename Message, typename Value>
std::string SerializeAs(const Value& value) {
  Message message;
  Encode(value, message);
  return Serialize(message);
}

std::vector<const OpDef*> OpsNamed(std::string_view name) {
  if (name.empty()) return ListOps();
  if (const OpDef* const op = FindOp(name)) return {op};
  throw Error(ErrorCode::kNotFound, fmt::format("there is no op '{}'", name));
}

// No op of ours goes by other names in an API.
template <typename Named>
void SetName(const std::string& name, Named& message) {
  message.set_name(name);
  message.set_rename_to(name);
}

}  // namespace

std::string Function::ToFunctionDef() const { return SerializeAs<proto::FunctionDef>(*this); }
std::string Graph::ToGraphDef() const { return SerializeAs<proto::GraphDef>(*this); }

std::string SerializeOpList(std::string_view name) {
  proto::OpList list;
  for (const OpDef* const op : OpsNamed(name)) Encode(*op, *list.add_op());
  return Serialize(list);
}

std::string SerializeApiDefs(std::string_view name) {
  proto::ApiDefs list;
  for (const OpDef* const op : OpsNamed(name)) {
    proto::ApiDefs::Op& api = *list.add_op();
    api.set_graph_op_name(op->name);
    api.set_summary(op->summary);
    api.add_endpoint()->set_name(op->name);
    for (const ArgDef& arg : op->inputs) {
      SetName(arg.name, *api.add_in_arg());
      api.add_arg_order(arg.name);
    }
    for (const ArgDef& arg : op->outputs) SetName(arg.name, *api.add_out_arg());
    for (const AttrDef& attr : op->attrs) {
      proto::ApiDefs::Attr& message = *api.add_attr();
      SetName(attr.name, message);
      if (attr.default_value.kind() == AttrKind::kNone) continue;
      Encode(attr.default_value, *message.mutable_default_value());
    }
  }
  return Serialize(list);
}

std::string internal::graph::SerializeKernels(std::span<const KernelRecord> kernels) {
  proto::KernelList list;
  for (const KernelRecord& kernel : kernels) {
    proto::KernelList::Kernel& message = *list.add_kernel();
    message.set_op(kernel.op);
    message.set_device_type("CPU");
    if (kernel.type_attr.empty()) continue;
    proto::KernelList::Constraint& constraint = *message.add_constraint();
    constraint.set_name(kernel.type_attr);
    Encode(AttrValue::List({kernel.types.begin(), kernel.types.end()}),
           *constraint.mutable_allowed_values());
  }
  return Serialize(list);
}

std::string internal::graph::SerializeRunMetadata(const RunRecord& record) {
  proto::RunMetadata message;
  std::map<std::string_view, proto::RunMetadata::DeviceStats*> devices;
  for (const NodeRecord& node : record.nodes) {
    proto::RunMetadata::DeviceStats*& device = devices[node.device];
    if (device == nullptr) {
      device = message.mutable_step_stats()->add_dev_stats();
      device->set_device(node.device);
    }
    Encode(node, *device->add_node_stats());
  }
  for (const auto& graph : record.graphs) Encode(*graph, *message.add_partition_graphs());
  for (const auto& graph : record.function_graphs) {
    Encode(*graph, *message.add_function_graphs()->add_partition_graphs());
  }
  return Serialize(message);
}

}  // namespace stepscope
