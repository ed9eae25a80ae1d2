#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "importers/assembler.h"

namespace stepscope::internal::importers {

struct JsonValue {
  enum class Kind : std::uint8_t { kAbsent, kString, kNumber, kBool, kNested };
  Kind kind = Kind::kAbsent;
  std::string_view text;  ///< Unescaped for a string. For kNested, which includes null, it is JSON.
};

struct JsonArg {
  std::string_view key;
  JsonValue value;
};

/// The fields of one trace event. A number stands for its digits where text is expected.
struct JsonEvent {
  std::optional<WideTime> time_ps;
  std::optional<WideTime> duration_ps;
  std::string_view name, category, pid, tid, id, scope, bind_id;
  std::uint32_t first_arg = 0;
  std::uint32_t arg_count = 0;
  char phase = '\0';
  bool is_empty = true;
  bool has_bad_duration = false;
  bool id_is_local = false;
  bool binds_to_enclosing = false;
  bool flow_in = false;
  bool flow_out = false;
};

/// Parses runs of events with simdjson, which only this class includes.
class EventParser {
 public:
  /// Borrows `options`.
  explicit EventParser(const ReadOptions& options);
  EventParser(const EventParser&) = delete;
  EventParser& operator=(const EventParser&) = delete;
  ~EventParser();

  /// Takes objects between commas, or on lines of their own. It gives all of them or, if anything
  /// in `piece` needs repair or may be over a limit, returns false. The results last until the next
  /// call.
  bool Parse(std::string_view piece);

  /// The same for what RepairJson() wrote, whose limits have been checked.
  bool ParseRepaired(std::string_view piece);

  [[nodiscard]] const std::vector<JsonEvent>& events() const;
  [[nodiscard]] std::span<const JsonArg> ArgsOf(const JsonEvent& event) const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace stepscope::internal::importers
