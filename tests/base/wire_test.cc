#include <cstdint>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <protozero/pbf_writer.hpp>
#include <rapidcheck/gtest.h>

#include "base/wire_field.h"
#include "base/wire_message.h"

namespace stepscope::internal::base {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

RC_GTEST_PROP(WireMessage, ReadsEachTypeOfField,
              (std::int64_t varint, std::uint32_t fixed, double real, const std::string& text)) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  out.add_int64(1, 7);
  out.add_int64(1, varint);
  out.add_fixed32(2, fixed);
  out.add_double(3, real);
  out.add_string(4, text);
  const WireMessage message(bytes);
  RC_ASSERT(message.Integer(1) == varint);
  RC_ASSERT(message.Unsigned(2) == fixed);
  RC_ASSERT(message.Double(3) == real);
  RC_ASSERT(message.Bytes(4) == text);
  RC_ASSERT(message.Integer(5, -1) == -1);
  RC_ASSERT_THROWS_AS(WireMessage(std::string_view(bytes).substr(0, bytes.size() - 1)), Error);
}

RC_GTEST_PROP(WireField, ReadsIntegersPackedOrNot, (const std::vector<std::int64_t>& values)) {
  std::string packed;
  std::string unpacked;
  protozero::pbf_writer(packed).add_packed_int64(1, values.begin(), values.end());
  for (const std::int64_t value : values) protozero::pbf_writer(unpacked).add_int64(1, value);
  for (const std::string& bytes : {packed, unpacked}) {
    std::vector<std::int64_t> read;
    WireField::Complete(bytes).ForEach([&](const WireField& field) {
      field.ForEachInt([&](std::int64_t value) { read.push_back(value); });
    });
    RC_ASSERT(read == values);
  }
}

TEST(WireField, ReadsACutFileAsFarAsItGoesUnlessItMustBeComplete) {
  const std::string bytes = "\x08\x01\x12\x05\x08\x09\x10";
  bool was_cut = false;
  EXPECT_EQ(WireField::Root(bytes, was_cut).MessageAt(2).IntAt(1), 9);
  EXPECT_TRUE(was_cut);
  EXPECT_THAT([&] { return WireField::Complete(bytes).IntAt(1); },
              ThrowsMessage<Error>(HasSubstr("past the end of its message, at byte offset 2")));
}

}  // namespace
}  // namespace stepscope::internal::base
