// Recording a trace of this process.
//
//     stepscope::Start();
//     for (int i = 0; i < steps; ++i) {
//       stepscope::Step step("train", i);
//       { STEPSCOPE_SPAN("load"); Load(); }
//     }
//     stepscope::Trace trace = stepscope::Stop();
//
// span.h and events.h have what can be recorded, flight_recorder.h records all the time, and
// export.h saves the trace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "stepscope/api.h"
#include "stepscope/error.h"
#include "stepscope/events.h"
#include "stepscope/flight_recorder.h"
#include "stepscope/gpu_options.h"
#include "stepscope/identity.h"
#include "stepscope/span.h"
#include "stepscope/trace.h"

namespace stepscope {

class STEPSCOPE_API AlreadyRunningError : public Error {
 public:
  AlreadyRunningError()
      : Error(ErrorCode::kAlreadyExists,
              "the profiler is already running; call Stop() before starting it again") {}
};

class STEPSCOPE_API NotRunningError : public Error {
 public:
  NotRunningError()
      : Error(ErrorCode::kFailedPrecondition,
              "the profiler is not running in this process; call Start() first") {}
};

struct ProfilerOptions {
  /// Events of this level and below are recorded: 1, 2 or 3. See IsRecording().
  int level = 2;

  /// The most that the recording may grow to, from 1 MiB to 256 GiB. Memory is taken as it is
  /// needed. Past the limit, new events are dropped and counted in Trace::loss. The default holds
  /// 33 million spans.
  std::size_t max_bytes = std::size_t{512} << 20U;

  /// Reads CLOCK_MONOTONIC even where the faster time-stamp counter looks trustworthy.
  bool force_monotonic_clock = false;

  GpuOptions gpu{};

  /// Gives each step its CPU time, context switches and page faults as arguments, so that `explain`
  /// can tell computing from waiting. It costs six system calls a step.
  bool step_usage = false;

  /// Turns NVTX's ranges and marks into events, where NVTX_INJECTION64_PATH names our library.
  bool nvtx = true;
};

/// Says which job and rank this process is, in every recording from now on and in a running one.
/// Members that are empty keep what the launcher's environment variables say. A forked child
/// inherits it. Throws Error for a number that is out of range, or a job of over 255 bytes.
STEPSCOPE_API void SetIdentity(const Identity& identity);

/// What SetIdentity() and the environment have said.
[[nodiscard]] STEPSCOPE_API Identity GetIdentity();

/// Starts recording on all threads. Throws AlreadyRunningError, which leaves the running session as
/// it was, or Error if the options are out of range or the address space cannot be had.
STEPSCOPE_API void Start(const ProfilerOptions& options = {});

/// Stops recording and returns the trace, without waiting for any thread. Spans that are still open
/// are in it, marked unfinished. Throws NotRunningError; a forked child starts out not running.
STEPSCOPE_API Trace Stop();

/// Records for as long as it lives, and leaves the trace in `result` however the scope is left.
///
///     stepscope::Trace trace;
///     { stepscope::ScopedProfiler profiler(trace); Train(); }
///
/// If its session is no longer running (after Stop(), or in a forked child) it does nothing more.
class STEPSCOPE_API ScopedProfiler {
 public:
  /// Throws as Start() does.
  [[nodiscard]] explicit ScopedProfiler(Trace& result, const ProfilerOptions& options = {});
  ScopedProfiler(const ScopedProfiler&) = delete;
  ScopedProfiler& operator=(const ScopedProfiler&) = delete;
  ~ScopedProfiler();

 private:
  Trace* result_;
  std::uint32_t session_;
};

}  // namespace stepscope
