// Version 1 of the format differs only in the end of its header, where it kept as text what is now
// typed metadata. Its GPU records are, bit for bit, the extension records of SourceId::kGpu.
#pragma once

#include <array>

#include "recording/layout.h"
#include "recording/metadata.h"

namespace stepscope::internal::recording {

struct Version1Header : CommonHeader {
  std::array<char, 512> trigger;      ///< It is padded with NUL.
  std::array<char, 3200> gpu_status;  ///< Lines of "key=value", up to a NUL.
  SharedWord overwritten_lanes;
};
static_assert(sizeof(Version1Header) == 4088, "files depend on this layout");

Metadata MetadataOf(const Version1Header& header);

}  // namespace stepscope::internal::recording
