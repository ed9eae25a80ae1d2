#include "exporters/pprof_writer.h"

#include <array>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include "base/wire_message.h"
#include "proto/pprof_fields.h"

namespace stepscope::internal::exporters {
namespace {

std::string UnpackedProfile(std::string packed) {
  std::string bytes(std::size_t{1} << 20U, '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_out = static_cast<uInt>(bytes.size())};
  EXPECT_EQ(inflateInit2(&stream, MAX_WBITS + 16), Z_OK);
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  bytes.resize(stream.total_out);
  inflateEnd(&stream);
  return bytes;
}

// Each sample's frames, innermost first, as "function file:line".
std::vector<std::vector<std::string>> StacksIn(const base::WireMessage& profile) {
  using proto::pprof::Function;
  using proto::pprof::Location;
  using proto::pprof::Profile;
  const std::vector<std::string_view> strings = profile.Repeated(Profile::kStringTable);
  std::map<std::int64_t, std::string> functions;
  for (const std::string_view bytes : profile.Repeated(Profile::kFunction)) {
    const base::WireMessage function(bytes);
    functions[function.Integer(Function::kId)]
        .append(strings.at(function.Unsigned(Function::kName)))
        .append(" ")
        .append(strings.at(function.Unsigned(Function::kFile)));
  }
  std::map<std::int64_t, std::string> locations;
  for (const std::string_view bytes : profile.Repeated(Profile::kLocation)) {
    const base::WireMessage location(bytes);
    const base::WireMessage line = location.Message(Location::kLine);
    locations[location.Integer(Location::kId)] =
        functions.at(line.Integer(Location::kFunctionIdInLine)) + ":" +
        std::to_string(line.Integer(Location::kNumberInLine));
  }
  std::vector<std::vector<std::string>> stacks;
  for (const std::string_view bytes : profile.Repeated(Profile::kSample)) {
    std::vector<std::string>& stack = stacks.emplace_back();
    for (const std::int64_t id :
         base::WireMessage(bytes).Integers(proto::pprof::Sample::kLocationId))
      stack.push_back(locations.at(id));
  }
  return stacks;
}

TEST(PprofWriter, KeepsFilesAndLinesAndFoldsTheMiddleOfADeepStack) {
  std::string packed;
  base::StringSink sink(packed);
  PprofWriter out(sink, "(deeper)");
  out.AddSampleType("samples", "count");
  PprofWriter::StackId stack = PprofWriter::kEmptyStack;
  for (std::int32_t depth = 1; depth <= 1000; ++depth) {
    stack = out.Push(stack, {.function = "f", .file = depth == 1 ? "a.py" : "b.py", .line = depth});
    if (depth == 2 || depth == 256 || depth == 1000)
      out.AddSample(stack, std::array<std::int64_t, 1>{1});
  }
  out.Finish();

  const std::string bytes = UnpackedProfile(packed);
  const base::WireMessage profile(bytes);
  const std::vector<std::vector<std::string>> stacks = StacksIn(profile);
  ASSERT_EQ(stacks.size(), 3);
  EXPECT_THAT(stacks[0], testing::ElementsAre("f b.py:2", "f a.py:1"));
  ASSERT_EQ(stacks[1].size(), 256);
  std::vector<std::string> folded = {"f b.py:1000", "(deeper) :0"};
  folded.insert(folded.end(), stacks[1].begin() + 1, stacks[1].end());
  EXPECT_EQ(stacks[2], folded);
  EXPECT_EQ(profile.Repeated(proto::pprof::Profile::kFunction).size(), 3);
}

}  // namespace
}  // namespace stepscope::internal::exporters
