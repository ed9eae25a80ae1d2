// Every public function that takes a Trace refuses a broken one, and names the part.
#include <functional>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/edit.h>
#include <stepscope/export.h>

#include "tests/support/errors.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/trace_builder.h"

namespace stepscope {
namespace {

// It has each kind of part.
Trace SoundTrace() {
  test::TraceBuilder builder;
  builder.Step("train", 0, 0, 100).Span("op", 10, 5, {{"text", builder.Text("a")}}).Instant("i", 3);
  Trace& trace = builder.trace();
  trace.async_spans = {{.span = {.start_ns = 1, .duration_ns = 2}}};
  trace.counters = {{.samples = {{0, 1L}, {5, 2L}}}};
  trace.flows = {{.from = {0, 1}, .to = {0, 12}}};
  trace.allocations = {{.time_ns = 4, .bytes = 8}};
  return builder.Build();
}

std::vector<std::function<void(Trace)>> Entrances(const test::ScratchDirectory& dir) {
  std::vector<std::function<void(Trace)>> entrances = {
      [](Trace trace) { Merge({{.trace = std::move(trace)}}); },
      [](Trace trace) { Merge({{.trace = SoundTrace()}, {.trace = std::move(trace)}}); },
      [](Trace trace) { CutTime(trace, 0, 50); },
      [](Trace trace) { CutSteps(trace, 0, 0); },
      [&dir](const Trace& trace) { Save(trace, dir / "t.json"); },
      [&dir](const Trace& trace) { SaveForTensorBoard(trace, dir / "logs"); }};
  for (const TraceFormat format :
       {TraceFormat::kChromeJson, TraceFormat::kXSpace, TraceFormat::kTraceProto,
        TraceFormat::kPerfetto, TraceFormat::kPprof}) {
    entrances.emplace_back([format](const Trace& trace) { Serialize(trace, format); });
    entrances.emplace_back([format](const Trace& trace) { NotHeldBy(format, trace); });
  }
  return entrances;
}

TEST(Validate, EveryEntranceNamesTheBrokenPartAndWritesNothing) {
  const std::vector<std::pair<std::string, void (*)(Trace&)>> faults = {
      {"its duration is negative", [](Trace& t) { t.duration_ns = -1; }},
      {"categories[0]", [](Trace& t) { t.categories[0] = 999; }},
      {"args[0]", [](Trace& t) { t.args[0].key = 999; }},
      {"args[1]", [](Trace& t) { t.args[1].value = Trace::Text{999}; }},
      {"processes[0]", [](Trace& t) { t.processes[0].job = 999; }},
      {"processes[0]", [](Trace& t) { t.processes[0].properties = {UINT32_MAX, 2}; }},
      {"tracks[0]: its process", [](Trace& t) { t.processes.clear(); }},
      {"tracks[0].spans[0]: its time", [](Trace& t) { t.tracks[0].spans[0].start_ns = -1; }},
      {"spans[1]: its duration", [](Trace& t) { t.tracks[0].spans[1].duration_ns = -1; }},
      {"spans[1]: its duration", [](Trace& t) { t.tracks[0].spans[1].duration_ns = INT64_MAX; }},
      {"spans[1]: its category", [](Trace& t) { t.tracks[0].spans[1].category = 1; }},
      {"spans[1]: its arguments", [](Trace& t) { t.tracks[0].spans[1].args.count = 2; }},
      {"call Sort()", [](Trace& t) { t.tracks[0].spans[0].start_ns = 11; }},
      {"instants[0]", [](Trace& t) { t.tracks[0].instants[0].name = 999; }},
      {"async_spans[0]", [](Trace& t) { t.async_spans[0].end_track = 1; }},
      {"counters[0]: its process", [](Trace& t) { t.counters[0].process = 1; }},
      {"samples[1]: its value", [](Trace& t) { t.counters[0].samples[1].value = Trace::Text{}; }},
      {"flows[0]", [](Trace& t) { t.flows[0].to.track = 1; }},
      {"allocations[0]", [](Trace& t) { t.allocations[0].track = 1; }}};
  const test::ScratchDirectory dir;
  for (const auto& [place, damage] : faults) {
    Trace trace = SoundTrace();
    damage(trace);
    for (const auto& enter : Entrances(dir))
      EXPECT_THAT([&] { enter(trace); }, test::FailsWith(ErrorCode::kInvalidArgument, place));
  }
  EXPECT_THAT(dir.List(), testing::IsEmpty());
}

RC_GTEST_PROP(Validate, TakesAnIndexExactlyIfItIsInRange, (std::uint8_t which, std::uint8_t any)) {
  Trace trace = SoundTrace();
  trace.tracks.emplace_back();
  trace.processes.emplace_back();
  const std::size_t strings = trace.strings.size();
  const std::vector<std::pair<std::uint32_t*, std::size_t>> indices = {
      {&trace.processes[0].name, strings},    {&trace.processes[0].host, strings},
      {&trace.processes[0].id, strings},      {&trace.processes[0].trigger, strings},
      {&trace.processes[0].origin, strings},  {&trace.tracks[0].name, strings},
      {&trace.tracks[0].process, 2},          {&trace.tracks[0].spans[1].name, strings},
      {&trace.counters[0].series, strings},   {&trace.counters[0].process, 2},
      {&trace.async_spans[0].begin_track, 2}, {&trace.flows[0].from.track, 2},
      {&trace.allocations[0].track, 2},       {&trace.allocations[0].allocator, strings}};
  const auto [index, size] = indices[which % indices.size()];
  *index = any % (2 * size);
  const test::ScratchDirectory dir;
  for (const auto& enter : Entrances(dir)) {
    if (*index < size) {
      enter(trace);
    } else {
      RC_ASSERT_THROWS_AS(enter(trace), Error);
    }
  }
}

}  // namespace
}  // namespace stepscope
