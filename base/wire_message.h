// Picks fields out of a serialized message, for formats of which only a little is needed.
#pragma once

#include <bit>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "base/wire_field.h"
#include "stepscope/error.h"

namespace stepscope::internal::base {

/// It borrows the bytes. Of a field that is there twice, the later counts; one that is not there is
/// zero or empty.
class WireMessage {
 public:
  /// Throws Error, as data loss, if they are not a message.
  explicit WireMessage(std::string_view bytes) {
    try {
      WireField::Complete(bytes).ForEach(
          [this](const WireField& field) { fields_.push_back(field); });
    } catch (const Error&) {
      // The reader's offset is left out, since these bytes may be only a part of a file.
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
    for (const WireField& each : fields_) {
      if (each.number() == field && !each.has_bytes())
        all.push_back(static_cast<std::int64_t>(each.Bits()));
    }
    return all;
  }

  [[nodiscard]] std::vector<std::string_view> Repeated(std::uint32_t field) const {
    std::vector<std::string_view> all;
    for (const WireField& each : fields_) {
      if (each.number() == field && each.has_bytes()) all.push_back(each.Bytes());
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
  std::vector<WireField> fields_;
};

}  // namespace stepscope::internal::base
