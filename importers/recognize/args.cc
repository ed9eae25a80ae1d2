#include "importers/recognize/args.h"

#include <charconv>
#include <vector>

namespace stepscope::internal::importers {
namespace {

template <typename Number>
std::optional<Number> ParseWhole(std::string_view text) {
  Number number{};
  const auto parsed = std::from_chars(text.begin(), text.end(), number);
  return parsed.ec == std::errc() && parsed.ptr == text.end() ? std::optional(number)
                                                              : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  return ParseWhole<std::int64_t>(text);
}

std::optional<Trace::Value> ParseNumber(std::string_view text) {
  if (const auto number = ParseWhole<std::int64_t>(text)) return *number;
  if (const auto number = ParseWhole<std::uint64_t>(text)) return *number;
  if (const auto number = ParseWhole<double>(text)) return *number;
  return std::nullopt;
}

std::optional<Trace::Value> AsNumber(const Trace& trace, const Trace::Value& value) {
  if (const auto* const text = std::get_if<Trace::Text>(&value))
    return ParseNumber(trace.strings[text->id]);
  if (const auto* const truth = std::get_if<bool>(&value)) return std::int64_t{*truth ? 1 : 0};
  return value;
}

std::optional<std::int64_t> AsInteger(const Trace& trace, const Trace::Value& value) {
  const Trace::Value number = AsNumber(trace, value).value_or(0.0);
  if (const auto* const integer = std::get_if<std::int64_t>(&number)) return *integer;
  if (const auto* const integer = std::get_if<std::uint64_t>(&number))
    return static_cast<std::int64_t>(*integer);
  return std::nullopt;
}

std::optional<std::int64_t> IntegerArg(const Trace& trace, Trace::ArgRange args,
                                       std::string_view key) {
  const std::optional<Trace::Value> value = trace.FindArg(args, key);
  return value ? AsInteger(trace, *value) : std::nullopt;
}

void SetArg(Trace& trace, Trace::Span& span, std::string_view key, const Trace::Value& value) {
  if (trace.FindArg(span.args, key) == value) return;
  std::vector<Trace::Arg> args(trace.ArgsOf(span.args).begin(), trace.ArgsOf(span.args).end());
  args.push_back({.key = trace.strings.Intern(key), .value = value});
  span.args = trace.AddArgs(args);
}

}  // namespace stepscope::internal::importers
