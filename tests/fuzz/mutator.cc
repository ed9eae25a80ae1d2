#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include <protozero/varint.hpp>

namespace stepscope::fuzz {

// The fields of a message are kept in one list, each followed by those inside it.
struct Mutator::Field {
  static constexpr std::uint64_t kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5;

  [[nodiscard]] std::uint64_t type() const { return tag & 7U; }

  static std::optional<std::uint64_t> TakeNumber(std::string_view& bytes);
  static bool Parse(std::string_view bytes, std::size_t depth, std::vector<Field>& fields);
  static std::string Serialize(const std::vector<Field>& fields);

  std::uint64_t tag = 0;
  std::size_t depth = 0;
  std::uint64_t number = 0;
  std::string bytes;  // empty if they are the fields that follow
};

namespace {

void AppendNumber(std::string& bytes, std::uint64_t number) {
  protozero::write_varint(std::back_inserter(bytes), number);
}

}  // namespace

// Without protozero's reader, as throwing would take most of the time.
std::optional<std::uint64_t> Mutator::Field::TakeNumber(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): to a fixed depth
bool Mutator::Field::Parse(std::string_view bytes, std::size_t depth, std::vector<Field>& fields) {
  constexpr std::size_t kMaxDepth = 24;
  while (!bytes.empty()) {
    Field field{.tag = TakeNumber(bytes).value_or(0), .depth = depth};
    std::optional<std::uint64_t> size;
    if (field.type() == kFixed64 || field.type() == kFixed32)
      size = field.type() == kFixed64 ? 8 : 4;
    if (field.type() == kBytes || field.type() == kVarint) size = TakeNumber(bytes);
    if (size && field.type() == kVarint) field.number = std::exchange(*size, 0);
    if (field.tag < 8 || !size || *size > bytes.size()) return false;
    const std::string_view payload = bytes.substr(0, *size);
    bytes.remove_prefix(payload.size());
    fields.push_back(field);
    const std::size_t count = fields.size();
    if (field.type() == kBytes && depth < kMaxDepth && Parse(payload, depth + 1, fields)) continue;
    fields.resize(count);
    fields.back().bytes = payload;
  }
  return true;
}

std::string Mutator::Field::Serialize(const std::vector<Field>& fields) {
  std::vector<std::string> later(1);  // at each depth, what follows in the same message
  for (const auto& field : std::views::reverse(fields)) {
    later.resize(std::max(later.size(), field.depth + 2));
    const std::string payload = field.bytes + std::exchange(later[field.depth + 1], {});
    std::string head;
    AppendNumber(head, field.tag);
    if (field.type() == kVarint) AppendNumber(head, field.number);
    if (field.type() == kBytes) AppendNumber(head, payload.size());
    later[field.depth].insert(0, head + payload);
  }
  return later[0];
}

void Mutator::Change(std::string& input, Layout layout) {
  if (input.size() < sizeof(std::uint64_t) || Below(10) == 0) return ChangeBlindly(input);
  for (std::size_t changes = Below(2) == 0 ? 1 : 1 + Below(4); changes > 0; --changes) {
    if (layout == Layout::kText) ChangeText(input);
    if (layout == Layout::kWords) ChangeWord(input);
    if (layout == Layout::kProtobuf) ChangeMessage(input);
  }
}

// A small number, a neighbour, or one at the edge of a type.
std::uint64_t Mutator::Near(std::uint64_t number) {
  constexpr std::array<unsigned, 10> kEdges = {8, 16, 20, 31, 32, 40, 53, 61, 62, 63};
  const std::uint64_t edge = (std::uint64_t{1} << kEdges.at(Below(kEdges.size()))) - Below(2);
  const std::array choices = {std::uint64_t{0},
                              Below(6),
                              Below(12) - 4,
                              number + Below(5) - 2,
                              number ^ (std::uint64_t{1} << Below(64)),
                              edge,
                              edge,
                              0 - edge};
  return choices.at(Below(choices.size()));
}

void Mutator::ChangeBlindly(std::string& bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 64);
  bytes.resize(change_bytes_(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
}

void Mutator::ChangeText(std::string& text) {
  constexpr std::array kOddValues = {"1e308",  "-1e308", "9223372036854775.807",
                                     "1e-320", "0.0005", "4e15",
                                     "NaN",    "null",   "\"7\"",
                                     "[]",     "{}",     "true"};
  constexpr std::string_view kDigits = "-0123456789.";
  const std::size_t at = Below(text.size() + 1);
  const std::size_t first = text.find_first_of(kDigits, at);
  const std::size_t line = text.rfind('\n', at);
  const std::size_t how = Below(6);
  if (how < 3 && first != std::string::npos) {
    const std::size_t length = text.find_first_not_of(kDigits, first) - first;
    const auto number = static_cast<std::int64_t>(Near(std::strtoull(&text[first], nullptr, 10)));
    text.replace(first, length,
                 how == 0 ? kOddValues.at(Below(kOddValues.size())) : std::to_string(number));
  } else if (how == 3 && line != std::string::npos) {
    const std::string whole = text.substr(line, text.find('\n', line + 1) - line);
    if (Below(2) == 0) text.erase(line, whole.size());
    const std::size_t place = text.find('\n', Below(text.size() + 1));
    if (place != std::string::npos) text.insert(place, whole);
  } else {
    ChangeBlindly(text);
  }
}

void Mutator::ChangeWord(std::string& words) {
  std::uint64_t word = 0;
  const auto pick_one_in_use = [&] {
    char* at = nullptr;
    word = 0;
    for (int tries = 0; tries < 20 && word == 0; ++tries) {
      at = &words[Below(words.size() / sizeof(word)) * sizeof(word)];
      std::memcpy(&word, at, sizeof(word));
    }
    return at;
  };
  char* const at = pick_one_in_use();
  const std::size_t how = Below(4);
  if (how == 0) pick_one_in_use();
  if (how == 1) word ^= Below(16) << Below(60);
  if (how > 1) word = Near(word);
  std::memcpy(at, &word, sizeof(word));
}

void Mutator::ChangeMessage(std::string& message) {
  std::vector<Field> fields;
  if (!Field::Parse(message, 0, fields) || fields.empty()) return ChangeText(message);
  const auto pick = [&] {
    return fields.begin() + static_cast<std::ptrdiff_t>(Below(fields.size()));
  };
  const auto end_of = [&](auto field) {
    return std::find_if(field + 1, fields.end(),
                        [&](const Field& f) { return f.depth <= field->depth; });
  };
  // Numbers are where most faults lie, and most fields are not numbers.
  auto field = pick();
  for (std::size_t tries = Below(6); tries > 0 && field->type() != Field::kVarint; --tries)
    field = pick();
  auto other = pick();
  for (int tries = 0; tries < 30 && (other->tag != field->tag || other->depth != field->depth);
       ++tries)
    other = pick();

  const bool has_fields = end_of(field) != field + 1;
  if (const std::size_t how = Below(has_fields ? 4 : 12); how > 3) {
    ChangeField(*field, *other);
  } else if (how == 0) {
    fields.erase(field, end_of(field));
  } else if (how == 1) {
    fields.insert(field, {.tag = (1 + Below(15)) << 3U, .depth = field->depth, .number = Near(0)});
  } else if (other->depth == field->depth) {
    const std::vector<Field> copy(other, end_of(other));
    fields.insert(how == 2 ? field : fields.erase(field, end_of(field)), copy.begin(), copy.end());
  }
  message = Field::Serialize(fields);
}

void Mutator::ChangeField(Field& field, const Field& other) {
  const std::size_t size = field.bytes.size();
  const std::size_t how = Below(4);
  if (how == 0 && other.tag == field.tag) {
    field.number = other.number;
    field.bytes = other.bytes;
  } else if (field.type() == Field::kVarint) {
    field.number = Near(field.number);
  } else if (field.type() != Field::kBytes) {
    constexpr std::array<std::string_view, 3> kTops = {"\xFF\x7F", "\xFF\xFF", "\x7F\x7F"};
    field.bytes.replace(size - 2, 2, kTops.at(Below(kTops.size())));  // NaN, or a huge float
    field.bytes[Below(size)] = static_cast<char>(random_());
  } else if (how == 1) {  // as if they were packed numbers, or an empty message
    std::vector<std::uint64_t> numbers;
    for (std::string_view rest = field.bytes; !rest.empty();)
      numbers.push_back(Field::TakeNumber(rest).value_or(0));
    if (numbers.empty()) numbers = {(1 + Below(3)) << 3U, 0};
    std::uint64_t& changed = size == 0 ? numbers.back() : numbers[Below(numbers.size())];
    changed = Near(changed);
    field.bytes.clear();
    for (const std::uint64_t number : numbers) AppendNumber(field.bytes, number);
  } else {
    ChangeText(field.bytes);
  }
}

}  // namespace stepscope::fuzz
