// A table is blocks of keys and values, a block that says where those are, and a footer. Within a
// block, a key may start with part of the key before it, except at the block's "restarts".
#include "runtime/checkpoint/table.h"

#include <cstdint>
#include <utility>
#include <vector>

#include <protozero/varint.hpp>

#include "base/crc32c.h"
#include "stepscope/error.h"

namespace stepscope::internal::runtime {
namespace {

constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr std::size_t kFooterBytes = 48;
constexpr std::size_t kTrailerBytes = 5;  // after each block: its compression and its checksum

using Pairs = std::vector<std::pair<std::string, std::string>>;

[[noreturn]] void Refuse(const std::string& reason = "it is damaged") {
  throw Error(ErrorCode::kDataLoss, reason);
}

std::uint64_t TakeNumber(std::string_view& bytes) try {
  const char* at = bytes.data();
  const std::uint64_t number = protozero::decode_varint(&at, bytes.data() + bytes.size());
  bytes.remove_prefix(at - bytes.data());
  return number;
} catch (const protozero::exception&) {
  Refuse();
}

std::string_view Take(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) Refuse();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// The block whose place is at the front of `handle`. It may not start before `earliest`, which is
// moved past it.
std::string_view BlockAt(std::string_view file, std::string_view& handle, std::uint64_t& earliest) {
  const std::uint64_t offset = TakeNumber(handle);
  if (offset < earliest) Refuse();
  Take(file, offset);
  const std::string_view block = Take(file, TakeNumber(handle));
  const std::string_view trailer = Take(file, kTrailerBytes);
  if (base::MaskedCrc32c({block.data(), block.size() + 1}) !=
      base::LoadUnaligned<std::uint32_t>(&trailer[1]))
    Refuse("it is damaged: a checksum is wrong");
  if (trailer[0] != 0) {
    throw Error(ErrorCode::kUnimplemented,
                "it is compressed, as only TensorFlow 1.0 and earlier wrote it; save it again");
  }
  earliest = offset + block.size();
  return block;
}

Pairs ParseBlock(std::string_view block) {
  constexpr std::size_t kWord = sizeof(std::uint32_t);
  constexpr std::size_t kMostGrowth = 64;  // writers restart at every 16th key
  if (block.size() < kWord) Refuse();
  const std::uint64_t restarts = base::LoadUnaligned<std::uint32_t>(&block[block.size() - kWord]);
  if ((restarts + 1) * kWord > block.size()) Refuse();
  block.remove_suffix((restarts + 1) * kWord);
  std::size_t room = kMostGrowth * block.size();
  Pairs pairs;
  for (std::string key; !block.empty();) {
    const std::uint64_t shared = TakeNumber(block);
    const std::uint64_t own = TakeNumber(block);
    const std::uint64_t value_bytes = TakeNumber(block);
    if (shared > key.size() || shared > room) Refuse();
    room -= shared;
    key.resize(shared);
    key += Take(block, own);
    pairs.emplace_back(key, Take(block, value_bytes));
  }
  return pairs;
}

void AppendNumber(std::string& bytes, std::uint64_t number) {
  protozero::write_varint(std::back_inserter(bytes), number);
}

void AppendWord(std::string& bytes, std::uint64_t word) {
  for (std::size_t i = 0; i < sizeof(std::uint32_t); ++i)
    bytes += static_cast<char>(word >> (8 * i));
}

// Every key is a restart. Returns the block's handle.
std::string AppendBlock(std::string& file, const Pairs& pairs) {
  const std::size_t offset = file.size();
  std::string restarts;
  for (const auto& [key, value] : pairs) {
    AppendWord(restarts, file.size() - offset);
    for (const std::size_t number : {std::size_t{0}, key.size(), value.size()})
      AppendNumber(file, number);
    (file += key) += value;
  }
  if (pairs.empty()) AppendWord(restarts, 0);
  file += restarts;
  AppendWord(file, restarts.size() / sizeof(std::uint32_t));

  std::string handle;
  AppendNumber(handle, offset);
  AppendNumber(handle, file.size() - offset);
  file += '\0';
  AppendWord(file, base::MaskedCrc32c(std::string_view(file).substr(offset)));
  return handle;
}

}  // namespace

Table ParseTable(std::string_view file) {
  if (file.size() < kFooterBytes || !file.ends_with(kMagic))
    Refuse("it is not the index of a checkpoint, or it is cut short");
  std::string_view footer = file.substr(file.size() - kFooterBytes);
  std::uint64_t earliest = 0;
  BlockAt(file, footer, earliest);  // of filters, which we do without
  const Pairs blocks = ParseBlock(BlockAt(file, footer, earliest));
  Table table;
  earliest = 0;
  for (const auto& [last_key, place] : blocks) {
    std::string_view handle = place;
    for (auto& pair : ParseBlock(BlockAt(file, handle, earliest))) table.insert(std::move(pair));
  }
  return table;
}

std::string SerializeTable(const Table& table) {
  constexpr std::size_t kKeysInBlock = 1024;
  std::string file;
  Pairs blocks;
  for (auto next = table.begin(); next != table.end();) {
    Pairs pairs;
    while (next != table.end() && pairs.size() < kKeysInBlock) pairs.emplace_back(*next++);
    blocks.emplace_back(pairs.back().first, AppendBlock(file, pairs));
  }
  std::string footer = AppendBlock(file, {});
  footer += AppendBlock(file, blocks);
  footer.resize(kFooterBytes - kMagic.size());
  return file.append(footer).append(kMagic);
}

}  // namespace stepscope::internal::runtime
