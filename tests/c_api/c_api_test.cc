#include <array>
#include <cmath>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/c_api.h>
#include <stepscope/profiler.h>

#include "tests/support/queries.h"
#include "tests/support/scratch_directory.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string Taken(stepscope_buffer& buffer) {
  std::string bytes(buffer.data, buffer.size);
  EXPECT_EQ(buffer.data[buffer.size], '\0');
  stepscope_buffer_free(&buffer);
  stepscope_buffer_free(&buffer);
  return bytes;
}

std::string AsJson(stepscope_trace* trace) {
  stepscope_buffer bytes{};
  EXPECT_EQ(stepscope_trace_serialize(trace, ".json", &bytes), STEPSCOPE_OK);
  stepscope_trace_free(trace);
  return Taken(bytes);
}

TEST(CApi, RecordsIntoTheSameSessionAsCxx) {
  stepscope_span before = stepscope_span_begin("before");
  Start();
  stepscope_step step = stepscope_step_begin("train", 7);
  stepscope_step_arg_string(&step, "split", "dev");
  stepscope_span span = stepscope_span_begin_n("loading", 4, 2);
  stepscope_span_arg_int(&span, "rows", -3);
  stepscope_span_arg_double(&span, "share", 0.5);
  stepscope_span_arg_string(&span, nullptr, nullptr);
  stepscope_span too_detailed = stepscope_span_begin_n("detail", 6, 3);
  stepscope_step never{};
  for (stepscope_span* each : {&too_detailed, &span, &span, &before}) stepscope_span_end(each);
  for (stepscope_step* each : {&step, &step, &never}) stepscope_step_end(each);
  stepscope_span_end(nullptr);
  stepscope_record_counter("depth", 2);
  stepscope_record_instant("mark");
  const Trace trace = Stop();

  EXPECT_THAT(test::SpanNames(trace), ElementsAre("train", "load"));
  EXPECT_EQ(test::ArgsAsText(trace, test::SpanNamed(trace, "train").args),
            (test::TextArgs{{"split", "dev"}, {"step_num", "7"}}));
  EXPECT_EQ(test::ArgsAsText(trace, test::SpanNamed(trace, "load").args),
            (test::TextArgs{{"", ""}, {"rows", "-3"}, {"share", "0.5"}}));
  EXPECT_EQ(trace.counters.size(), 1);
  EXPECT_EQ(trace.tracks.at(0).instants.size(), 1);
  EXPECT_FALSE(InStep());
}

TEST(CApi, GivesStatusesAndKeepsEachThreadsMessage) {
  auto* trace = reinterpret_cast<stepscope_trace*>(this);
  EXPECT_EQ(stepscope_stop(&trace), STEPSCOPE_FAILED_PRECONDITION);
  EXPECT_EQ(trace, nullptr);
  const stepscope_options bad{.level = 9};
  EXPECT_EQ(stepscope_start(&bad), STEPSCOPE_INVALID_ARGUMENT);
  std::thread([] { EXPECT_STREQ(stepscope_last_error(), ""); }).join();
  EXPECT_THAT(stepscope_last_error(), HasSubstr("level"));

  ASSERT_EQ(stepscope_start(nullptr), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_start(nullptr), STEPSCOPE_ALREADY_EXISTS);
  EXPECT_EQ(stepscope_stop(nullptr), STEPSCOPE_INVALID_ARGUMENT);
  ASSERT_EQ(stepscope_stop(&trace), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_trace_save(trace, "/no/such/directory/t.json"), STEPSCOPE_NOT_FOUND);
  EXPECT_EQ(stepscope_trace_save(trace, nullptr), STEPSCOPE_INVALID_ARGUMENT);
  EXPECT_EQ(stepscope_trace_save(nullptr, "t.json"), STEPSCOPE_INVALID_ARGUMENT);
  stepscope_trace_free(trace);
}

TEST(CApi, TellsOfLoss) {
  const stepscope_options small{.max_bytes = 1 << 20};
  ASSERT_EQ(stepscope_start(&small), STEPSCOPE_OK);
  for (int i = 0; i < 100'000; ++i) stepscope_record_instant("mark");
  stepscope_trace* trace = nullptr;
  ASSERT_EQ(stepscope_stop(&trace), STEPSCOPE_OK);
  stepscope_buffer text{};
  ASSERT_EQ(stepscope_trace_warnings(trace, &text), STEPSCOPE_OK);
  EXPECT_THAT(Taken(text),
              HasSubstr(std::to_string(stepscope_trace_dropped(trace)) + " events were dropped"));
  stepscope_trace_free(trace);
}

TEST(CApi, HasMetrics) {
  const std::array<const char*, 1> route = {"route"};
  const std::array limits = {1.0, 10.0};
  std::array<stepscope_metric*, 3> metrics{};
  auto& [counter, gauge, sampler] = metrics;
  ASSERT_EQ(stepscope_counter_create("/c/calls", "Calls.", route.data(), 1, &counter),
            STEPSCOPE_OK);
  ASSERT_EQ(stepscope_gauge_create("/c/load", nullptr, route.data(), 1, &gauge), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_gauge_create("/c/load", "", nullptr, 0, &sampler), STEPSCOPE_ALREADY_EXISTS);
  EXPECT_EQ(stepscope_gauge_create("/c/other", "", nullptr, 1, &sampler),
            STEPSCOPE_INVALID_ARGUMENT);
  ASSERT_EQ(stepscope_sampler_create("/c/ms", "", limits.data(), 2, route.data(), 1, &sampler),
            STEPSCOPE_OK);
  std::array<stepscope_cell*, 3> cells{};
  EXPECT_EQ(stepscope_metric_cell(counter, nullptr, 0, cells.data()), STEPSCOPE_INVALID_ARGUMENT);
  for (std::size_t i = 0; i < cells.size(); ++i)
    ASSERT_EQ(stepscope_metric_cell(metrics[i], route.data(), 1, &cells[i]), STEPSCOPE_OK);

  EXPECT_EQ(stepscope_counter_increase(cells[0], 3), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_gauge_set(cells[1], 0.25), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_sampler_add(cells[2], 5), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_counter_increase(cells[0], -1), STEPSCOPE_INVALID_ARGUMENT);
  EXPECT_EQ(stepscope_gauge_set(cells[0], 1), STEPSCOPE_INVALID_ARGUMENT);
  EXPECT_EQ(stepscope_sampler_add(cells[2], NAN), STEPSCOPE_INVALID_ARGUMENT);
  std::int64_t calls = 0;
  double load = 0;
  EXPECT_EQ(stepscope_counter_value(cells[0], &calls), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_gauge_value(cells[1], &load), STEPSCOPE_OK);
  EXPECT_EQ(std::pair(calls, load), std::pair(std::int64_t{3}, 0.25));
  stepscope_buffer text{};
  ASSERT_EQ(stepscope_metrics_prometheus(&text), STEPSCOPE_OK);
  EXPECT_THAT(Taken(text), HasSubstr(R"(c_ms_bucket{route="route",le="10"} 1)"));

  for (stepscope_metric* metric : metrics) stepscope_metric_free(metric);
  EXPECT_EQ(stepscope_counter_increase(cells[0], 1), STEPSCOPE_OK);
  ASSERT_EQ(stepscope_metrics_json(&text), STEPSCOPE_OK);
  EXPECT_THAT(Taken(text), Not(HasSubstr("/c/calls")));
  for (stepscope_cell* cell : cells) stepscope_cell_free(cell);
}

TEST(CApi, HasAFlightRecorder) {
  const test::ScratchDirectory scratch;
  const std::string saves = scratch / "saves";
  const stepscope_flight_options options{.bytes = 1 << 20, .save_directory = saves.c_str()};
  stepscope_flight_recorder* recorder = nullptr;
  ASSERT_EQ(stepscope_flight_recorder_create(&options, &recorder), STEPSCOPE_OK);
  stepscope_flight_recorder* second = nullptr;
  EXPECT_EQ(stepscope_flight_recorder_create(nullptr, &second), STEPSCOPE_ALREADY_EXISTS);
  stepscope_record_instant("in flight");
  stepscope_trace* trace = nullptr;
  ASSERT_EQ(stepscope_flight_recorder_snapshot(recorder, 0, &trace), STEPSCOPE_OK);
  EXPECT_THAT(AsJson(trace), HasSubstr("in flight"));
  EXPECT_EQ(stepscope_flight_recorder_trigger(recorder, nullptr), STEPSCOPE_OK);
  stepscope_flight_recorder_free(recorder);
  EXPECT_FALSE(std::filesystem::is_empty(saves));
  EXPECT_EQ(stepscope_is_recording(1), 0);
}

// A program that was compiled against the header of 0.1 passes structs of this layout, which no
// later library may read differently or read past.
TEST(CApi, TheStructsOfOptionsKeepTheirFirstLayout) {
  EXPECT_THAT((std::array{offsetof(stepscope_options, level),
                          offsetof(stepscope_options, max_bytes), offsetof(stepscope_options, gpu),
                          offsetof(stepscope_options, step_usage), sizeof(stepscope_options)}),
              ElementsAre(0, 8, 16, 20, 24));
  using Flight = stepscope_flight_options;
  EXPECT_THAT((std::array{offsetof(Flight, path), offsetof(Flight, bytes), offsetof(Flight, level),
                          offsetof(Flight, gpu), offsetof(Flight, step_usage),
                          offsetof(Flight, save_directory), offsetof(Flight, slow_step_ns),
                          offsetof(Flight, slow_step_factor), offsetof(Flight, hung_step_ns),
                          offsetof(Flight, signal), sizeof(Flight)}),
              ElementsAre(0, 8, 16, 20, 24, 32, 40, 48, 56, 64, 72));
  // Such a program may leave anything in the padding, so no member may move into it either.
  [[maybe_unused]] const auto [path, bytes, level, gpu, step_usage, directory, slow, factor, hung,
                               signal] = Flight{};
  [[maybe_unused]] const auto [session_level, max_bytes, session_gpu, session_usage] =
      stepscope_options{};
}

TEST(CApi, AProgramMayAskForAnOptionOfALaterLibrary) {
  stepscope_settings* settings = nullptr;
  ASSERT_EQ(stepscope_session_settings_create(&settings), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_settings_set_int(settings, "level", 3), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_settings_set(settings, "from_the_future", "1"), STEPSCOPE_NOT_FOUND);
  EXPECT_THAT(stepscope_last_error(),
              HasSubstr("the profiler has no option 'from_the_future', only max_bytes, "));
  ASSERT_EQ(stepscope_start_with(settings), STEPSCOPE_OK);
  stepscope_settings_free(settings);
  EXPECT_EQ(stepscope_is_recording(3), 1);
  Stop();
}

TEST(CApi, SettingsRefuseWhatIsWrongAndStayAsTheyWere) {
  stepscope_settings* settings = nullptr;
  ASSERT_EQ(stepscope_flight_settings_create(&settings), STEPSCOPE_OK);
  ASSERT_EQ(stepscope_settings_set(settings, "level", "1"), STEPSCOPE_OK);
  std::int64_t number = 0;
  for (const stepscope_status status :
       {stepscope_settings_set(settings, "level", "9"),
        stepscope_settings_set(settings, "level", nullptr),
        stepscope_settings_set(settings, nullptr, "1"),
        stepscope_settings_set(nullptr, "level", "1"),
        stepscope_settings_set_int(settings, "path", 1),
        stepscope_settings_set_int(settings, "signal", SIGSEGV),
        stepscope_settings_get_int(settings, "path", &number), stepscope_start_with(nullptr),
        stepscope_set_identity(settings), stepscope_start_with(settings)})
    EXPECT_EQ(status, STEPSCOPE_INVALID_ARGUMENT);
  EXPECT_STREQ(stepscope_last_error(), "these settings are for the flight recorder");
  EXPECT_EQ(stepscope_settings_get_int(settings, "after", &number), STEPSCOPE_OK);
  EXPECT_EQ(number, 500'000'000);

  stepscope_flight_recorder* recorder = nullptr;
  ASSERT_EQ(stepscope_flight_recorder_create_with(settings, &recorder), STEPSCOPE_OK);
  stepscope_settings_free(settings);
  EXPECT_EQ(std::pair(stepscope_is_recording(1), stepscope_is_recording(2)), std::pair(1, 0));
  stepscope_flight_recorder_free(recorder);
}

TEST(CApi, SetsAndGetsTheIdentity) {
  stepscope_settings* identity = nullptr;
  ASSERT_EQ(stepscope_identity_settings_create(&identity), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_settings_set(identity, "job", "train-7"), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_settings_set_int(identity, "rank", 3), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_set_identity(identity), STEPSCOPE_OK);
  stepscope_settings_free(identity);
  EXPECT_EQ(GetIdentity(), (Identity{.job = "train-7", .rank = 3}));

  ASSERT_EQ(stepscope_get_identity(&identity), STEPSCOPE_OK);
  std::int64_t rank = 0;
  std::int64_t attempt = 0;
  EXPECT_EQ(stepscope_settings_get_int(identity, "rank", &rank), STEPSCOPE_OK);
  EXPECT_EQ(stepscope_settings_get_int(identity, "attempt", &attempt), STEPSCOPE_OK);
  EXPECT_THAT(std::pair(rank, attempt), testing::Pair(3, -1));
  stepscope_settings_free(identity);
  SetIdentity({});
}

}  // namespace
}  // namespace stepscope
