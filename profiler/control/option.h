// One row of a table of options. The range checks, the environment, the C API, Python's keywords
// and the command's flags all work from such rows, and know no option by name.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/flight_recorder.h"

namespace stepscope::internal::profiler {

/// Describes one member of one struct of options, and points to it. So the struct must outlive the
/// row, and a const row can still set the member.
///
/// A method that takes a `label` throws Error for a bad value and leaves the member as it was. The
/// message calls the option by that label, which is its name as the user spelled it.
struct STEPSCOPE_API Option {
  enum class Kind : std::uint8_t {
    kSwitch,      ///< "1" or "0".
    kCount,       ///< "3".
    kSize,        ///< "64M". As a number, it is in bytes.
    kDuration,    ///< "20ms". As a number, it is in nanoseconds.
    kSignal,      ///< "USR1" or "10", or 0 for none.
    kFactor,      ///< "2.5x". It is above 1, or 0 for none.
    kText,        ///< Any text.
    kFile,        ///< A file's path.
    kDirectory,   ///< A directory's path.
    kSpanLimits,  ///< "load=20ms,save=1s".
  };

  /// Both ends are allowed. It holds for counts, sizes, durations and each span's limit.
  /// It must fit the member's type.
  struct Range {
    std::int64_t least = 0;
    std::int64_t most = std::numeric_limits<std::int64_t>::max();
  };

  using SpanLimits = std::vector<FlightTriggers::SlowSpan>;
  using Member = std::variant<bool*, int*, std::int64_t*, std::size_t*,
                              std::optional<std::int64_t>*, std::chrono::nanoseconds*,
                              std::chrono::milliseconds*, double*, std::string*, SpanLimits*>;

  /// As C and Python spell it. The command's flag has dashes for its underscores.
  std::string_view name;
  Member member;
  Kind kind;
  Range range;

  /// Null if there is none. The environment configures only the flight recorder and the identity.
  const char* variable;

  /// A line for --help. That of a switch is an imperative, which "Do not" can precede.
  const char* help;

  [[nodiscard]] bool is_whole_number() const {
    return kind == Kind::kSwitch || kind == Kind::kCount || kind == Kind::kSize ||
           kind == Kind::kDuration || kind == Kind::kSignal;
  }

  /// Takes the text that Kind shows.
  void Set(std::string_view text, const std::string& label) const;
  void SetNumber(std::int64_t number, const std::string& label) const;
  void SetSpanLimits(SpanLimits limits, const std::string& label) const;

  /// Throws Error unless the member's present value is one that Set() would take.
  void Check(const std::string& label) const;

  /// The value as Set() takes it. Empty if the member is an empty optional.
  [[nodiscard]] std::string Text() const;

  /// Nothing for an empty optional, or if the member is not a whole number.
  [[nodiscard]] std::optional<std::int64_t> Number() const;
};

using OptionTable = std::vector<Option>;

/// Throws Error, as not found, with a list of the names that there are. `owner` is what the options
/// belong to, such as "the profiler".
STEPSCOPE_API Option FindOption(const OptionTable& table, std::string_view name,
                                std::string_view owner);

/// Checks each row.
STEPSCOPE_API void CheckOptions(const OptionTable& table, std::string_view owner);

}  // namespace stepscope::internal::profiler
