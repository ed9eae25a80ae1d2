#include "exporters/json_document.h"

#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/overloaded.h"
#include "base/text.h"

namespace stepscope::internal::exporters {
namespace {

// People read these numbers, so only very large and very small ones have an exponent.
std::string ReadableDouble(double number) {
  if (!std::isfinite(number)) return "null";
  const double size = std::abs(number);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e15);
  const std::chars_format format =
      is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number, format).ptr);
  if (is_plain && text.find('.') == std::string::npos) text += ".0";
  return text;
}

}  // namespace

JsonDocument::JsonDocument() : JsonDocument(Style{}) {}

JsonDocument::JsonDocument(const Style& style) : style_(style) { out_.Raw("{"); }

void JsonDocument::Add(std::initializer_list<Member> members) {
  for (const Member& member : members) Key(member.key).Value(member.value);
}

JsonDocument& JsonDocument::Key(std::string_view key) {
  StartItem();
  String(key);
  out_.Raw(style_.indented ? ": " : ":");
  is_after_key_ = true;
  return *this;
}

void JsonDocument::Value(const JsonValue& value) {
  const auto write_texts = [this](std::span<const std::string> texts) {
    is_after_key_ = true;  // the array's place has been started
    Array(texts, [this](const std::string& text) {
      StartItem();
      String(text);
    });
  };
  StartItem();
  std::visit(base::Overloaded{[this](std::monostate) { out_.Raw("null"); },
                              [this](bool flag) { out_.Raw(flag ? "true" : "false"); },
                              [this](std::int64_t number) { out_.Integer(number); },
                              [this](std::uint64_t number) { out_.Integer(number); },
                              [this](double number) { out_.Raw(ReadableDouble(number)); },
                              [this](std::string_view text) { String(text); }, write_texts},
             value.value);
}

void JsonDocument::Values(std::initializer_list<JsonValue> values) {
  Array(values, [this](const JsonValue& value) { Value(value); });
}

std::string JsonDocument::Finish() {
  Close("}");
  out_.Raw("\n").Flush();
  return std::move(text_);
}

void JsonDocument::Open(std::string_view bracket) {
  StartItem();
  out_.Raw(bracket);
  ++depth_;
  is_empty_ = true;
}

void JsonDocument::Close(std::string_view bracket) {
  --depth_;
  if (!std::exchange(is_empty_, false)) StartLine();
  out_.Raw(bracket);
}

void JsonDocument::StartItem() {
  if (std::exchange(is_after_key_, false)) return;
  if (!std::exchange(is_empty_, false)) out_.Raw(",");
  StartLine();
}

void JsonDocument::StartLine() {
  if (!style_.indented) return;
  out_.Raw("\n");
  for (std::size_t level = 0; level < depth_; ++level) out_.Raw("  ");
}

void JsonDocument::String(std::string_view text) {
  std::string shortened;
  if (text.size() > style_.most_string_bytes)
    text = shortened.append(base::CutUtf8(text, style_.most_string_bytes)).append("...");
  out_.Raw(style_.ascii ? base::ToAsciiJsonString(text) : base::ToJsonString(text));
}

}  // namespace stepscope::internal::exporters
