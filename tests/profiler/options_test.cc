// Every row of the tables of options, through the checks, the environment and C.
// tests/interop/python/test_options.py follows the rows into Python, the command and the manual.
#include <csignal>
#include <map>
#include <set>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <stepscope/c_api.h>
#include <stepscope/profiler.h>

#include "base/quantities.h"
#include "profiler/control/launchers.h"
#include "profiler/control/option_tables.h"
#include "profiler/flight/environment.h"
#include "tests/support/errors.h"
#include "tests/support/option_values.h"

namespace stepscope {
namespace {

using namespace std::chrono_literals;
using internal::profiler::EnvironmentOptions;
using internal::profiler::Option;
using internal::profiler::OptionTable;
using internal::profiler::TableOf;
using test::AnotherValue;
using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;

using OptionTexts = std::map<std::string, std::string>;

template <typename Options>
OptionTexts TextsOf(Options options) {
  OptionTexts texts;
  for (const Option& option : TableOf(options)) texts[std::string(option.name)] = option.Text();
  return texts;
}

template <typename Options>
class EachOption : public testing::Test {
 protected:
  static stepscope_status CreateSettings(stepscope_settings** settings) {
    if (std::is_same_v<Options, Identity>) return stepscope_identity_settings_create(settings);
    if (std::is_same_v<Options, ProfilerOptions>)
      return stepscope_session_settings_create(settings);
    return stepscope_flight_settings_create(settings);
  }

  Options options;
  const OptionTable table = TableOf(options);
};
using StructsOfOptions = testing::Types<ProfilerOptions, FlightRecorderOptions, Identity>;
TYPED_TEST_SUITE(EachOption, StructsOfOptions, );

TYPED_TEST(EachOption, SetsAMemberOfItsOwn) {
  OptionTexts expected = TextsOf(this->options);
  ASSERT_EQ(expected.size(), this->table.size()) << "two rows have one name";
  for (const Option& option : this->table) {
    const std::string value = AnotherValue(option);
    ASSERT_NE(std::exchange(expected[std::string(option.name)], value), value);
    option.Set(value, "it");
    EXPECT_EQ(TextsOf(this->options), expected) << option.name;
  }
}

TYPED_TEST(EachOption, TakesTheEndsOfItsRangeAndNothingPastThem) {
  using enum Option::Kind;
  for (const Option& option : this->table) {
    if (option.kind != kCount && option.kind != kSize && option.kind != kDuration) continue;
    SCOPED_TRACE(option.name);
    for (const auto& [end, step] : {std::pair(option.range.least, -1), {option.range.most, 1}}) {
      option.SetNumber(end, "it");
      EXPECT_EQ(option.Number(), end);
      if (end == std::numeric_limits<std::int64_t>::max()) continue;
      const std::int64_t past = end + step;
      EXPECT_THAT([&] { option.SetNumber(past, "it"); },
                  FailsWith(ErrorCode::kInvalidArgument, "it must be"));
      EXPECT_EQ(option.Number(), end);
    }
  }
}

TYPED_TEST(EachOption, IsReachedFromC) {
  stepscope_settings* settings = nullptr;
  ASSERT_EQ(this->CreateSettings(&settings), STEPSCOPE_OK);
  const auto get = [&](const std::string& name) {
    stepscope_buffer buffer{};
    if (stepscope_settings_get(settings, name.c_str(), &buffer) != STEPSCOPE_OK)
      return std::string("?");
    std::string text = buffer.data;
    stepscope_buffer_free(&buffer);
    return text;
  };
  for (const Option& option : this->table) {
    const std::string name(option.name);
    EXPECT_EQ(get(name), option.Text()) << name;
    EXPECT_EQ(stepscope_settings_set(settings, name.c_str(), AnotherValue(option).c_str()),
              STEPSCOPE_OK);
    EXPECT_EQ(get(name), AnotherValue(option)) << name;
  }
  stepscope_settings_free(settings);
}

TEST(Options, ValuesThatWouldWrapRoundAreRefused) {
  EXPECT_THAT([] { Start({.gpu = {.grace = std::chrono::milliseconds(std::int64_t{1} << 58)}}); },
              FailsWith(ErrorCode::kInvalidArgument, "gpu_grace must be from 0 to 1m"));
  int level = 2;
  EXPECT_THAT([&] { internal::profiler::LevelOption(level).Set("4294967297", "it"); },
              FailsWith(ErrorCode::kInvalidArgument, "not 4294967297"));
}

RC_GTEST_PROP(Options, TheTextOfAQuantityParsesBackExactly,
              (std::uint16_t digits, std::uint8_t which)) {
  namespace base = internal::base;
  constexpr std::int64_t kUnits[] = {1,       1000,          1 << 10, 1'000'000,
                                     1 << 20, 1'000'000'000, 1 << 30, 60'000'000'000};
  const std::int64_t number = digits * kUnits[which % std::size(kUnits)];
  RC_ASSERT(base::ParseDuration(base::DurationText(number)) == number);
  RC_ASSERT(base::ParseSize(base::SizeText(number)) == static_cast<std::uint64_t>(number));
}

class EnvironmentVariables : public testing::Test {
 protected:
  std::optional<EnvironmentOptions> Read(const OptionTexts& variables) {
    ignored.clear();
    return internal::profiler::ReadEnvironment(
        [&](const char* name) {
          return variables.contains(name) ? variables.at(name).c_str() : nullptr;
        },
        [&](std::string_view problem) { ignored.emplace_back(problem); });
  }

  std::vector<std::string> ignored;
};

TEST_F(EnvironmentVariables, ReachEachOptionOfTheFlightRecorder) {
  FlightRecorderOptions expected;
  OptionTexts variables;
  for (const Option& option : TableOf(expected)) {
    ASSERT_NE(option.variable, nullptr) << option.name;
    option.Set(variables[option.variable] = AnotherValue(option), "it");
    EXPECT_EQ(TextsOf(Read(variables).value().options), TextsOf(expected)) << option.name;
  }
}

TEST_F(EnvironmentVariables, ReachEachMemberOfTheIdentity) {
  Identity unknown;
  for (const Option& option : TableOf(unknown)) {
    const std::string value = AnotherValue(option);
    const auto get = [&](std::string_view name) {
      return name == option.variable ? value.c_str() : nullptr;
    };
    EXPECT_EQ(TextsOf(internal::profiler::IdentityFromEnvironment(get, ignored))
                  .at(std::string(option.name)),
              value);
  }
}

TEST_F(EnvironmentVariables, TakeListsAndSignalsNames) {
  const FlightTriggers triggers = Read({{"STEPSCOPE_SAVE_DIRECTORY", "saves"},
                                        {"STEPSCOPE_SAVE_SLOW_STEP", "2.5x,1s"},
                                        {"STEPSCOPE_SAVE_SLOW_SPANS", "a=b=2ms,c=3ms"},
                                        {"STEPSCOPE_SAVE_SIGNAL", "SIGUSR1"}})
                                      .value()
                                      .options.triggers;
  EXPECT_EQ(std::tuple(triggers.slow_step_factor, triggers.slow_step, triggers.signal),
            std::tuple(2.5, 1s, SIGUSR1));
  EXPECT_EQ(std::tuple(triggers.slow_spans.at(0).name, triggers.slow_spans.at(1).limit),
            std::tuple("a=b", 3ms));
}

TEST_F(EnvironmentVariables, ABadOneIsNamedAndTheOthersHold) {
  EXPECT_EQ(TextsOf(Read({{"STEPSCOPE_FLIGHT_BYTES", "4M"},
                          {"STEPSCOPE_FLIGHT_LEVEL", "9"},
                          {"STEPSCOPE_SAVE_SLOW_STEP", "5x,soon"},
                          {"STEPSCOPE_SAVE_HUNG_STEP", "1s"}})
                        .value()
                        .options),
            TextsOf(FlightRecorderOptions{.bytes = 4 << 20}));
  EXPECT_THAT(ignored, ElementsAre("STEPSCOPE_FLIGHT_LEVEL must be from 1 to 3, not 9",
                                   HasSubstr("STEPSCOPE_SAVE_SLOW_STEP: 'soon'"),
                                   HasSubstr("HUNG_STEP needs STEPSCOPE_SAVE_DIRECTORY")));
}

TEST_F(EnvironmentVariables, OnlyAGoodOneOfTheRecorderSwitchesItOn) {
  EXPECT_FALSE(Read({{"STEPSCOPE_RANK", "1"}, {"STEPSCOPE_FLIGHT_PATH", ""}}));
  EXPECT_FALSE(Read({{"STEPSCOPE_FLIGHT_BYTES", "lots"}}));
  EXPECT_EQ(Read({{"STEPSCOPE_FLIGHT_DIRECTORY", "rings"}}).value().directory, "rings");
}

}  // namespace
}  // namespace stepscope
