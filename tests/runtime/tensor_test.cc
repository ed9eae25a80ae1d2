#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/tensor.h>

#include "base/file.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_directory.h"

namespace stepscope {
namespace {

using test::FailsWith;

TEST(Tensor, CopiesShareUntilOneIsWritten) {
  const Tensor original({2}, std::vector{1, 2});
  Tensor copy = original.Reshaped({1, 2});
  EXPECT_EQ(copy.bytes().data(), original.bytes().data());
  copy.mutable_values<int>()[0] = 9;
  EXPECT_EQ(original.values<int>()[0], 1);
  EXPECT_EQ(copy.values<int>()[1], 2);
}

TEST(Tensor, TheLastValueOfALiteralFillsTheRest) {
  const Tensor tensor(TensorLiteral{DType::kBool, {3}, std::string("\0\7", 2)});
  EXPECT_EQ(tensor.bytes(), std::string_view("\0\1\1", 3));
  EXPECT_EQ(Tensor(TensorLiteral{DType::kFloat64, {2}, ""}).values<double>()[1], 0);
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  EXPECT_THAT([] { Tensor({3}, std::vector{1}); },
              FailsWith(ErrorCode::kInvalidArgument, "3 elements"));
  EXPECT_THAT([] { (void)Tensor().values<int>(); },
              FailsWith(ErrorCode::kInvalidArgument, "float32"));
  EXPECT_THAT([] { Tensor(DType::kFloat64, {1L << 44}); },
              FailsWith(ErrorCode::kResourceExhausted, "cannot allocate"));
  EXPECT_THAT([] { Tensor(static_cast<DType>(7), {1}); },
              FailsWith(ErrorCode::kUnimplemented, "string is not supported"));
}

RC_GTEST_PROP(Npy, ReadsBackWhatItWroteAndSurvivesDamage,
              (const std::vector<std::int64_t>& values, std::uint8_t where, char byte)) {
  const test::ScratchDirectory dir;
  const Tensor tensor({1, std::ssize(values)}, values);
  SaveNpy(tensor, dir / "a.npy");
  const Tensor loaded = LoadNpy(dir / "a.npy");
  RC_ASSERT(loaded.shape() == tensor.shape());
  RC_ASSERT(std::ranges::equal(loaded.values<std::int64_t>(), values));

  std::string bytes = internal::base::ReadFile(dir / "a.npy", 1U << 20U);
  bytes[where % bytes.size()] = byte;
  internal::base::WriteFile(dir / "a.npy", bytes);
  try {
    RC_ASSERT(LoadNpy(dir / "a.npy").bytes().size() == tensor.bytes().size());
  } catch (const Error& error) {
    RC_ASSERT(std::string(error.what()).find("a.npy") != std::string::npos);
  }
}

}  // namespace
}  // namespace stepscope
