#include "stepscope/string_table.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/hash.h"
#include "stepscope/error.h"

namespace stepscope {

StringId StringTable::Intern(std::string_view text) {
  if (text.empty()) return 0;
  if (index_.size() < 2 * size()) GrowIndex();
  StringId& bucket = index_[BucketFor(text)];
  if (bucket != 0) return bucket;
  if (size() == std::numeric_limits<StringId>::max()) {
    throw Error(ErrorCode::kResourceExhausted, "a trace holds at most 2^32 distinct strings");
  }
  bytes_.append(text);
  ends_.push_back(bytes_.size());
  bucket = static_cast<StringId>(ends_.size());
  return bucket;
}

StringId StringTable::Find(std::string_view text) const {
  return index_.empty() ? 0 : index_[BucketFor(text)];
}

std::size_t StringTable::BucketFor(std::string_view text) const {
  const std::size_t mask = index_.size() - 1;
  const auto bits = static_cast<unsigned>(std::countr_zero(index_.size()));
  std::size_t bucket = internal::base::HashText(text) >> (64 - bits);
  while (index_[bucket] != 0 && !internal::base::SameText((*this)[index_[bucket]], text))
    bucket = (bucket + 1) & mask;
  return bucket;
}

void StringTable::GrowIndex() {
  constexpr std::size_t kFirstSize = 64;
  index_.assign(std::max(kFirstSize, 2 * index_.size()), 0);
  for (StringId id = 1; id < size(); ++id) index_[BucketFor((*this)[id])] = id;
}

}  // namespace stepscope
