#include "recording/snapshot.h"

namespace stepscope::internal::recording {

std::optional<std::string_view> TextAt(std::span<const Word> words, std::size_t offset) {
  if (offset >= words.size() || KindField::Of(words[offset]) != RecordKind::kText ||
      RecordWords(words[offset]) > words.size() - offset) {
    return std::nullopt;
  }
  return TextOfRecord(&words[offset]);
}

Word CountEvents(std::span<const Word> chunk) {
  Word events = 0;
  ForEachRecord(chunk, [&](const Word* record) { events += IsEvent(*record) ? 1 : 0; });
  return events;
}

}  // namespace stepscope::internal::recording
