#include "base/file.h"

#include <sys/stat.h>

#include <filesystem>
#include <future>

#include <gtest/gtest.h>

#include "tests/support/errors.h"
#include "tests/support/file_size_limit.h"
#include "tests/support/scratch_directory.h"

namespace stepscope::internal::base {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using testing::ElementsAre;

class FileTest : public testing::Test {
 protected:
  test::ScratchDirectory dir_;
  std::string path_ = dir_ / "out";
};

TEST_F(FileTest, AppearsOnlyWhenCommitted) {
  AtomicFile file(path_);
  file.Write("new");
  EXPECT_FALSE(fs::exists(path_));
  file.Commit();
  EXPECT_EQ(ReadFile(path_, 3), "new");
  EXPECT_THAT(dir_.List(), ElementsAre("out"));
}

TEST_F(FileTest, AFailedWriteLeavesTheOldFileAndNoOther) {
  WriteFile(path_, "old");
  {
    const test::FileSizeLimit limit(10);
    EXPECT_THAT([&] { WriteFile(path_, std::string(100, 'x')); },
                FailsWith(ErrorCode::kResourceExhausted, path_));
  }
  EXPECT_EQ(ReadFile(path_, 100), "old");
  EXPECT_THAT(dir_.List(), ElementsAre("out"));
}

TEST_F(FileTest, KeepsALinkAndTheModeOfWhatItReplaces) {
  WriteFile(path_, "old");
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path_, dir_ / "link");
  WriteFile(dir_ / "link", "new");
  EXPECT_TRUE(fs::is_symlink(dir_ / "link"));
  EXPECT_EQ(ReadFile(path_, 100), "new");
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(FileTest, WritesIntoAPipe) {
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  CheckWritable(path_);
  auto received = std::async(std::launch::async, [&] { return ReadFile(path_, 100); });
  WriteFile(path_, "through");
  EXPECT_EQ(received.get(), "through");
  EXPECT_TRUE(fs::is_fifo(path_));
}

TEST_F(FileTest, ErrorsNameThePathAndTheCause) {
  EXPECT_THAT([&] { CheckWritable(dir_ / "missing/out"); },
              FailsWith(ErrorCode::kNotFound, "missing/out': No such file"));
  EXPECT_THAT([&] { WriteFile(dir_ / "", "x"); },
              FailsWith(ErrorCode::kFailedPrecondition, "Is a directory"));
  EXPECT_THAT([&] { ReadFile(dir_ / "", 100); },
              FailsWith(ErrorCode::kFailedPrecondition, "Is a directory"));
  WriteFile(path_, "four");
  EXPECT_THAT([&] { ReadFile(path_, 3); }, FailsWith(ErrorCode::kResourceExhausted, "3 bytes"));
}

}  // namespace
}  // namespace stepscope::internal::base
