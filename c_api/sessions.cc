// Sessions, the flight recorder, and the traces that they give.
#include <chrono>

#include "c_api/settings.h"
#include "c_api/status.h"
#include "stepscope/export.h"
#include "stepscope/profiler.h"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct stepscope_trace {
  stepscope::Trace trace;
};

struct stepscope_flight_recorder {
  stepscope::FlightRecorder recorder;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using stepscope::internal::c_api::BufferOf;
using stepscope::internal::c_api::Giving;
using stepscope::internal::c_api::Guarded;
using stepscope::internal::c_api::OptionsIn;
using stepscope::internal::c_api::OrEmpty;
using stepscope::internal::c_api::Required;

template <typename Value>
void SetUnlessZero(Value& option, Value given) {
  if (given != 0) option = given;
}

// What sessions and flight recorders have in common.
template <typename Options>
Options OptionsFrom(const auto& given) {
  Options options;
  SetUnlessZero(options.level, given.level);
  options.gpu.enabled = given.gpu != 0;
  options.step_usage = given.step_usage != 0;
  return options;
}

const stepscope::Trace& TraceIn(const stepscope_trace* trace) {
  return Required(trace, "the trace")->trace;
}

}  // namespace

stepscope_status stepscope_start(const stepscope_options* options) {
  return Guarded([given = options != nullptr ? *options : stepscope_options{}] {
    auto chosen = OptionsFrom<stepscope::ProfilerOptions>(given);
    SetUnlessZero(chosen.max_bytes, given.max_bytes);
    stepscope::Start(chosen);
  });
}

stepscope_status stepscope_start_with(const stepscope_settings* settings) {
  return Guarded([&] { stepscope::Start(OptionsIn<stepscope::ProfilerOptions>(settings)); });
}

stepscope_status stepscope_stop(stepscope_trace** trace) {
  return Giving(trace, [] { return new stepscope_trace{stepscope::Stop()}; });
}

stepscope_status stepscope_trace_save(const stepscope_trace* trace, const char* path) {
  return Guarded([&] { stepscope::Save(TraceIn(trace), Required(path, "the path")); });
}

stepscope_status stepscope_trace_save_for_tensorboard(const stepscope_trace* trace,
                                                      const char* logdir) {
  return Guarded([&] {
    stepscope::SaveForTensorBoard(TraceIn(trace), Required(logdir, "the log directory"));
  });
}

stepscope_status stepscope_trace_serialize(const stepscope_trace* trace, const char* ending,
                                           stepscope_buffer* bytes) {
  return Giving(bytes, [&] {
    return BufferOf(stepscope::Serialize(TraceIn(trace),
                                         stepscope::FormatForPath(Required(ending, "the ending"))));
  });
}

uint64_t stepscope_trace_dropped(const stepscope_trace* trace) {
  return trace == nullptr ? 0 : trace->trace.loss.dropped();
}

stepscope_status stepscope_trace_warnings(const stepscope_trace* trace, stepscope_buffer* text) {
  return Giving(text, [&] {
    std::string lines;
    for (const std::string& warning : TraceIn(trace).Warnings()) lines.append(warning).append("\n");
    return BufferOf(lines);
  });
}

void stepscope_trace_free(stepscope_trace* trace) { delete trace; }

stepscope_status stepscope_flight_recorder_create(const stepscope_flight_options* options,
                                                  stepscope_flight_recorder** recorder) {
  return Giving(recorder, [given = options != nullptr ? *options : stepscope_flight_options{}] {
    auto chosen = OptionsFrom<stepscope::FlightRecorderOptions>(given);
    chosen.path = OrEmpty(given.path);
    SetUnlessZero(chosen.bytes, given.bytes);
    chosen.triggers.directory = OrEmpty(given.save_directory);
    chosen.triggers.slow_step = std::chrono::nanoseconds(given.slow_step_ns);
    chosen.triggers.slow_step_factor = given.slow_step_factor;
    chosen.triggers.hung_step = std::chrono::nanoseconds(given.hung_step_ns);
    chosen.triggers.signal = given.signal;
    return new stepscope_flight_recorder{stepscope::FlightRecorder(chosen)};
  });
}

stepscope_status stepscope_flight_recorder_create_with(const stepscope_settings* settings,
                                                       stepscope_flight_recorder** recorder) {
  return Giving(recorder, [&] {
    const auto& options = OptionsIn<stepscope::FlightRecorderOptions>(settings);
    return new stepscope_flight_recorder{stepscope::FlightRecorder(options)};
  });
}

stepscope_status stepscope_flight_recorder_snapshot(const stepscope_flight_recorder* recorder,
                                                    int64_t last_ns, stepscope_trace** trace) {
  return Giving(trace, [&] {
    const stepscope::FlightRecorder& flight = Required(recorder, "the recorder")->recorder;
    return new stepscope_trace{last_ns == 0 ? flight.Snapshot()
                                            : flight.Snapshot(std::chrono::nanoseconds(last_ns))};
  });
}

stepscope_status stepscope_flight_recorder_trigger(const stepscope_flight_recorder* recorder,
                                                   const char* reason) {
  return Guarded([&] {
    const stepscope::FlightRecorder& flight = Required(recorder, "the recorder")->recorder;
    reason == nullptr ? flight.Trigger() : flight.Trigger(reason);
  });
}

void stepscope_flight_recorder_free(stepscope_flight_recorder* recorder) { delete recorder; }
