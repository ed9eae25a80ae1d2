#pragma once

#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/sink.h"
#include "base/text.h"

namespace stepscope::internal::exporters {

/// Streams the pieces of a JSON document, in no locale. The caller supplies the punctuation.
class JsonWriter {
 public:
  explicit JsonWriter(base::Sink& sink) : out_(sink) {}

  [[gnu::always_inline]] JsonWriter& Raw(std::string_view json) {
    out_.Append(json);
    return *this;
  }

  JsonWriter& String(std::string_view text) { return Raw(base::ToJsonString(text)); }

  JsonWriter& Integer(std::integral auto value) {
    char* const out = out_.Reserve(kMaxNumberBytes);
    out_.Commit(std::to_chars(out, out + kMaxNumberBytes, value).ptr);
    return *this;
  }

  /// Never looks like an integer. JSON has no NaN or infinity, so those become strings.
  JsonWriter& Double(double value) {
    const std::string digits = base::ToDecimal(value);
    if (!std::isfinite(value)) return String(digits);
    return Raw(digits).Raw(digits.find_first_of(".e") == std::string::npos ? ".0" : "");
  }

  /// A time that is not negative, as microseconds with three exact decimals.
  JsonWriter& Micros(std::int64_t nanos) {
    char* out = out_.Reserve(kMaxNumberBytes);
    out = std::to_chars(out, out + kMaxNumberBytes, nanos / 1000).ptr;
    char* const end = std::to_chars(out, out + 4, 1000 + (nanos % 1000)).ptr;
    *out = '.';  // over the 1 that kept the leading zeros
    out_.Commit(end);
    return *this;
  }

  /// Calls write(item) for each, with the brackets and commas of a list around them.
  template <typename Items, typename Write>
  JsonWriter& List(const Items& items, const Write& write) {
    Raw("[");
    bool is_first = true;
    for (const auto& item : items) {
      if (!std::exchange(is_first, false)) Raw(",");
      write(item);
    }
    return Raw("]");
  }

  void Flush() { out_.Flush(); }

 private:
  static constexpr std::size_t kMaxNumberBytes = 32;

  base::SinkBuffer out_;
};

}  // namespace stepscope::internal::exporters
