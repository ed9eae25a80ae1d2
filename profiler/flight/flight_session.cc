#include "profiler/flight/flight_session.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/quiet_thread.h"
#include "profiler/control/option_tables.h"
#include "profiler/control/recorder.h"
#include "profiler/sources/built_in.h"

namespace stepscope::internal::profiler {

FlightRecorderOptions Checked(FlightRecorderOptions options) {
  CheckOptions(options);
  options.bytes -= options.bytes % 4096;  // A ring is whole pages.
  for (std::string* path : {&options.path, &options.triggers.directory}) {
    std::error_code error;
    if (!path->empty()) *path = std::filesystem::absolute(*path, error);  // the program may chdir
    if (error) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the flight recorder's paths must be absolute here: " + error.message());
    }
  }
  return options;
}

FlightSession::FlightSession(const FlightRecorderOptions& options, bool is_forked_child)
    : sources_(SourcesFor(options)) {
  const FlightTriggers& triggers = options.triggers;
  if (!triggers.directory.empty()) {
    base::CreateDirectories(triggers.directory);
    base::CheckWritable(triggers.directory + "/flight.stepscope");
  }
  std::vector<Ring::SpanWatch> watches(triggers.slow_spans.size());
  for (std::size_t i = 0; i < watches.size(); ++i) {
    watches[i].name = triggers.slow_spans[i].name;
    watches[i].limit_ns = triggers.slow_spans[i].limit.count();
  }
  if (!options.path.empty()) file_ = CreateRingFile(options, is_forked_child);
  ring_ = Ring::Create(options.bytes, file_.descriptor.get(), std::move(watches));
  try {
    Recorder::Get().StartRing(*ring_, options.level, sources_);
  } catch (...) {
    ring_->Release();
    throw;
  }
  try {
    poller_ = base::StartQuietThread("stepscope-ring",
                                     [ring = ring_] { Recorder::Get().PollRing(*ring); });
    if (!triggers.directory.empty()) saver_.emplace(triggers, *ring_);
  } catch (...) {
    Stop();
    throw;
  }
}

FlightSession::~FlightSession() { Stop(); }

void FlightSession::Stop() noexcept {
  saver_.reset();
  Recorder::Get().StopRing();
  if (poller_.joinable()) poller_.join();
  ring_->Release();
}

}  // namespace stepscope::internal::profiler
