#include <filesystem>
#include <future>

#include <gmock/gmock.h>
#include <stepscope/export.h>
#include <stepscope/profiler.h>
#include <zlib.h>

#include "base/file.h"
#include "exporters/tensorboard/event_record.h"
#include "tests/support/errors.h"
#include "tests/support/file_size_limit.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/trace_builder.h"

namespace stepscope {
namespace {

using test::FailsWith;
using testing::ElementsAre;

class ExportTest : public testing::Test {
 protected:
  // Several times the size of any buffer on the way.
  ExportTest() {
    test::TraceBuilder builder;
    for (std::int64_t i = 0; i < 30'000; ++i) builder.Span(std::to_string(i * i), i * 1001, 1000);
    trace_ = builder.Build();
  }

  static std::string Read(const std::string& path) {
    return internal::base::ReadFile(path, 1U << 30U);
  }

  test::ScratchDirectory dir_;
  Trace trace_;
};

TEST_F(ExportTest, TheEndingPicksTheFormatAndTheBytesAreThoseInMemory) {
  for (const auto& [name, format] : {std::pair{"a.json", TraceFormat::kChromeJson},
                                     {"a.JSON.gz", TraceFormat::kChromeJsonGzip},
                                     {"a.xplane.pb", TraceFormat::kXSpace},
                                     {"a.trace.pb", TraceFormat::kTraceProto}}) {
    Save(trace_, dir_ / name);
    EXPECT_TRUE(Read(dir_ / name) == Serialize(trace_, format)) << name;
  }
  EXPECT_THAT([&] { Save(trace_, dir_ / "a.pb"); },
              FailsWith(ErrorCode::kInvalidArgument, ".xplane.pb"));
  EXPECT_EQ(dir_.List().size(), 4);
}

TEST_F(ExportTest, GzipHoldsTheSameJson) {
  Save(trace_, dir_ / "a.json.gz");
  const std::string json = Serialize(trace_, TraceFormat::kChromeJson);
  std::string unpacked(json.size() + 1, '\0');
  gzFile file = gzopen((dir_ / "a.json.gz").c_str(), "rb");
  unpacked.resize(gzread(file, unpacked.data(), unpacked.size()));
  EXPECT_EQ(gzdirect(file), 0);
  EXPECT_EQ(gzclose(file), Z_OK);
  EXPECT_TRUE(unpacked == json);
}

TEST_F(ExportTest, AFullDiskLeavesNoFileAndNoRun) {
  const test::FileSizeLimit limit(1000);
  for (const char* name : {"a.json", "a.json.gz", "a.xplane.pb", "a.trace.pb"}) {
    EXPECT_THAT([&] { Save(trace_, dir_ / name); }, FailsWith(ErrorCode::kResourceExhausted, name));
  }
  EXPECT_THAT(dir_.List(), ElementsAre());
  EXPECT_THROW(SaveForTensorBoard(trace_, dir_ / "logs"), Error);
  EXPECT_THAT(dir_.List("logs/plugins/profile"), ElementsAre());
}

TEST_F(ExportTest, AFailedSaveKeepsTheTraceAndTheNextStartWorks) {
  Start();
  {
    STEPSCOPE_SPAN("precious");
  }
  const Trace trace = Stop();
  EXPECT_THROW(Save(trace, dir_ / "missing/a.json"), Error);
  Start();
  Save(trace, dir_ / "a.json");
  Stop();
  EXPECT_THAT(Read(dir_ / "a.json"), testing::HasSubstr("precious"));
}

TEST_F(ExportTest, CapturesAtTheSameMomentNeverShareADirectory) {
  const Trace small = test::TraceBuilder().Span("a", 0, 1).Build();
  std::vector<std::future<std::string>> saves(12);
  for (auto& save : saves) {
    save = std::async(std::launch::async, [&] { return SaveForTensorBoard(small, dir_ / "logs"); });
  }
  for (auto& save : saves) EXPECT_TRUE(std::filesystem::exists(save.get() + "/testhost.xplane.pb"));
  EXPECT_EQ(dir_.List("logs/plugins/profile").size(), saves.size());
}

TEST_F(ExportTest, TheLogDirectoryGetsAMarkerOnlyIfItHasNoEventFile) {
  trace_.host = "../odd host";
  EXPECT_TRUE(std::filesystem::exists(SaveForTensorBoard(trace_, dir_ / "new") +
                                      "/host.._odd_host.xplane.pb"));
  EXPECT_THAT(dir_.List("new"), ElementsAre(testing::EndsWith(".profile-empty"), "plugins"));

  internal::base::WriteFile(dir_ / "events.out.tfevents.1.theirs", "");
  SaveForTensorBoard(trace_, dir_ / "");
  EXPECT_THAT(dir_.List(), ElementsAre("events.out.tfevents.1.theirs", "new", "plugins"));
}

TEST(EventFile, FramesARecordAsTensorFlowDoes) {
  using namespace std::string_literals;
  const std::string record =
      internal::exporters::FrameRecord(internal::exporters::FileVersionEvent(1));
  EXPECT_EQ(record.size(), 40);
  EXPECT_EQ(record.substr(0, 12), "\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22"s);
}

}  // namespace
}  // namespace stepscope
