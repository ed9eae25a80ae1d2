#include "importers/json/header.h"

#include <array>
#include <map>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "importers/json/micros.h"
#include "trace/conventions.h"

namespace stepscope::internal::importers {
namespace {

using Json = nlohmann::json;

Json Parse(const std::string& text) { return Json::parse(text, nullptr, false); }

// Null if there is no such member, or no object to have it.
const Json& Member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::optional<std::int64_t> IntegerOf(const Json& json) {
  return json.is_number_integer() ? std::optional(json.get<std::int64_t>()) : std::nullopt;
}

std::string TextOf(const Json& json) {
  return json.is_string() ? json.get<std::string>()
                          : (json.is_primitive() && !json.is_null() ? json.dump() : "");
}

std::vector<Trace::Arg> PropertiesOf(const Json& device, StringTable& strings) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kNumbers = {
      {{"core_count", "numSms"},
       {"memory_size", "totalGlobalMem"},
       {"compute_cap_major", "computeMajor"},
       {"compute_cap_minor", "computeMinor"}}};
  std::vector<Trace::Arg> properties;
  for (const auto& [key, theirs] : kNumbers) {
    if (const auto number = IntegerOf(Member(device, theirs)))
      properties.push_back({.key = strings.Intern(key), .value = *number});
  }
  const std::string name = TextOf(Member(device, "name"));
  const bool nvidia = name.starts_with("NVIDIA") || name.starts_with("Tesla");
  const std::string vendor = nvidia ? "Nvidia" : (name.starts_with("AMD") ? "AMD" : "");
  for (const auto& [key, text] : {std::pair(trace::kDeviceNameKey, name),
                                  std::pair(std::string_view("device_vendor"), vendor)}) {
    if (!text.empty())
      properties.push_back(
          {.key = strings.Intern(key), .value = Trace::Text{strings.Intern(text)}});
  }
  return properties;
}

}  // namespace

void ChromeHeader::Add(const std::string& key, const std::string& value) {
  if (key == "stepscope") return ReadOurs(value);
  if (key == "deviceProperties" || key == "computeProperties") {
    device_properties_ = value;
  } else if (key == "distributedInfo") {
    const Json info = Parse(value);
    rank_ = IntegerOf(Member(info, "rank"));
    for (const char* field : {"backend", "world_size"}) {
      if (info.contains(field))
        out_->trace().metadata.emplace_back(field, TextOf(Member(info, field)));
    }
  } else if (value.starts_with('{') || value.starts_with('[')) {
    out_->LeaveOut("top-level lists and objects other than the events");
  } else if (key == "baseTimeNanoseconds" || key == "beginningOfTime") {
    // The second is clang's, in microseconds.
    const WideTime millionths = MicrosToPicos(TextOf(Parse(value))).value_or(0);
    base_ns_ = millionths / (key == "beginningOfTime" ? 1000 : 1'000'000);
  } else if (key == "host_name") {
    out_->trace().host = TextOf(Parse(value));
  } else if (key != "displayTimeUnit") {
    out_->trace().metadata.emplace_back(key, TextOf(Parse(value)));
  }
}

void ChromeHeader::ReadOurs(const std::string& value) {
  const Json ours = Parse(value);
  Trace& trace = out_->trace();
  is_ours_ = true;
  trace.host = TextOf(Member(ours, "host"));
  trace.duration_ns = IntegerOf(Member(ours, "duration_ns")).value_or(0);
  for (const trace::LossField& field : trace::kLossFields) {
    trace.loss.*field.count +=
        static_cast<std::uint64_t>(IntegerOf(Member(Member(ours, "loss"), field.name)).value_or(0));
  }
  for (const auto& entry : Member(ours, "metadata").items())
    trace.metadata.emplace_back(entry.key(), TextOf(entry.value()));
  for (const Json& note : Member(ours, "notes")) out_->Note(TextOf(note));
}

void ChromeHeader::ApplyRank() const {
  if (!rank_) return;
  for (Trace::Process& process : out_->trace().processes) process.rank = rank_;
}

void ChromeHeader::DescribeDevices(Trace& trace) const {
  std::map<std::int64_t, Trace::ArgRange> by_number;
  for (const Json& device : Parse(device_properties_)) {
    const std::int64_t number = IntegerOf(Member(device, "id")).value_or(std::ssize(by_number));
    by_number[number] = trace.AddArgs(PropertiesOf(device, trace.strings));
  }
  for (Trace::Process& process : trace.processes) {
    const auto found = by_number.find(process.device_number);
    if (process.device != Trace::Device::kHost && found != by_number.end())
      process.properties = found->second;
  }
}

}  // namespace stepscope::internal::importers
