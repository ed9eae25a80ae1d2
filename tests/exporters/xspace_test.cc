// The rules that XProf's readers rely on. tests/interop puts the same output to XProf itself.
#include <limits>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/export.h>

#include "exporters/tensorflow/timeline.h"
#include "exporters/wire_writer.h"
#include "tests/support/errors.h"
#include "tests/support/trace_builder.h"

namespace stepscope::internal::exporters {
namespace {

using test::FailsWith;
using test::TraceBuilder;

RC_GTEST_PROP(Timeline, KeepsEveryEventOnALineThatNestsOuterFirst,
              (const std::vector<std::pair<std::uint8_t, std::uint8_t>>& items)) {
  TraceBuilder builder;
  for (const auto& [time, length] : items) {
    const Trace::Span span{.start_ns = time % 32, .duration_ns = length / 32};
    if (length % 4 == 0) builder.Span("span", span.start_ns, span.duration_ns);
    if (length % 4 == 1) builder.Instant("instant", span.start_ns);
    if (length % 4 == 2) builder.trace().allocations.push_back({.time_ns = span.start_ns});
    if (length % 4 == 3) builder.trace().async_spans.push_back({.span = span});
  }
  const Trace trace = builder.Build();
  const Timeline timeline(trace);
  std::size_t count = 0;
  std::set<std::uint32_t> ids;
  for (const Timeline::Line& line : timeline.lines()) {
    RC_ASSERT(ids.insert(line.id).second);
    std::int64_t last_start = 0;
    std::vector<std::int64_t> open_ends;
    timeline.ForEachEvent(line, [&](const Timeline::Event& event) {
      RC_ASSERT(event.duration_ps > 0);
      RC_ASSERT(event.start_ps >= last_start);
      last_start = event.start_ps;
      while (!open_ends.empty() && open_ends.back() <= event.start_ps) open_ends.pop_back();
      if (!open_ends.empty()) RC_ASSERT(event.start_ps + event.duration_ps <= open_ends.back());
      open_ends.push_back(event.start_ps + event.duration_ps);
      ++count;
    });
  }
  RC_ASSERT(count == items.size());
}

TEST(WireWriter, WritesWhatItSized) {
  using namespace std::string_literals;
  std::string bytes;
  base::StringSink sink(bytes);
  WriteMessage(sink, "a test", [](auto& out) {
    out.Section(1, [](auto& section) {
      section.Message(2, [](auto& message) { message.Varint(1, -1); });
      section.Double(16, 1.0);
    });
    out.Bytes(3, "hi");
  });
  EXPECT_EQ(bytes,
            "\x0a\x17\x12\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
            "\x81\x01\0\0\0\0\0\0\xf0\x3f\x1a\x02hi"s);
}

TEST(Protobuf, PastTwoGibIsRefusedBeforeAnythingIsWritten) {
  TraceBuilder builder;
  const std::string large(std::size_t{1} << 20U, 'x');
  builder.Span(large, 0, 1, {{"payload", builder.Text(large)}});
  Trace trace = builder.Build();
  trace.tracks[0].spans.resize(2048, trace.tracks[0].spans[0]);
  EXPECT_THAT([&] { Serialize(trace, TraceFormat::kXSpace); },
              FailsWith(ErrorCode::kResourceExhausted, "2 GiB; save it as .pftrace"));
  trace.tracks[0].spans[0].args = {};
  trace.tracks[0].spans.assign(2048, Trace::Span(trace.tracks[0].spans[0]));
  EXPECT_THAT([&] { Serialize(trace, TraceFormat::kTraceProto); },
              FailsWith(ErrorCode::kResourceExhausted, "2 GiB"));
}

TEST(Protobuf, TimesThatOverflowPicosecondsAreRefused) {
  const Trace trace =
      TraceBuilder().Span("a", std::numeric_limits<std::int64_t>::max() / 1000, 1).Build();
  EXPECT_THAT([&] { Serialize(trace, TraceFormat::kXSpace); },
              FailsWith(ErrorCode::kOutOfRange, "106 days"));
}

}  // namespace
}  // namespace stepscope::internal::exporters
