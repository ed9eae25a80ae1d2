// A span is often slow because it was given more to do, and its arguments show that: a larger
// shape, or more rows. But ids and counters differ in every call and mean nothing. This file tells
// which of a slow span's arguments are unusual beside those of the same span in typical steps.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "stepscope/trace.h"

namespace stepscope::internal::analysis {

/// The values that some spans' arguments took. The trace must outlive it.
class UsualArguments {
 public:
  /// `example` is the one of `spans` whose values are quoted as typical.
  UsualArguments(const Trace& trace, std::span<const Trace::ArgRange> spans,
                 Trace::ArgRange example);

  /// Returns a phrase such as "rows was 512, typically 64", which is empty if nothing is unusual.
  [[nodiscard]] std::string Differences(Trace::ArgRange args) const;

  /// Says whether a step's `excess_ns` went to computing or to waiting, if its usage was recorded.
  [[nodiscard]] std::optional<std::string> Usage(Trace::ArgRange args,
                                                 std::int64_t excess_ns) const;

 private:
  // The values that one key took.
  struct Values {
    std::map<std::string, std::size_t> counts;
    std::size_t uses = 0;
    std::string example;
    double largest = 0;       // SizeOf() measures it
    std::int64_t median = 0;  // only integers count for it
  };

  const Trace* trace_;
  std::map<StringId, Values> by_key_;
};

}  // namespace stepscope::internal::analysis
