#include "runtime/checkpoint/bundle.h"

#include <utility>

#include <fmt/core.h>

#include "base/errors.h"
#include "base/file.h"
#include "base/wire_message.h"
#include "proto/saved_model_fields.h"

namespace stepscope::internal::runtime {

std::string DataPath(const std::string& prefix, std::int64_t shard, std::int64_t shards) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, shards);
}

BundleIndex BundleIndex::Load(const std::string& prefix) {
  using proto::tf_saved::BundleHeader;
  constexpr std::size_t kMaxIndexBytes = std::size_t{1} << 30U;
  constexpr std::int64_t kMaxShards = 99'999;
  const std::string file = base::ReadFile(IndexPath(prefix), kMaxIndexBytes);
  const auto parse = [&] {
    Table entries = ParseTable(file);
    const std::string bytes = std::move(entries[""]);
    entries.erase("");
    const base::WireMessage header(bytes);
    const std::int64_t shards = header.Integer(BundleHeader::kShards);
    if (shards < 1 || shards > kMaxShards)
      throw Error(ErrorCode::kDataLoss, "it is not the index of a V2 checkpoint");
    if (header.Integer(BundleHeader::kEndianness) != 0)
      throw Error(ErrorCode::kUnimplemented, "it is from a big-endian machine");
    if (header.Message(BundleHeader::kVersion).Integer(proto::tf_saved::Version::kMinConsumer) >
        kBundleVersion) {
      throw Error(ErrorCode::kUnimplemented, "it is of a newer version of the format");
    }
    return BundleIndex{.shards = shards, .entries = std::move(entries)};
  };
  return base::WithContext([&] { return fmt::format("cannot read '{}'", IndexPath(prefix)); },
                           parse);
}

}  // namespace stepscope::internal::runtime
