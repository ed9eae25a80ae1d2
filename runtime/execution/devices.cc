#include "runtime/execution/devices.h"

#include <cstring>

#include "base/invalid_argument.h"
#include "stepscope/span.h"

namespace stepscope::internal::runtime {
namespace {

constexpr std::size_t kMaxDevices = 1024;

// Removes from `text` all up to and including the separator, and returns what came before that.
std::string_view TakeField(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

bool ReadNumber(std::string_view text, std::string& part) {
  part = text == "*" ? "" : text;
  return part.find_first_not_of("0123456789") == std::string::npos;
}

bool ReadPart(std::string_view text, DeviceName& name) {
  std::string_view key = TakeField(text, ':');
  if (key == "job") {
    name.job = text == "*" ? "" : text;
    return !text.empty();
  }
  if (key == "replica") return ReadNumber(text, name.replica);
  if (key == "task") return ReadNumber(text, name.task);
  const bool is_marked = key == "device";
  if (is_marked) key = TakeField(text, ':');
  name.type = key == "*" ? "" : key;
  for (char& c : name.type) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  const bool is_type = is_marked || name.type == "CPU" || name.type == "GPU" || name.type == "TPU";
  return is_type && !key.empty() && ReadNumber(text, name.index);
}

}  // namespace

Tensor Device::CopyIn(const Tensor& tensor, const OpName& op_name) const {
  STEPSCOPE_SPAN_AS(span, "CopyToDevice", 2);
  const std::string_view bytes = tensor.bytes();
  if (span.recording()) {
    span.Arg("from", tensor.device()).Arg("to", name()).Arg("bytes", bytes.size());
  }
  Tensor copy = TensorAccess::Allocate(*allocator, op_name, tensor.dtype(), tensor.shape());
  bytes.copy(static_cast<char*>(copy.mutable_data()), bytes.size());
  return copy;
}

DeviceName DeviceName::Parse(std::string_view text) {
  DeviceName name;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view part = TakeField(rest, '/');
    if (!part.empty() && !ReadPart(part, name)) {
      throw base::InvalidArgument("'{}' is not a device's name, such as '/device:CPU:0' or 'CPU:0'",
                                  text);
    }
  }
  return name;
}

DeviceName DeviceName::Within(const DeviceName& outer) const {
  DeviceName merged = *this;
  for (const auto part : {&DeviceName::job, &DeviceName::replica, &DeviceName::task,
                          &DeviceName::type, &DeviceName::index}) {
    if ((merged.*part).empty()) merged.*part = outer.*part;
  }
  return merged;
}

std::string DeviceName::ToString() const {
  std::string text;
  if (!job.empty()) text += "/job:" + job;
  if (!replica.empty()) text += "/replica:" + replica;
  if (!task.empty()) text += "/task:" + task;
  if (type.empty() && index.empty()) return text;
  return fmt::format("{}/device:{}:{}", text, type.empty() ? "*" : type,
                     index.empty() ? "*" : index);
}

DeviceSet::DeviceSet(std::vector<VirtualDevice> shares) {
  if (shares.empty()) shares.emplace_back();
  if (shares.size() > kMaxDevices)
    throw base::InvalidArgument("there can be at most {} devices", kMaxDevices);
  const std::int64_t machine = MachineMemoryBytes();
  for (const VirtualDevice& share : shares) {
    if (share.memory_limit < 0) throw base::InvalidArgument("a memory limit cannot be negative");
    const std::string name = fmt::format("CPU:{}", devices_.size());
    devices_.push_back(
        {.index = devices_.size(),
         .allocator = std::make_shared<Allocator>(
             name, "/job:localhost/replica:0/task:0/device:" + name,
             share.memory_limit == 0 ? machine : std::min(share.memory_limit, machine))});
  }
}

const Device& DeviceSet::Find(const DeviceName& name, bool soft) const {
  const auto matches = [](const std::string& part, std::string_view ours) {
    return part.empty() || part == ours;
  };
  if (matches(name.job, "localhost") && matches(name.replica, "0") && matches(name.task, "0") &&
      matches(name.type, "CPU")) {
    for (const Device& device : devices_) {
      if (matches(name.index, std::to_string(device.index))) return device;
    }
  }
  if (soft) return devices_[0];
  throw base::InvalidArgument(
      "no device matches '{}'; there {} CPU:0{}", name.ToString(),
      devices_.size() == 1 ? "is only" : "are",
      devices_.size() == 1 ? "" : " to " + devices_.back().allocator->name());
}

}  // namespace stepscope::internal::runtime
