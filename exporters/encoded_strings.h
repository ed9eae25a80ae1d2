#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stepscope/string_table.h"

namespace stepscope::internal::exporters {

/// A trace's strings as some format needs them, each encoded on first use.
class EncodedStrings {
 public:
  using Encode = std::string (*)(std::string_view);

  /// Borrows `strings`.
  EncodedStrings(const StringTable& strings, Encode encode)
      : strings_(&strings), encode_(encode), encoded_id_(strings.size(), kNotYet) {}

  /// Valid until the next call.
  std::string_view operator[](StringId id) {
    if (encoded_id_[id] == kNotYet) encoded_id_[id] = encoded_.Intern(encode_((*strings_)[id]));
    return encoded_[encoded_id_[id]];
  }

 private:
  static constexpr StringId kNotYet = ~StringId{0};

  const StringTable* strings_;
  Encode encode_;
  std::vector<StringId> encoded_id_;
  StringTable encoded_;
};

}  // namespace stepscope::internal::exporters
