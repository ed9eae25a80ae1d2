#include "profiler/control/option.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <utility>

#include "base/errors.h"
#include "base/overloaded.h"
#include "base/quantities.h"

namespace stepscope::internal::profiler {
namespace {

using OptionKind = Option::Kind;

Error BadOptionValue(const std::string& label, const std::string& allowed,
                     const std::string& given) {
  return {ErrorCode::kInvalidArgument, label + " must be " + allowed + ", not " + given};
}

template <typename Number>
Number ParseAllOf(std::string_view text, const char* expected) {
  Number number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  if (parsed.ec == std::errc() && parsed.ptr == text.end()) return number;
  throw Error(ErrorCode::kInvalidArgument, "'" + std::string(text) + "' is not " + expected);
}

std::int64_t ParseSignal(std::string_view text) {
  constexpr std::pair<std::string_view, int> kNames[] = {
      {"USR1", SIGUSR1}, {"USR2", SIGUSR2}, {"HUP", SIGHUP}, {"QUIT", SIGQUIT}};
  for (const auto& [name, number] : kNames) {
    if (name == text.substr(text.starts_with("SIG") ? 3 : 0)) return number;
  }
  return ParseAllOf<std::int64_t>(text, "USR1, USR2, HUP, QUIT or a signal's number");
}

std::int64_t ParseOptionNumber(OptionKind kind, std::string_view text) {
  switch (kind) {
    case OptionKind::kSwitch:
      return ParseAllOf<std::int64_t>(text, "1 or 0");
    case OptionKind::kSize:
      return static_cast<std::int64_t>(base::ParseSize(text));
    case OptionKind::kDuration:
      return base::ParseDuration(text);
    case OptionKind::kSignal:
      return ParseSignal(text);
    default:
      return ParseAllOf<std::int64_t>(text, "a whole number");
  }
}

std::string OptionNumberText(OptionKind kind, std::int64_t number) {
  if (kind == OptionKind::kSize) return base::SizeText(number);
  if (kind == OptionKind::kDuration || kind == OptionKind::kSpanLimits)
    return base::DurationText(number);
  return std::to_string(number);
}

// In a message, "64M" is spelled out as "64 MiB".
std::string SpelledOut(OptionKind kind, std::int64_t number) {
  std::string text = OptionNumberText(kind, number);
  if (kind != OptionKind::kSize) return text;
  if (text.back() <= '9') return text + " bytes";
  return text.insert(text.size() - 1, " ") + "iB";
}

std::string FactorText(double factor) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), factor).ptr};
}

Option::SpanLimits ParseSpanLimits(std::string_view list) {
  Option::SpanLimits limits;
  for (const std::string_view item : base::ItemsOf(list)) {
    const std::size_t equals = item.rfind('=');
    if (equals == std::string_view::npos) {
      throw Error(ErrorCode::kInvalidArgument, "'" + std::string(item) + "' is not like load=20ms");
    }
    limits.push_back(
        {.name = std::string(item.substr(0, equals)),
         .limit = std::chrono::nanoseconds(base::ParseDuration(item.substr(equals + 1)))});
  }
  return limits;
}

// Two of these cannot be handled. After a handler that only takes note, each of the others would
// happen again at once, or end the process all the same.
void CheckSignal(std::int64_t number, const std::string& label) {
  constexpr std::array kFatal = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
  if (number >= 0 && number <= SIGRTMAX && std::ranges::count(kFatal, number) == 0) return;
  throw BadOptionValue(
      label, "one like SIGUSR1",
      std::to_string(number) + "; a recording with a path survives a crash without one");
}

void CheckOptionNumber(const Option& option, std::int64_t number, const std::string& label) {
  if (option.kind == OptionKind::kSwitch) return;
  if (option.kind == OptionKind::kSignal) return CheckSignal(number, label);
  const auto [least, most] = option.range;
  if (number >= least && number <= most) return;
  const auto text = [&](std::int64_t each) { return SpelledOut(option.kind, each); };
  throw BadOptionValue(label,
                       most == Option::Range().most ? "at least " + text(least)
                                                    : "from " + text(least) + " to " + text(most),
                       text(number));
}

void CheckFactor(double factor, const std::string& label) {
  if (factor == 0 || factor > 1) return;
  throw BadOptionValue(label, "above 1, or 0 for none", FactorText(factor));
}

void CheckSpanLimits(const Option& option, const Option::SpanLimits& limits,
                     const std::string& label) {
  for (const FlightTriggers::SlowSpan& span : limits)
    CheckOptionNumber(option, span.limit.count(), label + " for '" + span.name + "'");
}

// The system would take the first null character for the end of a path.
void CheckOptionText(std::string_view text, const std::string& label) {
  if (text.find('\0') == std::string_view::npos) return;
  throw Error(ErrorCode::kInvalidArgument, label + " has a null character");
}

}  // namespace

void Option::Set(std::string_view text, const std::string& label) const {
  const auto parsed = [&](const auto& parse) {
    return base::WithContext([&] { return label; }, parse);
  };
  if (std::string* const* const place = std::get_if<std::string*>(&member)) {
    CheckOptionText(text, label);
    **place = text;
  } else if (kind == Kind::kFactor) {
    const double factor = parsed([&] {
      return ParseAllOf<double>(text.substr(0, text.size() - (text.ends_with('x') ? 1 : 0)),
                                "a factor such as 2.5x");
    });
    CheckFactor(factor, label);
    *std::get<double*>(member) = factor;
  } else if (kind == Kind::kSpanLimits) {
    SetSpanLimits(parsed([&] { return ParseSpanLimits(text); }), label);
  } else if (text.empty() && std::holds_alternative<std::optional<std::int64_t>*>(member)) {
    std::get<std::optional<std::int64_t>*>(member)->reset();
  } else {
    SetNumber(parsed([&] { return ParseOptionNumber(kind, text); }), label);
  }
}

void Option::SetNumber(std::int64_t number, const std::string& label) const {
  if (kind == Kind::kFactor) {
    CheckFactor(static_cast<double>(number), label);
    *std::get<double*>(member) = static_cast<double>(number);
    return;
  }
  if (!is_whole_number()) throw BadOptionValue(label, "text", "a number");
  CheckOptionNumber(*this, number, label);
  const std::chrono::nanoseconds time(number);
  std::visit(
      base::Overloaded{[&](bool* place) { *place = number != 0; },
                       [&](int* place) { *place = static_cast<int>(number); },
                       [&](std::int64_t* place) { *place = number; },
                       [&](std::size_t* place) { *place = static_cast<std::size_t>(number); },
                       [&](std::optional<std::int64_t>* place) { *place = number; },
                       [&](std::chrono::nanoseconds* place) { *place = time; },
                       [&](std::chrono::milliseconds* place) {
                         *place = std::chrono::ceil<std::chrono::milliseconds>(time);
                       },
                       [](const void* /*not_a_whole_number*/) {}},
      member);
}

void Option::SetSpanLimits(SpanLimits limits, const std::string& label) const {
  CheckSpanLimits(*this, limits, label);
  *std::get<SpanLimits*>(member) = std::move(limits);
}

void Option::Check(const std::string& label) const {
  if (const std::optional<std::int64_t> number = Number()) {
    CheckOptionNumber(*this, *number, label);
  } else if (kind == Kind::kFactor) {
    CheckFactor(*std::get<double*>(member), label);
  } else if (kind == Kind::kSpanLimits) {
    CheckSpanLimits(*this, *std::get<SpanLimits*>(member), label);
  } else {
    CheckOptionText(Text(), label);
  }
}

std::string Option::Text() const {
  if (const std::optional<std::int64_t> number = Number()) return OptionNumberText(kind, *number);
  if (std::string* const* const text = std::get_if<std::string*>(&member)) return **text;
  if (kind == Kind::kFactor) return FactorText(*std::get<double*>(member));
  std::string list;
  if (kind != Kind::kSpanLimits) return list;
  for (const FlightTriggers::SlowSpan& span : *std::get<SpanLimits*>(member)) {
    if (!list.empty()) list += ',';
    list.append(span.name).append("=").append(base::DurationText(span.limit.count()));
  }
  return list;
}

// A value that does not fit is clamped, so that it cannot wrap round into the option's range.
std::optional<std::int64_t> Option::Number() const {
  using Result = std::optional<std::int64_t>;
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  constexpr std::int64_t kNanosPerMilli = 1'000'000;
  return std::visit(
      base::Overloaded{[](const bool* place) -> Result { return *place ? 1 : 0; },
                       [](const int* place) -> Result { return *place; },
                       [](const std::int64_t* place) -> Result { return *place; },
                       [](std::size_t* place) -> Result {
                         return static_cast<std::int64_t>(std::min(*place, std::size_t{kMost}));
                       },
                       [](Result* place) { return *place; },
                       [](std::chrono::nanoseconds* place) -> Result { return place->count(); },
                       [](std::chrono::milliseconds* place) -> Result {
                         return std::clamp(place->count(), -kMost / kNanosPerMilli,
                                           kMost / kNanosPerMilli) *
                                kNanosPerMilli;
                       },
                       [](const void* /*not_a_whole_number*/) { return Result(); }},
      member);
}

Option FindOption(const OptionTable& table, std::string_view name, std::string_view owner) {
  const auto found = std::ranges::find(table, name, &Option::name);
  if (found != table.end()) return *found;
  std::string message = std::string(owner) + " has no option '" + std::string(name) + "', only";
  for (const Option& option : table) message.append(" ").append(option.name).append(",");
  message.pop_back();
  throw Error(ErrorCode::kNotFound, message);
}

void CheckOptions(const OptionTable& table, std::string_view owner) {
  std::string label;
  for (const Option& option : table)
    option.Check(label.assign(owner).append("'s ").append(option.name));
}

}  // namespace stepscope::internal::profiler
