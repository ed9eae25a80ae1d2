// ModelOptions, checked and made ready to apply.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/model_report.h"

namespace re2 {
class RE2;
}

namespace stepscope::internal::model {

/// Throws Error for an unknown name in `select` or `order_by`, or a bad regular expression.
void CheckOptions(const ModelOptions& options);

bool Selects(const ModelOptions& options, std::string_view column);

/// The regular expressions of one option.
class Patterns {
 public:
  /// Throws Error, which names `option`, for one that is ill-formed.
  Patterns(std::string_view option, const std::vector<std::string>& regexes);

  /// Whether one of them matches the whole of `text`.
  [[nodiscard]] bool Match(std::string_view text) const;
  [[nodiscard]] bool match_all() const { return match_all_; }

 private:
  std::vector<std::shared_ptr<const re2::RE2>> compiled_;
  bool match_all_ = false;
};

struct OptionPatterns {
  explicit OptionPatterns(const ModelOptions& options);

  [[nodiscard]] bool Shows(std::string_view name) const {
    return show.Match(name) && !hide.Match(name);
  }

  Patterns account;
  Patterns start;
  Patterns trim;
  Patterns show;
  Patterns hide;
};

}  // namespace stepscope::internal::model
