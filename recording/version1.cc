#include "recording/version1.h"

#include <sstream>
#include <string>

#include "recording/gpu/device_record.h"
#include "trace/conventions.h"

namespace stepscope::internal::recording {
namespace {

// The line has a device's number, six of its properties and its name, with spaces between.
void ReadDeviceLine(const std::string& text, SourceStatus& status) {
  std::istringstream line(text);
  std::uint32_t device = 0;
  line >> device;
  SourceStatus::Attributes& properties = status.devices[device];
  for (const std::string_view key : kDeviceProperties) {
    if (std::int64_t number = 0; line >> number) properties[std::string(key)] = number;
  }
  if (std::string name; std::getline(line >> std::ws, name))
    properties[std::string(trace::kDeviceNameKey)] = name;
}

}  // namespace

Metadata MetadataOf(const Version1Header& header) {
  Metadata metadata;
  metadata.trigger = UpToNul(header.trigger);
  std::istringstream lines(UpToNul(header.gpu_status));
  for (std::string key, value; std::getline(lines, key, '=') && std::getline(lines, value);) {
    SourceStatus& status = metadata.sources[SourceId::kGpu];
    if (key == "note") {
      status.notes.push_back(value);
    } else if (key == "device") {
      ReadDeviceLine(value, status);
    } else {
      status.attributes[key] = value;
      status.note_if_unclosed = kGpuNoteIfUnclosed;
    }
  }
  return metadata;
}

}  // namespace stepscope::internal::recording
