#include "profiler/capture.h"

#include <utility>

#include "profiler/control/option_tables.h"
#include "profiler/control/recorder.h"
#include "profiler/sources/built_in.h"

namespace stepscope::internal::profiler {

Capture Capture::ForTrace(int level, std::size_t max_bytes, const GpuOptions& gpu) {
  LevelOption(level).Check("a capture's level");
  return Capture(std::make_unique<Reader>(
      Reader::Request{.purpose = Reader::Purpose::kCapture, .level = level, .max_bytes = max_bytes},
      SourcesFor(ProfilerOptions{.gpu = gpu})));
}

Capture Capture::ForMonitor(std::size_t max_bytes, const GpuOptions& gpu) {
  return Capture(std::make_unique<Reader>(
      Reader::Request{.purpose = Reader::Purpose::kMonitor, .max_bytes = max_bytes},
      SourcesFor(ProfilerOptions{.gpu = gpu})));
}

Capture::Capture(std::unique_ptr<Reader> reader) : reader_(std::move(reader)) {
  Recorder::Get().Add(*reader_);
}

Capture::Capture(Capture&& other) noexcept = default;

Capture::~Capture() {
  if (reader_ == nullptr) return;
  Recorder::Get().Remove(*reader_);
}

Trace Capture::Finish() { return Recorder::Get().Finish(*reader_); }

}  // namespace stepscope::internal::profiler
