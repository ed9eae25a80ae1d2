#include "importers/json/event_parser.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <string>

#include <simdjson.h>

#include "base/hash.h"
#include "importers/json/micros.h"
#include "importers/json/repair.h"

namespace stepscope::internal::importers {
namespace {

namespace ondemand = simdjson::ondemand;
using Kind = JsonValue::Kind;

template <typename Result, typename Value>
bool Got(Result&& result, Value& value) {
  return std::forward<Result>(result).get(value) == simdjson::SUCCESS;
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  while (!text.empty() && IsJsonSpace(text.back())) text.remove_suffix(1);
  return text;
}

// A valid string holds no raw newline, so one between two objects can become their comma.
void JoinLines(std::string& text) {
  for (std::size_t at = text.find("\n{"); at != std::string::npos; at = text.find("\n{", at + 1)) {
    if (WithoutTrailingSpace({text.data(), at}).ends_with('}')) text[at] = ',';
  }
}

}  // namespace

// Every method returns false to refuse the piece.
class EventParser::Implementation {
 public:
  explicit Implementation(const ReadOptions& options) : options_(&options) {}

  bool Parse(std::string_view piece, bool repaired) {
    repaired_ = repaired;
    if (!repaired &&
        (piece.size() > options_->max_string_bytes || options_->max_nesting < kArgDepth))
      return false;
    text_.assign("[").append(piece).append("]");
    if (on_lines_) JoinLines(text_);
    const std::size_t size = text_.size();
    text_.append(simdjson::SIMDJSON_PADDING, ' ');
    if (ParseArray(size)) return true;
    on_lines_ = on_lines_ || piece.find("}\n{") != std::string_view::npos ||
                piece.find("}\r\n{") != std::string_view::npos;
    return false;
  }

  std::vector<JsonEvent> events;
  std::vector<JsonArg> args;

 private:
  static constexpr std::size_t kArgDepth = 2;  // inside an event and its args
  static constexpr std::size_t kNestedBytesToKeep = 1 << 20;
  static constexpr unsigned kRecentBits = 12;

  struct Nested {
    std::string written;
    std::size_t depth;
    std::string compact;
  };

  bool ParseArray(std::size_t size) {
    events.clear();
    args.clear();
    if (nested_bytes_ > kNestedBytesToKeep) {
      nested_bytes_ = 0;
      nested_.clear();
      recent_nested_.fill(nullptr);
    }
    ondemand::document document;
    ondemand::array array;
    if (!Got(parser_.iterate(text_.data(), size, text_.size()), document) ||
        !Got(document.get_array(), array))
      return false;
    for (auto item : array) {
      ondemand::object object;
      if (!Got(item.get_object(), object) || !ParseEvent(object, events.emplace_back()))
        return false;
    }
    // If there is more, the file's own array ended inside the piece.
    return document.current_location().error() == simdjson::OUT_OF_BOUNDS;
  }

  bool ParseEvent(ondemand::object& object, JsonEvent& event) {
    for (auto each : object) {
      if (each.error() != simdjson::SUCCESS) return false;
      ondemand::field& field = each.value_unsafe();  // moving it out would stall every field
      if (!ParseField(field.key().raw(), field.value(), event)) return false;
      event.is_empty = false;
    }
    return true;
  }

  // `key` runs on past its closing quote, into the padding at worst.
  [[gnu::always_inline]] bool ParseField(const char* key, ondemand::value& value,
                                         JsonEvent& event) {
    const auto is = [key](std::string_view quoted_name) {
      return std::memcmp(key, quoted_name.data(), quoted_name.size()) == 0;
    };
    if (is("args\"")) return ParseArgs(value, event);
    if (is("id2\"")) return ParseScopedId(value, event);
    JsonValue read;
    if (!Read(value, kArgDepth - 1, read)) return false;
    const std::string_view text = read.kind == Kind::kNested ? std::string_view() : read.text;
    if (is("ts\"")) return (event.time_ps = MicrosToPicos(text)) || read.kind != Kind::kNumber;
    if (is("dur\"")) {
      event.duration_ps = MicrosToPicos(text);
      event.has_bad_duration = !event.duration_ps && read.text != "null";
      return event.duration_ps || read.kind != Kind::kNumber;
    }
    if (is("ph\"")) {
      event.phase = text.size() == 1 ? text[0] : '\0';
    } else if (std::string_view* const field = TextField(is, event)) {
      *field = text;
    } else {
      event.binds_to_enclosing |= is("bp\"") && text == "e";
      event.flow_in |= is("flow_in\"") && text == "true";
      event.flow_out |= is("flow_out\"") && text == "true";
    }
    return true;
  }

  static std::string_view* TextField(const auto& is, JsonEvent& event) {
    if (is("name\"")) return &event.name;
    if (is("cat\"")) return &event.category;
    if (is("pid\"")) return &event.pid;
    if (is("tid\"")) return &event.tid;
    if (is("id\"")) return &event.id;
    if (is("scope\"")) return &event.scope;
    return is("bind_id\"") ? &event.bind_id : nullptr;
  }

  bool ParseArgs(ondemand::value& value, JsonEvent& event) {
    event.first_arg = static_cast<std::uint32_t>(args.size());
    const bool parsed = ForEachMember(value, [&](const JsonArg& arg) { args.push_back(arg); });
    event.arg_count = static_cast<std::uint32_t>(args.size()) - event.first_arg;
    return parsed;
  }

  bool ParseScopedId(ondemand::value& value, JsonEvent& event) {
    return ForEachMember(value, [&](const JsonArg& member) {
      event.id = member.value.text;
      event.id_is_local = member.key == "local";
    });
  }

  // Anything but an object or null counts as an object's one member, "value".
  bool ForEachMember(ondemand::value& value, const auto& visit) {
    ondemand::json_type type{};
    JsonArg member{.key = "value", .value = {}};
    if (!Got(value.type(), type)) return false;
    if (type != ondemand::json_type::object) {
      if (!Read(value, kArgDepth - 1, member.value)) return false;
      if (type != ondemand::json_type::null) visit(member);
      return true;
    }
    ondemand::object object;
    if (!Got(value.get_object(), object)) return false;
    for (auto each : object) {
      if (each.error() != simdjson::SUCCESS) return false;
      ondemand::field& field = each.value_unsafe();
      if (!Got(field.unescaped_key(), member.key) || !Read(field.value(), kArgDepth, member.value))
        return false;
      visit(member);
    }
    return true;
  }

  [[gnu::always_inline]] bool Read(ondemand::value& value, std::size_t depth, JsonValue& read) {
    ondemand::json_type type{};
    if (!Got(value.type(), type)) return false;
    if (type == ondemand::json_type::string) {
      read.kind = Kind::kString;
      return Got(value.get_string(), read.text);
    }
    if (type == ondemand::json_type::array || type == ondemand::json_type::object)
      return ReadNested(value, type, depth, read);
    read.text = WithoutTrailingSpace(value.raw_json_token());
    if (type == ondemand::json_type::number) {
      read.kind = Kind::kNumber;
      return read.text.back() >= '0' && read.text.back() <= '9';
    }
    read.kind = type == ondemand::json_type::null ? Kind::kNested : Kind::kBool;
    return read.text == "null" || read.text == "true" || read.text == "false";
  }

  // simdjson steps over a nested value without looking into it. That will do only for one that
  // nobody will read, and that is too short to pass the limit on nesting.
  [[gnu::noinline]] bool ReadNested(ondemand::value& value, ondemand::json_type type,
                                    std::size_t depth, JsonValue& read) {
    read.kind = Kind::kNested;
    ondemand::array array;
    ondemand::object object;
    const bool whole = type == ondemand::json_type::array
                           ? Got(value.get_array(), array) && Got(array.raw_json(), read.text)
                           : Got(value.get_object(), object) && Got(object.raw_json(), read.text);
    if (!whole) return false;
    if (!options_->details && depth + (read.text.size() / 2) < options_->max_nesting) return true;
    // The same few shapes come with op after op.
    const Nested*& recent = recent_nested_[base::HashText(read.text) >> (64 - kRecentBits)];
    if (recent == nullptr || recent->depth != depth ||
        !base::SameText(recent->written, read.text)) {
      ReadOptions limits{.max_nesting = options_->max_nesting,
                         .max_string_bytes = options_->max_string_bytes};
      if (repaired_) limits.max_string_bytes = SIZE_MAX;  // repair can lengthen a string
      std::string compact;
      if (RepairJson(read.text, depth, limits, compact).status != Repaired::Status::kWhole)
        return false;
      nested_bytes_ += sizeof(Nested) + read.text.size();
      recent = &nested_.emplace_back(
          Nested{.written = std::string(read.text), .depth = depth, .compact = std::move(compact)});
    }
    read.text = recent->compact;
    return true;
  }

  const ReadOptions* options_;
  ondemand::parser parser_;
  std::string text_;
  std::deque<Nested> nested_;
  std::size_t nested_bytes_ = 0;
  std::array<const Nested*, std::size_t{1} << kRecentBits> recent_nested_{};  // by hash
  bool repaired_ = false;
  bool on_lines_ = false;
};

EventParser::EventParser(const ReadOptions& options)
    : implementation_(std::make_unique<Implementation>(options)) {}
EventParser::~EventParser() = default;

bool EventParser::Parse(std::string_view piece) { return implementation_->Parse(piece, false); }
bool EventParser::ParseRepaired(std::string_view piece) {
  return implementation_->Parse(piece, true);
}

const std::vector<JsonEvent>& EventParser::events() const { return implementation_->events; }

std::span<const JsonArg> EventParser::ArgsOf(const JsonEvent& event) const {
  return std::span(implementation_->args).subspan(event.first_arg, event.arg_count);
}

}  // namespace stepscope::internal::importers
