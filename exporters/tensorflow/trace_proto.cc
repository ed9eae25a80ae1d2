#include "exporters/tensorflow/trace_proto.h"

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"
#include "exporters/encoded_strings.h"
#include "exporters/tensorflow/timeline.h"
#include "exporters/wire_writer.h"
#include "proto/map_entry.h"
#include "proto/trace_fields.h"
#include "trace/conventions.h"
#include "trace/process_fields.h"

namespace stepscope::internal::exporters {
namespace {

// A process is a device, and a line is one of its resources.
class TraceProtoWriter {
 public:
  explicit TraceProtoWriter(const Trace& trace)
      : trace_(&trace), timeline_(trace), lines_by_process_(trace.processes.size()) {
    for (const Timeline::Line& line : timeline_.lines()) {
      lines_by_process_[line.process].push_back(&line);
    }
  }

  void Write(auto& root) {
    for (std::uint32_t process = 0; process < trace_->processes.size(); ++process) {
      WriteDevice(root, process);
    }
    for (std::uint32_t process = 0; process < trace_->processes.size(); ++process) {
      WriteIdentity(root, process);
    }
    for (const Timeline::Line& line : timeline_.lines()) {
      timeline_.ForEachEvent(line, [&](const Timeline::Event& event) {
        root.Message(proto::tf_trace::Root::kEvents,
                     [&](auto& out) { WriteEvent(out, line, event); });
      });
    }
  }

 private:
  static std::uint32_t DeviceId(std::uint32_t process) { return process + 1; }

  // The message has no field for warnings, and the device's name is where a viewer shows them.
  [[nodiscard]] std::string DeviceName(std::uint32_t process) const {
    std::string name = trace_->NameOf(trace_->processes[process]);
    if (process == 0) {
      for (const std::string& warning : trace_->Warnings()) name += " [" + warning + "]";
    }
    return base::ToValidUtf8(name);
  }

  void WriteDevice(auto& root, std::uint32_t process) const {
    root.Message(proto::tf_trace::Root::kDevices, [&](auto& entry) {
      entry.Varint(proto::MapEntry::kKey, DeviceId(process));
      entry.Message(proto::MapEntry::kValue, [&](auto& device) {
        device.Bytes(proto::tf_trace::Device::kName, DeviceName(process));
        device.Varint(proto::tf_trace::Device::kId, DeviceId(process));
        for (const Timeline::Line* line : lines_by_process_[process]) WriteResource(device, *line);
      });
    });
  }

  static void WriteResource(auto& device, const Timeline::Line& line) {
    device.Message(proto::tf_trace::Device::kResources, [&](auto& entry) {
      entry.Varint(proto::MapEntry::kKey, line.id);
      entry.Message(proto::MapEntry::kValue, [&](auto& resource) {
        resource.Bytes(proto::tf_trace::Resource::kName, base::ToValidUtf8(line.name));
        resource.Varint(proto::tf_trace::Resource::kId, line.id);
      });
    });
  }

  static void WriteArg(auto& event, std::string_view key, std::string_view text) {
    event.Message(proto::tf_trace::Event::kArgs, [&](auto& entry) {
      entry.Bytes(proto::MapEntry::kKey, key);
      entry.Bytes(proto::MapEntry::kValue, text);
    });
  }

  // Only an event has arguments, so one at the start of the process's first line carries these.
  void WriteIdentity(auto& root, std::uint32_t index) const {
    const Trace::Process& process = trace_->processes[index];
    std::vector<trace::ProcessField> fields = trace::IdentityFields(*trace_, process);
    if (fields.empty() || lines_by_process_[index].empty()) return;
    fields.push_back({trace::kPidKey, process.pid});
    if (process.host == 0) fields.push_back({trace::kHostKey, trace_->host});
    if (const auto device = trace::DeviceField(process)) fields.push_back(*device);
    root.Message(proto::tf_trace::Root::kEvents, [&](auto& event) {
      event.Varint(proto::tf_trace::Event::kDeviceId, DeviceId(index));
      event.Varint(proto::tf_trace::Event::kResourceId, lines_by_process_[index][0]->id);
      event.Bytes(proto::tf_trace::Event::kName, trace::kProcessKind);
      WriteArg(event, trace::kKindKey, trace::kProcessKind);
      for (const trace::ProcessField& field : fields)
        WriteArg(event, field.key, base::ToValidUtf8(field.ValueAsText()));
    });
  }

  void WriteEvent(auto& out, const Timeline::Line& line, const Timeline::Event& event) {
    out.Varint(proto::tf_trace::Event::kDeviceId, DeviceId(line.process));
    out.Varint(proto::tf_trace::Event::kResourceId, line.id);
    const std::optional<std::string> implied_name = timeline_.ImpliedName(event);
    out.Bytes(proto::tf_trace::Event::kName, implied_name ? *implied_name : texts_[event.name]);
    out.Varint(proto::tf_trace::Event::kTimestampPs, event.start_ps);
    out.Varint(proto::tf_trace::Event::kDurationPs, event.duration_ps);

    const auto add = [&](std::string_view key, const Trace::Value& value) {
      WriteArg(out, base::ToValidUtf8(key), base::ToValidUtf8(trace_->ToString(value)));
    };
    for (const Trace::Arg& arg : trace_->ArgsOf(event.args))
      add(trace_->strings[arg.key], arg.value);
    timeline_.ForEachImpliedArg(event, add);
    if (!event.kind.empty()) WriteArg(out, trace::kKindKey, event.kind);
  }

  const Trace* trace_;
  Timeline timeline_;
  std::vector<std::vector<const Timeline::Line*>> lines_by_process_;
  EncodedStrings texts_{trace_->strings, base::ToValidUtf8};
};

}  // namespace

void WriteTraceProto(const Trace& trace, base::Sink& sink) {
  TraceProtoWriter writer(trace);
  WriteMessage(sink, "a Trace message", [&](auto& root) { writer.Write(root); });
}

}  // namespace stepscope::internal::exporters
