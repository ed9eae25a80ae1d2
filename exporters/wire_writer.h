// Streams a protobuf message of any size without building it in memory.
//
// A nested message is preceded by its length, so the message is described once, as a generic
// function, and that is run twice: on a WireSizer and then on a WireWriter.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "base/sink.h"
#include "stepscope/error.h"

namespace stepscope::internal::exporters {

/// Protobuf's parsers refuse more: 2 GiB, less the few bytes that they read ahead.
inline constexpr std::uint64_t kMaxMessageBytes = (std::uint64_t{1} << 31U) - 64;

constexpr std::uint64_t WireTag(std::uint32_t field, protozero::pbf_wire_type type) {
  return (field << 3U) | static_cast<std::uint32_t>(type);
}

class WireSizer {
 public:
  static constexpr bool kWrites = false;
  template <typename Integer>
  void Varint(std::uint32_t field, Integer value) {
    size_ += TagSize(field) + VarintSize(static_cast<std::uint64_t>(value));
  }
  void Double(std::uint32_t field, double /*value*/) { Fixed64(field, 0); }
  void Fixed64(std::uint32_t field, std::uint64_t value) {
    size_ += TagSize(field) + sizeof(value);
  }
  void Bytes(std::uint32_t field, std::string_view bytes) {
    size_ += TagSize(field) + VarintSize(bytes.size()) + bytes.size();
  }

  /// A small nested message, whose fields `body(out)` adds. The writer will size it again.
  template <typename Body>
  void Message(std::uint32_t field, const Body& body) {
    Nest(field, body);
  }

  /// A large nested message, whose size is kept for the writer. Not for use within a Message().
  template <typename Body>
  void Section(std::uint32_t field, const Body& body) {
    const std::size_t index = section_sizes_.size();
    section_sizes_.push_back(0);
    const std::uint64_t size = Nest(field, body);
    section_sizes_[index] = size;
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] const std::vector<std::uint64_t>& section_sizes() const { return section_sizes_; }

 private:
  static std::uint64_t VarintSize(std::uint64_t value) {
    return (static_cast<std::uint64_t>(std::bit_width(value | 1U)) + 6) / 7;
  }
  static std::uint64_t TagSize(std::uint32_t field) { return VarintSize(field << 3U); }

  template <typename Body>
  std::uint64_t Nest(std::uint32_t field, const Body& body) {
    const std::uint64_t before = size_;
    body(*this);
    const std::uint64_t size = size_ - before;
    size_ += TagSize(field) + VarintSize(size);
    return size;
  }

  std::uint64_t size_ = 0;
  std::vector<std::uint64_t> section_sizes_;
};

/// The counterpart of WireSizer. It needs that one's results only for sections.
class WireWriter {
 public:
  static constexpr bool kWrites = true;

  explicit WireWriter(base::Sink& sink, std::span<const std::uint64_t> section_sizes = {})
      : out_(sink), next_section_size_(section_sizes.begin()) {}

  template <typename Integer>
  void Varint(std::uint32_t field, Integer value) {
    TagAndVarint(WireTag(field, protozero::pbf_wire_type::varint),
                 static_cast<std::uint64_t>(value));
  }

  void Double(std::uint32_t field, double value) {
    Fixed64(field, std::bit_cast<std::uint64_t>(value));
  }

  void Fixed64(std::uint32_t field, std::uint64_t value) {
    static_assert(std::endian::native == std::endian::little);
    char* out = out_.Reserve(kMaxFieldBytes);
    out += protozero::add_varint_to_buffer(out, WireTag(field, protozero::pbf_wire_type::fixed64));
    std::memcpy(out, &value, sizeof(value));
    out_.Commit(out + sizeof(value));
  }

  void Bytes(std::uint32_t field, std::string_view bytes) {
    Length(field, bytes.size());
    out_.Append(bytes);
  }

  template <typename Body>
  void Message(std::uint32_t field, const Body& body) {
    WireSizer sizer;
    body(sizer);
    Length(field, sizer.size());
    body(*this);
  }

  template <typename Body>
  void Section(std::uint32_t field, const Body& body) {
    Length(field, *next_section_size_++);
    body(*this);
  }

  void Flush() { out_.Flush(); }

 private:
  static constexpr std::size_t kMaxFieldBytes = std::size_t{2} * protozero::max_varint_length;

  void Length(std::uint32_t field, std::uint64_t length) {
    TagAndVarint(WireTag(field, protozero::pbf_wire_type::length_delimited), length);
  }

  void TagAndVarint(std::uint64_t tag, std::uint64_t value) {
    char* out = out_.Reserve(kMaxFieldBytes);
    out += protozero::add_varint_to_buffer(out, tag);
    out_.Commit(out + protozero::add_varint_to_buffer(out, value));
  }

  base::SinkBuffer out_;
  std::span<const std::uint64_t>::iterator next_section_size_;
};

/// Writes the message whose fields `body(out)` adds, which must be the same each time it is called.
/// One that no parser would read is refused before a byte is written; `what` names it for that.
template <typename Body>
void WriteMessage(base::Sink& sink, std::string_view what, const Body& body) {
  WireSizer sizer;
  body(sizer);
  if (sizer.size() > kMaxMessageBytes) {
    throw Error(ErrorCode::kResourceExhausted,
                "as " + std::string(what) + " this trace would take " +
                    std::to_string(sizer.size() >> 20U) +
                    " MiB, and protobuf cannot read past 2 GiB; save it as .pftrace or .json.gz, "
                    "which have no limit");
  }
  WireWriter writer(sink, sizer.section_sizes());
  body(writer);
  writer.Flush();
}

}  // namespace stepscope::internal::exporters
