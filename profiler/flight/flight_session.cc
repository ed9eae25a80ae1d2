#include "profiler/flight/flight_session.h"

#include <csignal>
#include <filesystem>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/quiet_thread.h"
#include "profiler/control/option_checks.h"
#include "profiler/control/recorder.h"
#include "profiler/sources/built_in.h"

namespace stepscope::internal::profiler {
namespace {

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(ErrorCode::kInvalidArgument, "the flight recorder's " + otherwise);
}

void CheckTriggers(const FlightTriggers& triggers) {
  constexpr std::chrono::hours kLongest{24 * 365};
  for (const std::chrono::nanoseconds time :
       {triggers.slow_step, triggers.slow_step_floor, triggers.hung_step, triggers.before,
        triggers.after, triggers.cool_down}) {
    Require(time.count() >= 0 && time <= kLongest, "times must be from 0 to a year");
  }
  Require(triggers.slow_step_factor == 0 || triggers.slow_step_factor > 1,
          "slow_step_factor must be above 1");
  for (const FlightTriggers::SlowSpan& span : triggers.slow_spans) {
    Require(span.limit.count() > 0 && span.limit <= kLongest,
            "limit for the span '" + span.name + "' must be above 0");
  }
  // After a handler that only takes note, a fault would happen again at once, for ever.
  const int signal = triggers.signal;
  Require(signal >= 0 && signal <= SIGRTMAX && signal != SIGKILL && signal != SIGSTOP &&
              signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE &&
              signal != SIGABRT,
          "signal must be one like SIGUSR1, not " + std::to_string(signal) +
              "; a recording with a path survives a crash without one");
  Require(triggers.max_files >= 1 && triggers.max_bytes >= std::size_t{1} << 20U,
          "max_files must be at least 1, and its max_bytes at least 1 MiB");
  Require(!triggers.directory.empty() ||
              (triggers.slow_step.count() == 0 && triggers.slow_step_factor == 0 &&
               triggers.hung_step.count() == 0 && triggers.slow_spans.empty() && signal == 0),
          "triggers need a directory to save into");
}

}  // namespace

FlightRecorderOptions Checked(FlightRecorderOptions options) {
  CheckLevel(options.level, "the flight recorder's level");
  CheckRecordingBytes(options.bytes, "the flight recorder's bytes");
  Require(options.keep_runs >= 1 && options.keep_runs <= kMostKeptRuns,
          "keep_runs must be from 1 to 100");
  CheckTriggers(options.triggers);
  CheckGpuOptions(options.gpu);
  options.bytes -= options.bytes % 4096;  // A ring is whole pages.
  for (std::string* path : {&options.path, &options.triggers.directory}) {
    std::error_code error;
    if (!path->empty()) *path = std::filesystem::absolute(*path, error);  // the program may chdir
    Require(!error, "paths must be absolute here: " + error.message());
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
