// Reads TensorFlow's RunMetadata, and gives its records to the nodes by tfprof's rules.
#include <utility>

#include <re2/re2.h>

#include "base/text.h"
#include "graph/run_record.h"
#include "model/inputs.h"
#include "model/wire.h"
#include "proto/step_stats_fields.h"
#include "proto/tensor_shape_fields.h"
#include "proto/tfprof/fields.h"

namespace stepscope::internal::model {
namespace {

using proto::tfprof::AllocatorUse;
using proto::tfprof::NodeOutput;
using proto::tfprof::OutputAllocation;

struct Record {
  std::string_view name;
  std::int64_t start = 0;
  std::int64_t micros = 0;
  NodeStep::Memory memory;
  std::vector<NodeStep::Allocation> allocations;
  std::vector<graph::SeenTensor> outputs;  // up to the first slot that is missing
  std::optional<std::size_t> node;
};

struct Device {
  std::string name;
  bool runs_ops = false;  // it is a CPU or a GPU itself, and not one of its streams
  bool sums_streams = false;
  bool is_inside_calls = false;
  std::vector<Record> records;
};

void ReadAllocator(const base::WireField& message, Record& record) {
  NodeStep::Memory& memory = record.memory;
  message.ForEach([&](const base::WireField& field) {
    const auto add_to = [&](std::int64_t& sum) { sum = CappedSum(sum, FigureIn(field)); };
    if (field.number() == AllocatorUse::kTotal) add_to(memory.requested);
    if (field.number() == AllocatorUse::kPeak) add_to(memory.peak);
    if (field.number() == AllocatorUse::kLive) add_to(memory.residual);
    if (field.number() == AllocatorUse::kInUse)
      memory.allocator_in_use = std::max(memory.allocator_in_use, field.Int());
    if (field.number() == proto::step_stats::Memory::kRecords)
      record.allocations.push_back(ReadAllocation(field));
  });
}

void ReadOutput(const base::WireField& message, Record& record) {
  NodeStep::Output output{.slot = message.IntAt(NodeOutput::kSlot)};
  graph::SeenTensor seen;
  message.MessageAt(NodeOutput::kDescription).ForEach([&](const base::WireField& part) {
    if (part.number() == NodeOutput::kShapeInDescription) {
      part.ForEach([&](const base::WireField& dim) {
        if (dim.number() != proto::TensorShapeFields::kDim) return;
        seen.shape.push_back(
            std::max(dim.IntAt(proto::TensorShapeFields::kSizeInDim), kUnknownSize));
      });
    }
    if (part.number() != NodeOutput::kAllocationInDescription) return;
    seen.bytes = std::max<std::int64_t>(part.IntAt(OutputAllocation::kRequested), 0);
    output.bytes = std::max(seen.bytes, part.IntAt(OutputAllocation::kAllocated));
    output.address = part.IntAt(OutputAllocation::kAddress);
    record.memory.output = CappedSum(record.memory.output, output.bytes);
    record.memory.outputs.push_back(output);
  });
  if (output.slot == std::ssize(record.outputs)) record.outputs.push_back(std::move(seen));
}

Record ReadRecord(const base::WireField& message) {
  Record record;
  NodeStep::Memory& memory = record.memory;
  message.ForEach([&](const base::WireField& field) {
    const std::uint32_t number = field.number();
    if (number == proto::step_stats::Node::kName) record.name = field.Bytes();
    if (number == proto::step_stats::Node::kStartMicros) record.start = FigureIn(field);
    if (number == proto::tfprof::NodeStats::kOpEndMicros) record.micros = FigureIn(field);
    if (number == proto::step_stats::Node::kMemory) ReadAllocator(field, record);
    if (number == proto::tfprof::NodeStats::kOutput) ReadOutput(field, record);
    if (number != proto::tfprof::NodeStats::kMemoryStats) return;
    memory.temp = std::max<std::int64_t>(field.IntAt(proto::tfprof::MemoryStats::kTemp), 0);
    memory.persistent =
        std::max<std::int64_t>(field.IntAt(proto::tfprof::MemoryStats::kPersistent), 0);
  });
  record.name = record.name.substr(0, record.name.find(':'));
  memory.time = CappedSum(record.start, record.micros);
  record.micros = std::max<std::int64_t>(record.micros, 1);
  const std::int64_t held = CappedSum(memory.temp, memory.persistent);
  memory.requested = CappedSum(memory.requested, held);
  memory.peak = CappedSum(memory.peak, held);
  memory.residual = CappedSum(memory.residual, memory.persistent);
  return record;
}

Device ReadDevice(const base::WireField& message, bool knows_calls) {
  static const RE2 whole_device(R"(.*/(device:)?[cg]pu:\d+)");
  Device device;
  message.ForEach([&](const base::WireField& field) {
    if (field.number() == proto::step_stats::Device::kName)
      device.name = base::ToValidUtf8(field.Bytes());
    if (field.number() == proto::step_stats::Device::kNodes)
      device.records.push_back(ReadRecord(field));
  });
  for (char& c : device.name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  device.is_inside_calls = knows_calls && device.name.ends_with(graph::kInsideCallsSuffix);
  if (device.is_inside_calls) device.name.resize(device.name.rfind(graph::kInsideCallsSuffix));
  device.sums_streams = SumsStreams(device.name);
  device.runs_ops = RE2::FullMatch(device.name, whole_device);
  return device;
}

// Where TensorFlow inlines a loop or a branch, it numbers the copy: "while/body/_1/while/MatMul".
std::optional<std::size_t> FindNode(const Profile& profile, std::string_view name) {
  static const RE2 copy_number(R"(/(then|else|body|cond|branch\d+)/_\d+/)");
  if (const std::optional<std::size_t> node = profile.Find(name)) return node;
  std::string plain(name);
  return RE2::GlobalReplace(&plain, copy_number, "/\\1/") > 0 ? profile.Find(plain) : std::nullopt;
}

// The nodes that TensorFlow adds as it feeds, partitions and optimises a graph.
bool IsMadeAtRunTime(std::string_view name) {
  static const RE2 made(R"(^_|/_|^Func/|^edge_|ConstantFolding|Optimizer|MEMCPY|RecvTensor)");
  return RE2::PartialMatch({name.data(), name.size()}, made);
}

bool IsNeverANode(std::string_view name) {
  return name.empty() || name == "_SOURCE" || name == "RecvTensor" ||
         name.find("MEMCPY") != std::string_view::npos;
}

// By its elements, for an optimiser may reorder the axes. A dead branch's outputs have no bytes.
bool HasOtherSize(const ProfileNode& node, const Record& record) {
  if (node.flops == 0 || node.output_shapes.empty() || node.output_shapes[0].empty() ||
      record.outputs.empty() || record.outputs[0].bytes == 0) {
    return false;
  }
  const std::int64_t expected = ElementsIn(node.output_shapes[0]);
  return expected != 0 && expected != ElementsIn(record.outputs[0].shape);
}

class RunAdder {
 public:
  RunAdder(std::int64_t step, Profile& profile, GraphSource* source)
      : step_(step), profile_(&profile), source_(source) {}

  // Finds each record's node, and throws Error if the run is of another graph.
  void Match(std::vector<Device>& devices) {
    std::set<std::string_view> foreign;
    std::vector<bool> has_run(profile_->nodes.size());
    for (Device& device : devices) {
      for (Record& record : device.records) {
        record.node = FindNode(*profile_, record.name);
        if (record.node && !IsOnlyFromRuns(*record.node)) {
          has_run[*record.node] = true;
        } else if (device.runs_ops && !device.is_inside_calls && IsForeign(record.name)) {
          foreign.insert(record.name);
        }
      }
    }
    const std::int64_t known = std::ranges::count(has_run, true);
    if (std::ssize(foreign) * 10 <= known) return;
    const std::string counts =
        fmt::format("{} of its {} nodes, such as '{}', are not in the graph", foreign.size(),
                    known + std::ssize(foreign), *foreign.begin());
    if (std::ssize(foreign) > known)
      throw base::InvalidArgument("this RunMetadata is from another graph: {}", counts);
    profile_->notes.push_back(fmt::format("step {} may be from another graph: {}", step_, counts));
  }

  void Add(std::vector<Device>& devices) {
    bool uses_gpu = false;
    bool has_kernels = false;
    for (Device& device : devices) {
      uses_gpu = uses_gpu || IsGpu(device.name);
      has_kernels = has_kernels || (IsGpu(device.name) && device.sums_streams);
      const StringId device_id = profile_->strings.Intern(device.name);
      for (Record& record : device.records) Add(device, device_id, record);
    }
    profile_->misses_streams = profile_->misses_streams || (uses_gpu && !has_kernels);
    profile_->steps.insert(step_);
    if (untimed_ > 0) {
      profile_->notes.push_back(fmt::format(
          "step {} has records with no start time, which add nothing: {}", step_, untimed_));
    }
    if (!resized_.empty()) {
      profile_->notes.push_back(fmt::format(
          "step {} may be from another graph or batch size: the output of '{}' is not of the size "
          "that its FLOPs are counted for",
          step_, resized_));
    }
    if (source_ == nullptr) return;
    TakeBodiesOutOfCalls();
    MarkBodiesNotTaken();
    source_->Update();
  }

 private:
  [[nodiscard]] bool IsOnlyFromRuns(std::size_t node) const {
    return source_ != nullptr && node >= source_->costs().nodes.size();
  }

  [[nodiscard]] std::size_t BodyOf(std::size_t node) const {
    return source_ == nullptr || IsOnlyFromRuns(node) ? 0 : source_->costs().nodes[node].body;
  }

  [[nodiscard]] bool IsForeign(std::string_view name) const {
    if (IsMadeAtRunTime(name) || (source_ != nullptr && source_->IsInFunction(name))) return false;
    const std::size_t slash = name.rfind('/');
    return slash == std::string_view::npos || !profile_->Find(name.substr(0, slash));
  }

  void Add(const Device& device, StringId device_id, Record& record) {
    if (device.name == graph::kDroppedDevice) {
      profile_->notes.push_back(fmt::format("step {} is incomplete: {}", step_, record.name));
      return;
    }
    // The time of such an op stays with its call, unless we know which that is.
    if (device.is_inside_calls && (!record.node || BodyOf(*record.node) == 0)) return;
    if (!record.node && IsNeverANode(record.name)) return;
    const std::size_t index = record.node ? *record.node : NodeOnlyFromRuns(record.name);
    ProfileNode& node = profile_->nodes[index];
    if (device.runs_ops && resized_.empty() &&
        (HasOtherSize(node, record) || ChangesSize(index, record)))
      resized_ = node.name;
    if (source_ != nullptr) source_->See(index, std::move(record.outputs));
    if (device.runs_ops && node.device == 0) node.AddType(node.device = device_id);
    if (device.runs_ops && node.device != device_id) return;

    NodeStep& step = node.steps[step_];
    if (record.start == 0) {
      untimed_ += device.runs_ops || device.sums_streams ? 1 : 0;
      return;
    }
    step.start = step.start == 0 ? record.start : std::min(step.start, record.start);
    step.end = std::max(step.end, CappedSum(record.start, record.micros));
    if (!device.runs_ops && !device.sums_streams) return;
    step.executions.push_back({.device = device_id,
                               .on_accelerator = device.sums_streams,
                               .start = record.start,
                               .micros = record.micros});
    if (device.sums_streams) return;
    ++step.run_count;
    step.memory.push_back(std::move(record.memory));
    step.allocations.insert(step.allocations.end(), record.allocations.begin(),
                            record.allocations.end());
    if (!device.is_inside_calls) return;
    std::int64_t& inside = micros_inside_[source_->costs().bodies[BodyOf(index)].caller];
    inside = CappedSum(inside, record.micros);
  }

  // Within this run, as in a loop whose tensors grow. Its first size is the one that will count.
  bool ChangesSize(std::size_t index, const Record& record) {
    if (profile_->nodes[index].uncounted != graph::Uncounted::kUnknownShape ||
        record.outputs.empty() || record.outputs[0].bytes == 0)
      return false;
    const std::int64_t elements = ElementsIn(record.outputs[0].shape);
    return first_sizes_.try_emplace(index, elements).first->second != elements;
  }

  std::size_t NodeOnlyFromRuns(std::string_view raw_name) {
    const std::string name = base::ToValidUtf8(raw_name);
    if (const std::optional<std::size_t> node = profile_->Find(name)) return *node;
    profile_->Add(name, name);
    return profile_->nodes.size() - 1;
  }

  // A call's record covers the ops in it, which have the time now.
  void TakeBodiesOutOfCalls() {
    for (auto [caller, micros] : micros_inside_) {
      for (NodeStep::Execution& execution : profile_->nodes[caller].steps[step_].executions) {
        const std::int64_t taken = std::min(execution.micros, micros);
        execution.micros -= taken;
        micros -= taken;
      }
    }
  }

  // A node with no step counts as if it ran once. That would be wrong for a branch beside the one
  // that was taken, so its nodes get a step of no runs.
  void MarkBodiesNotTaken() {
    const graph::GraphCosts& costs = source_->costs();
    std::vector<bool> has_run(costs.bodies.size());
    std::set<std::size_t> entered_callers;
    for (std::size_t i = 0; i < costs.nodes.size(); ++i) {
      const std::size_t body = costs.nodes[i].body;
      if (body == 0 || !profile_->nodes[i].steps.contains(step_)) continue;
      has_run[body] = true;
      entered_callers.insert(costs.bodies[body].caller);
    }
    std::vector<bool> is_skipped(costs.bodies.size());
    for (std::size_t body = 1; body < costs.bodies.size(); ++body) {
      const std::size_t caller = costs.bodies[body].caller;
      is_skipped[body] = !has_run[body] &&
                         (entered_callers.contains(caller) || is_skipped[costs.nodes[caller].body]);
    }
    for (std::size_t i = 0; i < costs.nodes.size(); ++i) {
      if (is_skipped[costs.nodes[i].body]) profile_->nodes[i].steps.try_emplace(step_);
    }
  }

  std::int64_t step_;
  Profile* profile_;
  GraphSource* source_;
  std::int64_t untimed_ = 0;
  std::string resized_;  // the first node whose size is not as expected
  std::map<std::size_t, std::int64_t> first_sizes_;
  std::map<std::size_t, std::int64_t> micros_inside_;  // by the node that calls
};

}  // namespace

void AddRunMetadata(std::int64_t step, std::string_view bytes, Profile& profile,
                    GraphSource* source) {
  if (step < 0) throw base::InvalidArgument("a step's number cannot be {}", step);
  if (profile.steps.contains(step)) {
    throw Error(ErrorCode::kAlreadyExists, fmt::format("there is already a step {}", step));
  }
  std::vector<Device> devices;
  ReadWhole(bytes, "RunMetadata", [&](const base::WireField& metadata) {
    metadata.ForEach([&](const base::WireField& stats) {
      if (stats.number() != proto::step_stats::kStepStatsInRunMetadata) return;
      stats.ForEach([&](const base::WireField& field) {
        if (field.number() == proto::step_stats::kDevicesInStepStats)
          devices.push_back(ReadDevice(field, source != nullptr));
      });
    });
  });
  if (std::ranges::all_of(devices, [](const Device& device) { return device.records.empty(); })) {
    throw base::InvalidArgument(
        "this is not a RunMetadata with step stats; run the step with the trace level FULL_TRACE");
  }
  RunAdder adder(step, profile, source);
  adder.Match(devices);
  adder.Add(devices);
}

}  // namespace stepscope::internal::model
