#include "recording/metadata.h"

#include <algorithm>
#include <optional>

#include <protozero/pbf_writer.hpp>

#include "base/overloaded.h"
#include "base/text.h"
#include "base/wire_message.h"
#include "proto/recording_fields.h"
#include "recording/layout.h"

namespace stepscope::internal::recording {
namespace {

namespace fields = proto::metadata;
using base::WireMessage;
using protozero::pbf_writer;

void WriteAttributes(pbf_writer& parent, std::uint32_t field,
                     const SourceStatus::Attributes& attributes) {
  using fields::Attribute;
  for (const auto& [key, value] : attributes) {
    pbf_writer out(parent, field);
    out.add_bytes(Attribute::kKey, key);
    std::visit(base::Overloaded{
                   [&](std::int64_t number) { out.add_int64(Attribute::kInteger, number); },
                   [&](double number) { out.add_double(Attribute::kDouble, number); },
                   [&](const std::string& text) { out.add_bytes(Attribute::kText, text); },
               },
               value);
  }
}

void WriteStatus(pbf_writer out, SourceId id, const SourceStatus& status) {
  using fields::Source;
  out.add_uint32(Source::kId, static_cast<std::uint32_t>(id));
  for (const std::string& note : status.notes) out.add_bytes(Source::kNotes, note);
  out.add_bytes(Source::kNoteIfUnclosed, status.note_if_unclosed);
  WriteAttributes(out, Source::kAttributes, status.attributes);
  for (const auto& [number, properties] : status.devices) {
    pbf_writer device(out, Source::kDevices);
    device.add_uint32(fields::Device::kNumber, number);
    WriteAttributes(device, fields::Device::kAttributes, properties);
  }
}

std::string WriteAll(const Metadata& metadata) {
  using fields::Root;
  std::string message;
  pbf_writer out(message);
  const auto add_text = [&](std::uint32_t field, std::string_view text) {
    if (!text.empty()) out.add_bytes(field, text.data(), text.size());
  };
  const auto add_number = [&](std::uint32_t field, std::optional<std::int64_t> number) {
    if (number) out.add_int64(field, *number);
  };
  add_text(Root::kProcessId, metadata.process_id);
  add_number(Root::kParentPid, metadata.parent_pid);
  add_number(Root::kStartUnixNs, metadata.start_unix_ns);
  add_text(Root::kJob, base::CutUtf8(metadata.identity.job, kMaxJobBytes));
  add_number(Root::kAttempt, metadata.identity.attempt);
  add_number(Root::kRank, metadata.identity.rank);
  add_number(Root::kWorldSize, metadata.identity.world_size);
  add_text(Root::kTrigger, base::CutUtf8(metadata.trigger, kMaxTriggerBytes));
  for (const auto& [id, status] : metadata.sources) WriteStatus({out, Root::kSources}, id, status);
  if (metadata.is_incomplete) out.add_bool(Root::kIsIncomplete, true);
  return message;
}

// Removes the last item of the first source that has any in `member`. Returns whether there was
// one.
template <typename Items>
bool DropLast(SourceStatuses& sources, Items SourceStatus::* member) {
  for (auto& [id, status] : sources) {
    Items& items = status.*member;
    if (items.empty()) continue;
    items.erase(std::prev(items.end()));
    return true;
  }
  return false;
}

// No count or rank is negative, so such a number is damage and is taken as unknown.
std::optional<std::int64_t> ReadCount(const WireMessage& message, std::uint32_t field) {
  const std::int64_t number = message.Integer(field, -1);
  return number < 0 ? std::nullopt : std::optional(number);
}

// An attribute with a type of value that a later version has added is left out.
SourceStatus::Attributes ReadAttributes(const WireMessage& parent, std::uint32_t field) {
  using fields::Attribute;
  SourceStatus::Attributes attributes;
  for (const std::string_view bytes : parent.Repeated(field)) {
    const WireMessage attribute(bytes);
    const std::string key(attribute.Bytes(Attribute::kKey));
    if (!attribute.Integers(Attribute::kInteger).empty()) {
      attributes[key] = attribute.Integer(Attribute::kInteger);
    } else if (!attribute.Integers(Attribute::kDouble).empty()) {
      attributes[key] = attribute.Double(Attribute::kDouble);
    } else if (!attribute.Repeated(Attribute::kText).empty()) {
      attributes[key] = std::string(attribute.Bytes(Attribute::kText));
    }
  }
  return attributes;
}

SourceStatus ReadStatus(const WireMessage& source) {
  using fields::Source;
  SourceStatus status;
  for (const std::string_view note : source.Repeated(Source::kNotes))
    status.notes.emplace_back(note);
  status.note_if_unclosed = source.Bytes(Source::kNoteIfUnclosed);
  status.attributes = ReadAttributes(source, Source::kAttributes);
  for (const std::string_view bytes : source.Repeated(Source::kDevices)) {
    const WireMessage device(bytes);
    status.devices[static_cast<std::uint32_t>(device.Unsigned(fields::Device::kNumber))] =
        ReadAttributes(device, fields::Device::kAttributes);
  }
  return status;
}

Metadata ReadAll(const WireMessage& root) {
  using fields::Root;
  Metadata metadata;
  metadata.identity = {.job = std::string(root.Bytes(Root::kJob)),
                       .attempt = ReadCount(root, Root::kAttempt),
                       .rank = ReadCount(root, Root::kRank),
                       .world_size = ReadCount(root, Root::kWorldSize)};
  metadata.process_id = root.Bytes(Root::kProcessId);
  metadata.parent_pid = root.Integer(Root::kParentPid);
  metadata.start_unix_ns = ReadCount(root, Root::kStartUnixNs).value_or(0);
  metadata.trigger = root.Bytes(Root::kTrigger);
  metadata.is_incomplete = root.Integer(Root::kIsIncomplete) != 0;
  for (const std::string_view bytes : root.Repeated(Root::kSources)) {
    const WireMessage source(bytes);
    const auto id = static_cast<std::uint8_t>(source.Unsigned(fields::Source::kId));
    metadata.sources[SourceId{id}] = ReadStatus(source);
  }
  return metadata;
}

}  // namespace

void SourceStatus::Update(const SourceStatus& later) {
  for (const std::string& note : later.notes) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(note);
  }
  if (!later.note_if_unclosed.empty()) note_if_unclosed = later.note_if_unclosed;
  for (const auto& [key, value] : later.attributes) attributes[key] = value;
  for (const auto& [number, properties] : later.devices) devices[number] = properties;
}

std::string EncodeMetadata(Metadata metadata) {
  SourceStatuses& sources = metadata.sources;
  while (true) {
    std::string message = WriteAll(metadata);
    if (message.size() <= kMetadataSlotBytes - sizeof(Word)) return message;
    metadata.is_incomplete = true;
    if (!DropLast(sources, &SourceStatus::devices) &&
        !DropLast(sources, &SourceStatus::attributes) && !DropLast(sources, &SourceStatus::notes))
      sources.clear();
  }
}

Metadata DecodeMetadata(std::string_view message) {
  try {
    return ReadAll(WireMessage(message));
  } catch (const Error&) {
    Metadata unreadable;
    unreadable.is_incomplete = true;
    return unreadable;
  }
}

}  // namespace stepscope::internal::recording
