#include "exporters/tensorboard/event_record.h"

#include <protozero/pbf_writer.hpp>

#include "base/crc32c.h"
#include "proto/event_fields.h"

namespace stepscope::internal::exporters {
namespace {

template <typename Unsigned>
std::string LittleEndian(Unsigned value) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof(value); ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

}  // namespace

std::string FrameRecord(std::string_view payload) {
  const std::string length = LittleEndian<std::uint64_t>(payload.size());
  return length + LittleEndian(base::MaskedCrc32c(length)) + std::string(payload) +
         LittleEndian(base::MaskedCrc32c(payload));
}

std::string FileVersionEvent(std::int64_t unix_seconds) {
  std::string bytes;
  protozero::pbf_writer event(bytes);
  event.add_double(proto::tf_event::Event::kWallTime, static_cast<double>(unix_seconds));
  event.add_string(proto::tf_event::Event::kFileVersion, "brain.Event:2");
  return bytes;
}

}  // namespace stepscope::internal::exporters
