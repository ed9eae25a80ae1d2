#include "recording/metadata.h"

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <protozero/pbf_writer.hpp>
#include <rapidcheck/gtest.h>

#include "recording/header.h"
#include "recording/view.h"

namespace stepscope::internal::recording {
namespace {

// A recording that has no blocks.
class HeaderOnly {
 public:
  RecordingHeader& header() { return *header_; }

  [[nodiscard]] Metadata Read() const {
    Snapshot snapshot;
    RecordingView(std::as_bytes(std::span(words_))).ReadHeader(snapshot);
    return snapshot.metadata;
  }

 private:
  std::vector<Word> words_ = std::vector<Word>(kLiteralsOffset / sizeof(Word));
  RecordingHeader* header_ = &FormatHeader(reinterpret_cast<std::byte*>(words_.data()),
                                           kLiteralsOffset, sizeof(BlockHeader), {});
};

RC_GTEST_PROP(StoredMetadata, ReadsBackAsItWasWritten,
              (const std::string& text, std::uint16_t rank, std::int64_t number,
               std::uint8_t source)) {
  const SourceStatus status{.notes = {text, ""},
                            .note_if_unclosed = text,
                            .attributes = {{"n", number}, {"zero", 0.0}, {"t=\n" + text, text}},
                            .devices = {{0, {}}, {rank, {{"share", 0.25}}}}};
  const Metadata metadata{.identity = {.job = text, .attempt = 0, .rank = rank},
                          .process_id = "id",
                          .parent_pid = 1,
                          .start_unix_ns = 2,
                          .trigger = text,
                          .sources = {{SourceId{source}, status}}};
  HeaderOnly recording;
  StoreMetadata(recording.header(), EncodeMetadata(metadata));
  RC_ASSERT(recording.Read() == metadata);
}

TEST(StoredMetadata, SkipsAFieldThatALaterVersionAdded) {
  const Metadata metadata{.identity = {.rank = 5}};
  std::string message = EncodeMetadata(metadata);
  protozero::pbf_writer(message).add_string(1000, "later");
  EXPECT_EQ(DecodeMetadata(message), metadata);
}

TEST(StoredMetadata, KeepsTheIdentityAndTheNotesIfItIsTooLargeAndSaysSo) {
  Metadata metadata{.identity = {.job = std::string(kMaxJobBytes, 'j'), .rank = 5}};
  SourceStatus& status = metadata.sources[SourceId::kGpu];
  status.notes = {"a warning"};
  for (std::uint32_t device = 0; device < 100; ++device)
    status.devices[device] = {{"name", std::string(200, 'n')}};
  HeaderOnly recording;
  StoreMetadata(recording.header(), EncodeMetadata(metadata));
  Metadata read = recording.Read();
  EXPECT_TRUE(read.is_incomplete);
  EXPECT_EQ(read.identity, metadata.identity);
  EXPECT_EQ(read.sources[SourceId::kGpu].notes, status.notes);
  EXPECT_GE(read.sources[SourceId::kGpu].devices.size(), 16);
}

TEST(StoredMetadata, SaysSoIfItIsDamaged) {
  const std::string message = EncodeMetadata({.identity = {.job = "cut short"}});
  EXPECT_TRUE(
      DecodeMetadata(std::string_view(message).substr(0, message.size() - 1)).is_incomplete);
}

TEST(StoredMetadata, IsTheOldOneIfTheWriterDiedBeforeCountingTheNew) {
  HeaderOnly recording;
  StoreMetadata(recording.header(), EncodeMetadata({.identity = {.rank = 1}}));
  StoreMetadata(recording.header(), EncodeMetadata({.identity = {.rank = 2}}));
  EXPECT_EQ(recording.Read().identity.rank, 2);
  --recording.header().metadata_count;
  EXPECT_EQ(recording.Read().identity.rank, 1);
}

}  // namespace
}  // namespace stepscope::internal::recording
