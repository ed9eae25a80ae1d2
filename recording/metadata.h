// What a recording says about itself. It is stored as a protobuf message, so a reader skips the
// fields that it does not know, and a new field needs no new version of the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "recording/records.h"
#include "stepscope/identity.h"

namespace stepscope::internal::recording {

/// What a source has to say besides its records. Any reader can show it, even one that does not
/// know the source.
struct SourceStatus {
  using Value = std::variant<std::int64_t, double, std::string>;
  using Attributes = std::map<std::string, Value>;

  std::vector<std::string> notes;               ///< These become the trace's notes.
  std::string note_if_unclosed;                 ///< This becomes a note if the process died.
  Attributes attributes;                        ///< These become the trace's metadata.
  std::map<std::uint32_t, Attributes> devices;  ///< Each device's properties, by its number.

  /// Adds what `later` says. Where both have a key, the later value stays.
  void Update(const SourceStatus& later);

  friend bool operator==(const SourceStatus&, const SourceStatus&) = default;
};

using SourceStatuses = std::map<SourceId, SourceStatus>;

struct Metadata {
  Identity identity;
  std::string process_id;  ///< See Trace::Process::id.
  std::int64_t parent_pid = 0;
  std::int64_t start_unix_ns = 0;  ///< When the process was forked or loaded stepscope, or 0.
  std::string trigger;             ///< Why a trigger's file was saved.
  SourceStatuses sources;

  /// Whether some of the above is missing, because it did not fit or could not be read.
  bool is_incomplete = false;

  friend bool operator==(const Metadata&, const Metadata&) = default;
};

/// With these limits, all but the sources' statuses always fit in a slot. Longer text is cut.
inline constexpr std::size_t kMaxJobBytes = 255;
inline constexpr std::size_t kMaxTriggerBytes = 511;

/// A message that fits in a slot of kMetadataSlotBytes. If it would not, devices are left out
/// first, then attributes and then notes, and the message says that it is incomplete.
std::string EncodeMetadata(Metadata metadata);

/// Gives empty, incomplete metadata for bytes that are not a message.
Metadata DecodeMetadata(std::string_view message);

}  // namespace stepscope::internal::recording
