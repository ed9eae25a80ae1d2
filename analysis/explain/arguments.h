// What a slow span's arguments say, beside those of the same span in typical steps.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

/// The values that some spans' arguments took. Borrows the trace.
class UsualArguments {
 public:
  /// `example` is the one of them to quote.
  UsualArguments(const Trace& trace, std::span<const Trace::ArgRange> spans,
                 Trace::ArgRange example);

  /// "rows was 512, typically 64", or empty. Ids and counters, which always differ, do not count.
  [[nodiscard]] std::string Differences(Trace::ArgRange args) const;

  /// Whether a step's `excess_ns` went to computing or to waiting, if its usage was recorded.
  [[nodiscard]] std::optional<std::string> Usage(Trace::ArgRange args,
                                                 std::int64_t excess_ns) const;

 private:
  struct Values {
    std::map<std::string, std::size_t> counts;
    std::size_t uses = 0;
    std::string example;
    double largest = 0;
    std::int64_t median = 0;  // of those that are integers
  };

  const Trace* trace_;
  std::map<StringId, Values> by_key_;
};

}  // namespace stepscope::internal::analysis
