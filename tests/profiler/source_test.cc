// A source and a kind of record that stepscope knows nothing of, added without touching it.
#include "profiler/control/source.h"

#include <algorithm>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>

#include "base/sink.h"
#include "profiler/control/recorder.h"
#include "profiler/sources/nvtx_source.h"
#include "profiler/write/current_writer.h"
#include "recording/decoder.h"
#include "recording/read_file.h"
#include "recording/write_file.h"
#include "tests/support/errors.h"
#include "tests/support/queries.h"
#include "tests/support/sizes.h"

namespace stepscope::internal::profiler {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

constexpr SourceId kThermometer{200};
constexpr ExtensionKind kReading{.source = kThermometer, .type = 1};
constexpr ExtensionKind kSensorModel{.source = kThermometer, .type = 2, .is_detail = true};

// Holds its readings back until it is flushed, as a device's collector does.
class Thermometer final : public Source {
 public:
  explicit Thermometer(std::vector<Word> degrees)
      : Source(kThermometer), degrees_(std::move(degrees)) {}

  void Start() override {
    Recorder::Get().SetStatus(id(), {.attributes = {{"thermometer.unit", "celsius"}}});
  }

  void Read() { read_at_ = WriterIfRecording()->Now(); }

  void Flush(SourceStatus& status) override {
    ThreadWriter& writer = *WriterIfRecording();
    for (const Word value : std::exchange(degrees_, {}))
      ASSERT_TRUE(writer.WriteExtension(kReading, "socket 0", read_at_, read_at_, {&value, 1}));
    status.notes.emplace_back("the fan was off");
  }

  void Stop() noexcept override {}

 private:
  std::vector<Word> degrees_;
  Word read_at_ = 0;
};

class ThermometerDecoder final : public ExtensionDecoder {
 public:
  explicit ThermometerDecoder(Trace& trace) : trace_(&trace) {}

  Outcome Add(const ExtensionRecord& record, const SnapshotClock& clock) override {
    if (record.type != kReading.type) return Outcome::kUnknownType;
    if (record.payload.empty()) return Outcome::kDamaged;
    curve_.name = record.name;
    curve_.samples.push_back({.time_ns = clock.ToNanos(record.start), .value = record.payload[0]});
    return Outcome::kRead;
  }

  void Finish(const SourceStatus& /*status*/, Earlier /*earlier*/) override {
    trace_->counters.push_back(curve_);
  }

 private:
  Trace* trace_;
  Trace::Counter curve_;
};

ExtensionDecoders WithThermometer() {
  ExtensionDecoders decoders = BuiltInDecoders();
  decoders[kThermometer] = [](Trace& trace) { return std::make_unique<ThermometerDecoder>(trace); };
  return decoders;
}

class ANewSource : public testing::Test {
 protected:
  ANewSource() {
    auto source = std::make_unique<Thermometer>(std::vector<Word>{61, 64, 70});
    thermometer = source.get();
    Sources sources;
    sources.push_back(std::move(source));
    reader.emplace(Reader::Request{.purpose = Reader::Purpose::kCapture, .max_bytes = test::kMiB},
                   std::move(sources));
    Recorder::Get().Add(*reader);
    Span("before").End();
    thermometer->Read();
  }
  ~ANewSource() override {
    Recorder::Get().Remove(*reader);
    Recorder::Get().SetStatus(kThermometer, {});
  }

  Snapshot& Stop() {
    Recorder::Get().Remove(*reader);
    return reader->snapshots().at(0);
  }

  Thermometer* thermometer;
  std::optional<Reader> reader;
};

TEST_F(ANewSource, IsReadByItsOwnDecoder) {
  const Trace trace = Decode(Stop(), WithThermometer());
  ASSERT_EQ(trace.counters.size(), 1);
  EXPECT_EQ(trace.strings[trace.counters[0].name], "socket 0");
  std::vector<std::string> values;
  for (const auto& sample : trace.counters[0].samples)
    values.push_back(trace.ToString(sample.value));
  EXPECT_THAT(values, ElementsAre("61", "64", "70"));
  EXPECT_EQ(trace.loss.dropped(), 0);
}

TEST_F(ANewSource, IsSkippedAndCountedInAFileByAReaderThatDoesNotKnowIt) {
  const Word now = WriterIfRecording()->Now();
  const std::vector<Word> longest(ThreadWriter::kMaxPayloadWords, ~Word{0});
  ASSERT_TRUE(WriterIfRecording()->WriteExtension(kSensorModel, "model", now, now, longest));
  Span("after").End();
  std::string file;
  base::StringSink sink(file);
  WriteRecording(Stop(), test::kMiB, sink);

  const Trace trace = ParseRecording(file);
  EXPECT_THAT(test::SpanNames(trace), ElementsAre("before", "after"));
  EXPECT_EQ(trace.loss.unknown, 4);
  EXPECT_EQ(trace.loss.dropped(), 4);
  EXPECT_THAT(trace.Warnings(),
              ElementsAre("the fan was off", HasSubstr("4 records were skipped")));
  EXPECT_THAT(trace.metadata, Contains(Pair("thermometer.unit", "celsius")));
}

TEST_F(ANewSource, MayAddATypeThatItsOlderDecoderSkipsAndCounts) {
  const Word now = WriterIfRecording()->Now();
  WriterIfRecording()->WriteExtension(kSensorModel, "model", now, now, {});
  WriterIfRecording()->WriteExtension(kReading, "no value", now, now, {});
  const Trace trace = Decode(Stop(), WithThermometer());
  EXPECT_EQ(trace.loss.unknown, 1);
  EXPECT_EQ(trace.loss.unreadable, 1);
}

TEST_F(ANewSource, LeavesNothingInTheTraceOfAReaderThatDidNotAskForIt) {
  Start();
  Span("shared").End();
  thermometer->Read();
  Stop();
  const Trace trace = stepscope::Stop();
  EXPECT_THAT(test::SpanNames(trace), ElementsAre("shared"));
  EXPECT_THAT(trace.Warnings(), ElementsAre());
  EXPECT_EQ(trace.metadata.size(), 2);
}

TEST_F(ANewSource, CannotWriteAPayloadPastTheLimit) {
  const std::vector<Word> too_long(ThreadWriter::kMaxPayloadWords + 1);
  EXPECT_FALSE(WriterIfRecording()->WriteExtension(kReading, "", 1, 1, too_long));
}

TEST(NvtxSource, IsOnWhileAnyRecordingAsksForIt) {
  EXPECT_FALSE(IsRecordingNvtx());
  Start({.nvtx = false});
  EXPECT_FALSE(IsRecordingNvtx());
  {
    const FlightRecorder recorder;
    EXPECT_TRUE(IsRecordingNvtx());
  }
  EXPECT_FALSE(IsRecordingNvtx());
  Stop();
}

// Logs each call, with whether a recording was running at the time.
class LoggedSource final : public Source {
 public:
  LoggedSource(std::string name, std::vector<std::string>& log)
      : Source(kThermometer), name_(std::move(name)), log_(&log) {}

  void Start() override {
    if (name_ == "broken") throw Error(ErrorCode::kUnavailable, "it cannot start");
    Log("start");
  }
  void Flush(SourceStatus& /*status*/) override { Log("flush"); }
  void Stop() noexcept override { Log("stop"); }

 private:
  void Log(const std::string& call) {
    log_->push_back(call + " " + name_ + (WriterIfRecording() != nullptr ? ", recording" : ""));
  }

  std::string name_;
  std::vector<std::string>* log_;
};

Sources Logged(const std::vector<std::string>& names, std::vector<std::string>& log) {
  Sources sources;
  for (const std::string& name : names)
    sources.push_back(std::make_unique<LoggedSource>(name, log));
  return sources;
}

TEST(SourceOrder, StopsInReverseAndFlushesWhileTheRecordingStillRuns) {
  std::vector<std::string> log;
  Reader reader({.max_bytes = test::kMiB}, Logged({"a", "b"}, log));
  Recorder::Get().Add(reader);
  Recorder::Get().Finish(reader);
  Recorder::Get().Remove(reader);
  EXPECT_THAT(log, ElementsAre("start a", "start b", "stop b, recording", "stop a, recording",
                               "flush a, recording", "flush b, recording"));
}

TEST(SourceOrder, FlushesARingsSourcesForEachSnapshot) {
  std::vector<std::string> log;
  const Sources sources = Logged({"a"}, log);
  Ring* const ring = Ring::Create(test::kMiB, -1, {});
  Recorder::Get().StartRing(*ring, 1, sources);
  std::ignore = Recorder::Get().CopyRing(std::nullopt);
  Recorder::Get().StopRing();
  ring->Release();
  EXPECT_THAT(log, ElementsAre("start a, recording", "flush a, recording", "stop a, recording",
                               "flush a, recording"));
}

TEST(SourceOrder, UndoesEverythingIfOneCannotStart) {
  std::vector<std::string> log;
  Reader reader({.max_bytes = test::kMiB}, Logged({"a", "broken", "c"}, log));
  EXPECT_THAT([&] { Recorder::Get().Add(reader); },
              test::FailsWith(ErrorCode::kUnavailable, "start"));
  EXPECT_THAT(log, ElementsAre("start a", "stop a"));

  Ring* const ring = Ring::Create(test::kMiB, -1, {});
  EXPECT_THROW(Recorder::Get().StartRing(*ring, 1, reader.sources()), Error);
  ring->Release();
  EXPECT_FALSE(IsRecording());
}

}  // namespace
}  // namespace stepscope::internal::profiler
