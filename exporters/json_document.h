#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/sink.h"
#include "exporters/json_writer.h"
#include "stepscope/api.h"

namespace stepscope::internal::exporters {

/// Null, a bool, a number, a string or a list of strings. It borrows text, so it is for arguments.
struct JsonValue {
  // NOLINTBEGIN(google-explicit-constructor, misc-explicit-constructor): members read as a table
  JsonValue() = default;
  JsonValue(std::same_as<bool> auto flag) : value(flag) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  JsonValue(Integer number)
      : value(std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>{number}) {}
  JsonValue(double number) : value(number) {}  ///< Null if it is not finite.
  JsonValue(const char* text) : value(std::string_view(text)) {}
  JsonValue(std::string_view text) : value(text) {}
  JsonValue(const std::string& text) : value(std::string_view(text)) {}
  JsonValue(const std::vector<std::string>& texts) : value(std::span(texts)) {}
  template <typename Value>
  JsonValue(const std::optional<Value>& maybe)
      : JsonValue(maybe ? JsonValue(*maybe) : JsonValue()) {}
  // NOLINTEND(google-explicit-constructor, misc-explicit-constructor)

  std::variant<std::monostate, bool, std::int64_t, std::uint64_t, double, std::string_view,
               std::span<const std::string>>
      value;
};

/// Writes one JSON object from first member to last, with the punctuation and layout that a
/// JsonWriter leaves to its caller:
///
///     JsonDocument out;
///     out.Add({{"name", trace.name}, {"spans", 3}});
///     out.Key("rows").Objects(rows, [](JsonDocument& out, const Row& row) { out.Add({...}); });
///     return out.Finish();
class STEPSCOPE_API JsonDocument {
 public:
  struct Style {
    bool indented = true;  ///< If not, it is one line with no spaces.
    bool ascii = true;     ///< If not, it is UTF-8.
    /// A longer string is cut to this, and ends in "...".
    std::size_t most_string_bytes = std::numeric_limits<std::size_t>::max();
  };

  struct Member {
    std::string_view key;
    JsonValue value;
  };

  JsonDocument();
  explicit JsonDocument(const Style& style);

  /// Adds members to the innermost open object.
  void Add(std::initializer_list<Member> members);

  /// Starts a member, whose value one of the calls below must give. Inside an array, those calls
  /// add an item and need no key.
  JsonDocument& Key(std::string_view key);

  void Value(const JsonValue& value);

  /// An object, whose members add() adds.
  void Object(const auto& add) {
    Open("{");
    add();
    Close("}");
  }

  /// An array, to which write(item) adds for each of `items`.
  void Array(const auto& items, const auto& write) {
    Open("[");
    for (const auto& item : items) write(item);
    Close("]");
  }

  /// An array of these values.
  void Values(std::initializer_list<JsonValue> values);

  /// An array with an object for each of `items`, whose members add(*this, item) adds.
  void Objects(const auto& items, const auto& add) {
    Array(items, [&](const auto& item) { Object([&] { add(*this, item); }); });
  }

  /// The text, which ends in a newline. Nothing may be added afterwards.
  std::string Finish();

 private:
  void Open(std::string_view bracket);
  void Close(std::string_view bracket);
  void StartItem();
  void StartLine();
  void String(std::string_view text);

  Style style_;
  std::string text_;
  base::StringSink sink_{text_};
  JsonWriter out_{sink_};
  std::size_t depth_ = 1;
  bool is_empty_ = true;  // of the innermost open object or array
  bool is_after_key_ = false;
};

}  // namespace stepscope::internal::exporters
