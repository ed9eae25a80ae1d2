// Picks fields out of a serialized message, for formats of which only a little is needed.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

#include "stepscope/error.h"

namespace stepscope::internal::base {

/// It borrows the bytes. Of a field that is there twice, the later counts; one that is not there is
/// zero or empty.
class WireMessage {
 public:
  /// Throws Error, as data loss, if they are not a message.
  explicit WireMessage(std::string_view bytes) {
    try {
      for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();)
        fields_.push_back(Read(reader));
    } catch (const protozero::exception&) {
      throw Error(ErrorCode::kDataLoss, "it is damaged or cut short");
    }
  }

  /// A field of any integer type, or a bool.
  [[nodiscard]] std::int64_t Integer(std::uint32_t field, std::int64_t otherwise = 0) const {
    const std::vector<std::int64_t> all = Integers(field);
    return all.empty() ? otherwise : all.back();
  }
  [[nodiscard]] std::uint64_t Unsigned(std::uint32_t field) const {
    return static_cast<std::uint64_t>(Integer(field));
  }
  [[nodiscard]] double Double(std::uint32_t field) const {
    return std::bit_cast<double>(Integer(field));
  }
  [[nodiscard]] std::string_view Bytes(std::uint32_t field) const {
    const std::vector<std::string_view> all = Repeated(field);
    return all.empty() ? std::string_view() : all.back();
  }
  [[nodiscard]] WireMessage Message(std::uint32_t field) const { return WireMessage(Bytes(field)); }

  /// Of a repeated field that is not packed.
  [[nodiscard]] std::vector<std::int64_t> Integers(std::uint32_t field) const {
    std::vector<std::int64_t> all;
    for (const Field& each : fields_) {
      if (each.number == field && each.integer) all.push_back(*each.integer);
    }
    return all;
  }

  [[nodiscard]] std::vector<std::string_view> Repeated(std::uint32_t field) const {
    std::vector<std::string_view> all;
    for (const Field& each : fields_) {
      if (each.number == field && !each.integer) all.push_back(each.bytes);
    }
    return all;
  }

  [[nodiscard]] std::map<std::string_view, std::string_view> Map(std::uint32_t field) const {
    std::map<std::string_view, std::string_view> map;
    for (const std::string_view bytes : Repeated(field)) {
      const WireMessage entry(bytes);
      map[entry.Bytes(1)] = entry.Bytes(2);
    }
    return map;
  }

 private:
  struct Field {
    std::uint32_t number = 0;
    std::optional<std::int64_t> integer{};
    std::string_view bytes{};
  };

  static Field Read(protozero::pbf_reader& reader) {
    const std::uint32_t number = reader.tag();
    switch (reader.wire_type()) {
      case protozero::pbf_wire_type::varint:
        return {.number = number, .integer = reader.get_int64()};
      case protozero::pbf_wire_type::fixed32:
        return {.number = number, .integer = reader.get_fixed32()};
      case protozero::pbf_wire_type::fixed64:
        return {.number = number, .integer = reader.get_sfixed64()};
      default:
        const protozero::data_view view = reader.get_view();
        return {.number = number, .bytes = {view.data(), view.size()}};
    }
  }

  std::vector<Field> fields_;
};

}  // namespace stepscope::internal::base
