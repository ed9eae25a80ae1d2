// Reads and writes tfprof's ProfileProto.
#include <utility>

#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "graph/cost/op_kinds.h"
#include "model/inputs.h"
#include "model/wire.h"
#include "proto/map_entry.h"
#include "proto/step_stats_fields.h"
#include "proto/tfprof/fields.h"

namespace stepscope::internal::model {
namespace {

using proto::tfprof::ProfileFile;
using proto::tfprof::SavedMemory;
using proto::tfprof::SavedNode;
using proto::tfprof::SavedStep;
using protozero::pbf_writer;

constexpr std::string_view kDataFormat = "data_format";

struct MemoryField {
  std::uint32_t number;
  std::int64_t NodeStep::Memory::* member;
  std::uint32_t number_on_accelerator = number;
};

constexpr MemoryField kMemoryFields[] = {
    {SavedMemory::kMicros, &NodeStep::Memory::time},
    {SavedMemory::kHostTemp, &NodeStep::Memory::temp, SavedMemory::kAcceleratorTemp},
    {SavedMemory::kHostPersistent, &NodeStep::Memory::persistent,
     SavedMemory::kAcceleratorPersistent},
    {SavedMemory::kRequested, &NodeStep::Memory::requested},
    {SavedMemory::kPeak, &NodeStep::Memory::peak},
    {SavedMemory::kResidual, &NodeStep::Memory::residual},
    {SavedMemory::kOutput, &NodeStep::Memory::output},
    {SavedMemory::kInUse, &NodeStep::Memory::allocator_in_use},
};

constexpr std::pair<std::uint32_t, std::vector<std::string> Profile::*> kNoteFields[] = {
    {ProfileFile::kNotes, &Profile::notes},
    {ProfileFile::kParameterNotes, &Profile::parameter_notes},
    {ProfileFile::kFlopNotes, &Profile::flop_notes},
};

void AppendIntegers(const base::WireField& field, Shape& values) {
  field.ForEachInt([&](std::int64_t value) { values.push_back(value); });
}

Shape ReadTuple(const base::WireField& tuple) {
  Shape values;
  tuple.ForEach([&](const base::WireField& field) {
    if (field.number() == proto::tfprof::kItems) AppendIntegers(field, values);
  });
  return values;
}

NodeStep::Memory ReadMemory(const base::WireField& message) {
  NodeStep::Memory memory;
  message.ForEach([&](const base::WireField& field) {
    for (const MemoryField& known : kMemoryFields) {
      if (field.number() == known.number || field.number() == known.number_on_accelerator)
        memory.*known.member = FigureIn(field);
    }
    if (field.number() != SavedMemory::kOutputs) return;
    const base::WireField output = field.MessageAt(proto::MapEntry::kValue);
    memory.outputs.push_back(
        {.slot = field.IntAt(proto::MapEntry::kKey),
         .bytes = std::max<std::int64_t>(output.IntAt(SavedMemory::kBytesInOutput), 0),
         .address = output.IntAt(SavedMemory::kAddressInOutput)});
  });
  return memory;
}

class ProfileReader {
 public:
  explicit ProfileReader(Profile& profile) : profile_(&profile), stacks_(profile.strings) {}

  void Read(const base::WireField& file) {
    std::vector<base::WireField> nodes;
    Shape steps;
    file.ForEach([&](const base::WireField& field) {
      if (field.number() == ProfileFile::kNodes) nodes.push_back(AddNode(field));
      if (field.number() == ProfileFile::kStrings) stacks_.AddString(field);
      if (field.number() == ProfileFile::kSteps) AppendIntegers(field, steps);
      if (field.number() == ProfileFile::kMissesStreams)
        profile_->misses_streams = field.Int() != 0;
      for (const auto& [number, notes] : kNoteFields) {
        if (field.number() == number) (profile_->*notes).emplace_back(field.Bytes());
      }
    });
    profile_->steps.insert(steps.begin(), steps.end());
    std::vector<std::size_t> from_tensorflow;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!ReadNode(nodes[i], profile_->nodes[i])) from_tensorflow.push_back(i);
    }
    for (const std::size_t i : from_tensorflow) EstimateBytes(i);
  }

 private:
  StringId Intern(const base::WireField& field) {
    return profile_->strings.Intern(base::ToValidUtf8(field.Bytes()));
  }

  base::WireField AddNode(const base::WireField& entry) {
    const base::WireField node = entry.MessageAt(proto::MapEntry::kValue);
    std::string name = base::ToValidUtf8(node.MessageAt(SavedNode::kName).Bytes());
    if (profile_->Find(name)) throw base::InvalidArgument("two nodes are named '{}'", name);
    index_of_id_[entry.IntAt(proto::MapEntry::kKey)] = profile_->nodes.size();
    profile_->Add(std::move(name), base::ToValidUtf8(node.MessageAt(SavedNode::kOp).Bytes()));
    return node;
  }

  // What a node's fields say that only makes sense once all have been read.
  struct Parts {
    std::map<std::int64_t, std::int64_t> source_of_input;
    std::map<std::int64_t, std::int64_t> output_of_source;
    Shape output_of_input;
    std::map<std::int64_t, Shape> output_shapes;
    std::optional<DType> type;
    bool is_ours = false;
  };

  // Returns whether it has the fields that are our own.
  bool ReadNode(const base::WireField& message, ProfileNode& node) {
    Parts parts;
    message.ForEach([&](const base::WireField& field) { ReadField(field, node, parts); });
    for (const auto& [position, id] : parts.source_of_input) {
      const auto source = index_of_id_.find(id);
      if (source == index_of_id_.end())
        throw base::InvalidArgument("an input of '{}' is not in the profile", node.name);
      const std::size_t at = node.inputs.size();
      node.inputs.emplace_back(source->second, at < parts.output_of_input.size()
                                                   ? parts.output_of_input[at]
                                                   : parts.output_of_source[id]);
    }
    for (auto& [output, shape] : parts.output_shapes) {
      if (output == std::ssize(node.output_shapes)) node.output_shapes.push_back(std::move(shape));
    }
    const std::string_view op = profile_->strings[node.op];
    const bool is_only_from_runs = op == node.name && node.inputs.empty();
    if (!parts.is_ours && node.flops == 0 && !is_only_from_runs &&
        graph::DoesArithmetic(op, parts.type))
      node.uncounted =
          graph::HasFlopFormula(op) ? graph::Uncounted::kNotInOpLog : graph::Uncounted::kNoFormula;
    return parts.is_ours;
  }

  void ReadField(const base::WireField& field, ProfileNode& node, Parts& parts) {
    const auto key = [&] { return field.IntAt(proto::MapEntry::kKey); };
    switch (field.number()) {
      case SavedNode::kInputs:
        parts.source_of_input[key()] = field.IntAt(proto::MapEntry::kValue);
        break;
      case SavedNode::kOutputOfSource:
        parts.output_of_source[key()] = field.IntAt(proto::MapEntry::kValue);
        break;
      case SavedNode::kOutputOfInput:
        return AppendIntegers(field, parts.output_of_input);
      case SavedNode::kOutputShapes:
        parts.output_shapes[key()] = ReadTuple(field.MessageAt(proto::MapEntry::kValue));
        break;
      case SavedNode::kShape:
        return AppendIntegers(field, node.shape);
      case SavedNode::kTypes:
        return node.AddType(Intern(field));
      case SavedNode::kDevice:
        node.device = Intern(field);
        break;
      case SavedNode::kFloatOps:
        node.flops = FigureIn(field);
        break;
      case SavedNode::kCode:
        node.stack = stacks_.Read(field);
        break;
      case SavedNode::kAttrs:
        return ReadAttr(field, node, parts);
      case SavedNode::kSteps:
        node.steps[key()] = ReadStep(field.MessageAt(proto::MapEntry::kValue));
        break;
      case SavedNode::kBytes:
        node.bytes = FigureIn(field);
        parts.is_ours = true;
        break;
      case SavedNode::kUncounted:
        node.uncounted = static_cast<graph::Uncounted>(
            std::min(FigureIn(field), static_cast<std::int64_t>(graph::Uncounted::kNotInOpLog)));
        break;
      default:
        break;
    }
  }

  void ReadAttr(const base::WireField& entry, ProfileNode& node, Parts& parts) {
    const std::string_view name = entry.MessageAt(proto::MapEntry::kKey).Bytes();
    const base::WireField value = entry.MessageAt(proto::MapEntry::kValue);
    if (name == kDataFormat)
      node.data_format = Intern(value.MessageAt(proto::tfprof::Attr::kString));
    if (name == "T") parts.type = static_cast<DType>(value.IntAt(proto::tfprof::Attr::kType));
  }

  NodeStep ReadStep(const base::WireField& message) {
    NodeStep step;
    message.ForEach([&](const base::WireField& field) {
      const std::uint32_t number = field.number();
      if (number == SavedStep::kRunCount) step.run_count = FigureIn(field);
      if (number == SavedStep::kStart) step.start = FigureIn(field);
      if (number == SavedStep::kEnd) step.end = FigureIn(field);
      if (number == SavedStep::kMemory) step.memory.push_back(ReadMemory(field));
      if (number == SavedStep::kAllocations) step.allocations.push_back(ReadAllocation(field));
      if (number == SavedStep::kAcceleratorTimes || number == SavedStep::kCpuTimes)
        ReadExecutions(field, step);
    });
    return step;
  }

  void ReadExecutions(const base::WireField& entry, NodeStep& step) {
    const StringId device = Intern(entry.MessageAt(proto::MapEntry::kKey));
    entry.MessageAt(proto::MapEntry::kValue).ForEach([&](const base::WireField& tuple) {
      const Shape times = ReadTuple(tuple);
      if (times.size() != 2 || times[0] < 0 || times[1] < 0)
        throw Error(ErrorCode::kDataLoss, "an execution lacks its start or its duration");
      step.executions.push_back({.device = device,
                                 .on_accelerator = entry.number() == SavedStep::kAcceleratorTimes,
                                 .start = times[0],
                                 .micros = times[1]});
    });
  }

  [[nodiscard]] const NodeStep::Memory* FirstRunOf(std::size_t node) const {
    for (const auto& [number, step] : profile_->nodes[node].steps) {
      if (!step.memory.empty()) return step.memory.data();
    }
    return nullptr;
  }

  // Without types, only the tensors that a run has measured have a size.
  void EstimateBytes(std::size_t index) {
    ProfileNode& node = profile_->nodes[index];
    const NodeStep::Memory* const own = FirstRunOf(index);
    if (own == nullptr || graph::PassesOn(profile_->strings[node.op])) return;
    node.bytes = own->output;
    for (const auto& [source, slot] : node.inputs) {
      const NodeStep::Memory* const run = FirstRunOf(source);
      if (run == nullptr) continue;
      const auto output =
          std::ranges::find(run->outputs, static_cast<std::int64_t>(slot), &NodeStep::Output::slot);
      if (output != run->outputs.end()) node.bytes = CappedSum(node.bytes, output->bytes);
    }
  }

  Profile* profile_;
  StackReader stacks_;
  std::unordered_map<std::int64_t, std::size_t> index_of_id_;
};

// Adds an entry to a map of messages by integer, and lets `fill` write its value.
template <typename Key, typename Fill>
void AddEntry(pbf_writer& out, std::uint32_t field, Key key, const Fill& fill) {
  pbf_writer entry(out, field);
  entry.add_int64(proto::MapEntry::kKey, static_cast<std::int64_t>(key));
  pbf_writer value(entry, proto::MapEntry::kValue);
  fill(value);
}

void AddPair(pbf_writer& out, std::uint32_t field, std::size_t key, std::size_t value) {
  pbf_writer entry(out, field);
  entry.add_uint64(proto::MapEntry::kKey, key);
  entry.add_uint64(proto::MapEntry::kValue, value);
}

void AddText(pbf_writer& out, std::uint32_t field, std::string_view text) {
  out.add_string(field, base::ToValidUtf8(text));
}

void WriteMemory(const NodeStep::Memory& memory, bool on_gpu, pbf_writer out) {
  for (const MemoryField& field : kMemoryFields) {
    if (memory.*field.member != 0 || field.number == SavedMemory::kMicros)
      out.add_int64(on_gpu ? field.number_on_accelerator : field.number, memory.*field.member);
  }
  for (const NodeStep::Output& output : memory.outputs) {
    AddEntry(out, SavedMemory::kOutputs, output.slot, [&](pbf_writer& value) {
      value.add_int64(SavedMemory::kBytesInOutput, output.bytes);
      value.add_int64(SavedMemory::kAddressInOutput, output.address);
    });
  }
}

void WriteStep(const NodeStep& step, bool on_gpu, const StringTable& strings, pbf_writer& out) {
  out.add_int64(SavedStep::kRunCount, step.run_count);
  out.add_int64(SavedStep::kStart, step.start);
  out.add_int64(SavedStep::kEnd, step.end);
  std::map<StringId, std::vector<const NodeStep::Execution*>> by_device;
  for (const NodeStep::Execution& run : step.executions) by_device[run.device].push_back(&run);
  for (const auto& [device, runs] : by_device) {
    AddText(out, SavedStep::kDevices, strings[device]);
    pbf_writer entry(out,
                     runs[0]->on_accelerator ? SavedStep::kAcceleratorTimes : SavedStep::kCpuTimes);
    AddText(entry, proto::MapEntry::kKey, strings[device]);
    pbf_writer times(entry, proto::MapEntry::kValue);
    for (const NodeStep::Execution* const run : runs) {
      const Shape tuple{run->start, run->micros};
      pbf_writer(times, proto::tfprof::kItems)
          .add_packed_int64(proto::tfprof::kItems, tuple.begin(), tuple.end());
    }
  }
  for (const NodeStep::Memory& memory : step.memory)
    WriteMemory(memory, on_gpu, {out, SavedStep::kMemory});
  for (const NodeStep::Allocation& allocation : step.allocations) {
    pbf_writer record(out, SavedStep::kAllocations);
    record.add_int64(proto::step_stats::AllocationRecord::kMicros, allocation.time);
    record.add_int64(proto::step_stats::AllocationRecord::kBytes, allocation.bytes);
  }
}

// tfprof keeps one output for each node that is read, so ours adds one for each input.
void WriteEdges(const ProfileNode& node, pbf_writer& out) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const auto [source, output] = node.inputs[i];
    AddPair(out, SavedNode::kInputs, i, source);
    AddPair(out, SavedNode::kOutputOfSource, source, output);
    out.add_uint64(SavedNode::kOutputOfInput, output);
  }
  for (std::size_t i = 0; i < node.output_shapes.size(); ++i) {
    const Shape& shape = node.output_shapes[i];
    AddEntry(out, SavedNode::kOutputShapes, i, [&](pbf_writer& tuple) {
      tuple.add_packed_int64(proto::tfprof::kItems, shape.begin(), shape.end());
    });
  }
}

std::string HostOf(std::string_view device) {
  return IsGpu(device) ? std::string(device.substr(0, device.rfind("gpu"))) + "cpu:0"
                       : std::string(device);
}

void WriteNode(const ProfileNode& node, const StringTable& strings, pbf_writer& out) {
  AddText(out, SavedNode::kName, node.name);
  AddText(out, SavedNode::kOp, strings[node.op]);
  AddText(out, SavedNode::kDevice, strings[node.device]);
  AddText(out, SavedNode::kHostDevice, HostOf(strings[node.device]));
  for (const StringId type : node.types) AddText(out, SavedNode::kTypes, strings[type]);
  WriteEdges(node, out);
  out.add_packed_int64(SavedNode::kShape, node.shape.begin(), node.shape.end());
  out.add_int64(SavedNode::kFloatOps, node.flops);
  out.add_int64(SavedNode::kBytes, node.bytes);
  out.add_int64(SavedNode::kUncounted, static_cast<std::int64_t>(node.uncounted));
  if (node.data_format != 0) {
    pbf_writer entry(out, SavedNode::kAttrs);
    AddText(entry, proto::MapEntry::kKey, kDataFormat);
    pbf_writer value(entry, proto::MapEntry::kValue);
    AddText(value, proto::tfprof::Attr::kString, strings[node.data_format]);
  }
  for (const auto& entry : node.steps) {
    AddEntry(out, SavedNode::kSteps, entry.first, [&](pbf_writer& step) {
      WriteStep(entry.second, IsGpu(strings[node.device]), strings, step);
    });
  }
  pbf_writer code(out, SavedNode::kCode);
  for (const StackFrame& frame : node.stack) {
    pbf_writer message(code, proto::tfprof::Code::kFrames);
    message.add_int64(proto::tfprof::CodeFrame::kFileId, frame.file);
    message.add_int64(proto::tfprof::CodeFrame::kFunctionId, frame.function);
    message.add_int32(proto::tfprof::CodeFrame::kLine, frame.line);
  }
}

}  // namespace

// Both start with a repeated message. Here its first field is a map's key, and there a name.
bool LooksLikeProfile(std::string_view bytes) {
  if (!bytes.starts_with('\n')) return false;
  std::size_t last_of_length = 1;
  while (last_of_length < bytes.size() && static_cast<unsigned char>(bytes[last_of_length]) >= 0x80)
    ++last_of_length;
  return last_of_length + 1 < bytes.size() && bytes[last_of_length + 1] == '\b';
}

void ReadProfile(std::string_view bytes, Profile& profile) {
  ReadWhole(bytes, "ProfileProto",
            [&](const base::WireField& file) { ProfileReader(profile).Read(file); });
  if (profile.nodes.empty()) throw base::InvalidArgument("this profile has no nodes");
}

std::string WriteProfile(const Profile& profile) {
  if (profile.nodes.empty()) throw base::InvalidArgument("a model with no nodes has no profile");
  std::string bytes;
  pbf_writer out(bytes);
  std::vector<bool> in_stacks(profile.strings.size());
  bool has_stacks = false;
  for (std::size_t i = 0; i < profile.nodes.size(); ++i) {
    const ProfileNode& node = profile.nodes[i];
    AddEntry(out, ProfileFile::kNodes, i, [&](pbf_writer& message) {
      message.add_uint64(SavedNode::kId, i);
      WriteNode(node, profile.strings, message);
    });
    for (const StackFrame& frame : node.stack)
      has_stacks = in_stacks[frame.file] = in_stacks[frame.function] = true;
  }
  for (StringId id = 0; id < in_stacks.size(); ++id) {
    if (!in_stacks[id]) continue;
    pbf_writer entry(out, ProfileFile::kStrings);
    entry.add_int64(proto::MapEntry::kKey, id);
    AddText(entry, proto::MapEntry::kValue, profile.strings[id]);
  }
  out.add_bool(ProfileFile::kHasStacks, has_stacks);
  out.add_bool(ProfileFile::kMissesStreams, profile.misses_streams);
  out.add_packed_int64(ProfileFile::kSteps, profile.steps.begin(), profile.steps.end());
  for (const auto& [number, notes] : kNoteFields) {
    for (const std::string& note : profile.*notes) AddText(out, number, note);
  }
  if (bytes.size() > std::numeric_limits<std::int32_t>::max()) {
    throw Error(ErrorCode::kResourceExhausted, "a profile cannot be over 2 GiB; trace fewer steps");
  }
  return bytes;
}

}  // namespace stepscope::internal::model
