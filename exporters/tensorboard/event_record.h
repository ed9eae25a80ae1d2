// TensorBoard's event files: TFRecord streams of Event messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope::internal::exporters {

inline constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";

/// `payload` between its length and checksums.
std::string FrameRecord(std::string_view payload);

/// The Event that every event file starts with.
std::string FileVersionEvent(std::int64_t unix_seconds);

}  // namespace stepscope::internal::exporters
