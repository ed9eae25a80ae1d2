// The one reader of protobuf's wire format. wire_message.h adds look-up by field number to it.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include <protozero/exception.hpp>
#include <protozero/types.hpp>
#include <protozero/varint.hpp>

#include "stepscope/error.h"

namespace stepscope::internal::base {

/// One field of a protobuf message, which borrows the file's bytes. Unlike a generated parser, this
/// reads a file that is cut short as far as it goes, and says where a damaged one is damaged.
class WireField {
 public:
  /// A message that must be complete: one that ends too soon counts as damaged.
  static WireField Complete(std::string_view message) {
    WireField root;
    root.file_ = root.start_ = message.data();
    root.bytes_ = message;
    return root;
  }

  /// The message that is a whole file. `was_cut` is set if the file is found to end too soon.
  static WireField Root(std::string_view file, bool& was_cut) {
    WireField root = Complete(file);
    root.was_cut_ = &was_cut;
    root.cut_ = true;  // nothing says where it should end
    return root;
  }

  [[nodiscard]] std::uint32_t number() const { return number_; }
  [[nodiscard]] bool has_bytes() const { return type_ == Type::length_delimited; }

  /// Whether the file ends inside this field.
  [[nodiscard]] bool cut() const { return cut_; }

  /// These throw Error if the field is of another type.
  [[nodiscard]] std::int64_t Int() const {
    return static_cast<std::int64_t>(Expect(Type::varint).value_);
  }
  [[nodiscard]] double Double() const {
    return std::bit_cast<double>(Expect(Type::fixed64).value_);
  }
  [[nodiscard]] std::string_view Bytes() const { return Expect(Type::length_delimited).bytes_; }

  /// The bits of a varint, a fixed32 or a fixed64. Throws Error if the field has bytes instead.
  [[nodiscard]] std::uint64_t Bits() const {
    if (type_ != Type::fixed32)
      return type_ == Type::fixed64 ? value_ : Expect(Type::varint).value_;
    std::uint32_t bits = 0;
    std::memcpy(&bits, bytes_.data(), sizeof(bits));
    return bits;
  }

  /// Calls visit(integer) for each in this occurrence of a repeated field, packed or not.
  template <typename Visit>
  void ForEachInt(const Visit& visit) const {
    if (!has_bytes()) {
      visit(Int());
      return;
    }
    const char* const end = bytes_.data() + bytes_.size();
    try {
      for (const char* at = bytes_.data(); at != end;)
        visit(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
    } catch (const protozero::exception&) {
      Fail("a list of integers is malformed");
    }
  }

  /// Calls visit(field) for each field of this message. Throws Error if it is damaged.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (std::string_view rest = Bytes(); !rest.empty();) {
      WireField field = *this;
      if (!field.ReadFrom(rest)) return;
      visit(field);
    }
  }

  /// The last field with this number, or `*this` with no bytes.
  [[nodiscard]] WireField MessageAt(std::uint32_t number) const {
    WireField found = *this;
    found.bytes_ = {};
    ForEach([&](const WireField& field) {
      if (field.number() == number) found = field;
    });
    return found;
  }

  /// The value of the last field with this number, or 0.
  [[nodiscard]] std::int64_t IntAt(std::uint32_t number) const {
    std::int64_t value = 0;
    ForEach([&](const WireField& field) {
      if (field.number() == number) value = field.Int();
    });
    return value;
  }

 private:
  using Type = protozero::pbf_wire_type;

  // On entry this is a copy of the parent. Returns false if the file ends before the field has a
  // value.
  [[gnu::always_inline]] bool ReadFrom(std::string_view& rest) {
    start_ = rest.data();
    const char* at = start_;
    const char* const end = start_ + rest.size();
    try {
      const std::uint64_t tag = protozero::decode_varint(&at, end);
      number_ = static_cast<std::uint32_t>(tag >> 3U);
      type_ = static_cast<Type>(tag & 7U);
      if (number_ == 0 || tag > UINT32_MAX) Fail("a field has no valid number");
      if (type_ == Type::varint || has_bytes()) value_ = protozero::decode_varint(&at, end);
    } catch (const protozero::end_of_buffer_exception&) {
      NoteOverrun();
      return false;
    } catch (const protozero::varint_too_long_exception&) {
      Fail("a number is too long");
    }
    const std::uint64_t size = PayloadBytes();
    const bool overruns = size > static_cast<std::uint64_t>(end - at);
    if (overruns) NoteOverrun();
    cut_ = overruns;
    bytes_ = {at, overruns ? end : at + size};
    rest = {at + bytes_.size(), end};
    if (type_ == Type::fixed64 && !overruns) std::memcpy(&value_, at, sizeof(value_));
    return has_bytes() || !overruns;
  }

  [[nodiscard]] std::uint64_t PayloadBytes() const {
    switch (type_) {
      case Type::varint:
        return 0;
      case Type::fixed32:
        return 4;
      case Type::fixed64:
        return 8;
      case Type::length_delimited:
        if (value_ > INT32_MAX) Fail("a field is longer than any can be");
        return value_;
      default:
        Fail("a field is of no known type");
    }
  }

  // Only a message that the file's end cuts into may have a field that runs past its own.
  void NoteOverrun() const {
    if (!cut_) Fail("a field runs past the end of its message");
    *was_cut_ = true;
  }

  [[nodiscard]] const WireField& Expect(Type type) const {
    if (type_ != type) Fail("a field is of the wrong type");
    return *this;
  }

  [[noreturn]] void Fail(const char* cause) const {
    throw Error(ErrorCode::kDataLoss, std::string("its protobuf data is damaged: ") + cause +
                                          ", at byte offset " + std::to_string(start_ - file_));
  }

  const char* file_ = nullptr;
  bool* was_cut_ = nullptr;
  const char* start_ = nullptr;
  std::string_view bytes_;
  std::uint64_t value_ = 0;
  std::uint32_t number_ = 0;
  Type type_ = Type::length_delimited;
  bool cut_ = false;
};

}  // namespace stepscope::internal::base
