// Writing the header and the metadata of a recording.
#pragma once

#include <cstddef>
#include <string_view>

#include "recording/layout.h"

namespace stepscope::internal::recording {

/// The process that a recording is of.
struct ProcessName {
  Word pid = 0;
  std::string_view host;
  std::string_view program;
};

/// Lays out a recording at `start`, where there must be kLiteralsOffset zeros. The literal names
/// take the rest of the room up to `blocks_offset`.
RecordingHeader& FormatHeader(std::byte* start, std::size_t blocks_offset, std::size_t block_bytes,
                              const ProcessName& process) noexcept;

/// Replaces the metadata with a message from EncodeMetadata(). A reader sees the old or the new one
/// whole, even if the process is killed in here. For one thread at a time.
void StoreMetadata(RecordingHeader& header, std::string_view message) noexcept;

}  // namespace stepscope::internal::recording
