// Options that are set by name, and the identity.
#include "c_api/settings.h"

#include <memory>
#include <utility>

#include "c_api/status.h"
#include "profiler/control/option_tables.h"

namespace {

using stepscope::internal::c_api::BufferOf;
using stepscope::internal::c_api::Giving;
using stepscope::internal::c_api::Guarded;
using stepscope::internal::c_api::OptionsIn;
using stepscope::internal::c_api::Required;
using stepscope::internal::profiler::Option;

constexpr const char* kIdentityOwner = "the identity";

template <typename Options>
stepscope_settings* NewSettings(Options options, const char* owner) {
  auto settings = std::make_unique<stepscope_settings>();
  settings->owner = owner;
  settings->table = stepscope::internal::profiler::TableOf(
      settings->options.emplace<Options>(std::move(options)));
  return settings.release();
}

Option OptionNamed(const stepscope_settings* settings, const char* name) {
  Required(settings, "the settings object");
  return FindOption(settings->table, Required(name, "the option's name"), settings->owner);
}

}  // namespace

stepscope_status stepscope_session_settings_create(stepscope_settings** settings) {
  return Giving(settings, [] { return NewSettings(stepscope::ProfilerOptions(), "the profiler"); });
}

stepscope_status stepscope_flight_settings_create(stepscope_settings** settings) {
  return Giving(settings, [] {
    return NewSettings(stepscope::FlightRecorderOptions(), "the flight recorder");
  });
}

stepscope_status stepscope_identity_settings_create(stepscope_settings** settings) {
  return Giving(settings, [] { return NewSettings(stepscope::Identity(), kIdentityOwner); });
}

void stepscope_settings_free(stepscope_settings* settings) { delete settings; }

stepscope_status stepscope_settings_set(stepscope_settings* settings, const char* name,
                                        const char* text) {
  return Guarded([&] { OptionNamed(settings, name).Set(Required(text, "the value"), name); });
}

stepscope_status stepscope_settings_set_int(stepscope_settings* settings, const char* name,
                                            int64_t number) {
  return Guarded([&] { OptionNamed(settings, name).SetNumber(number, name); });
}

stepscope_status stepscope_settings_get(const stepscope_settings* settings, const char* name,
                                        stepscope_buffer* text) {
  return Giving(text, [&] { return BufferOf(OptionNamed(settings, name).Text()); });
}

stepscope_status stepscope_settings_get_int(const stepscope_settings* settings, const char* name,
                                            int64_t* number) {
  return Giving(number, [&] {
    const Option option = OptionNamed(settings, name);
    if (!option.is_whole_number()) {
      throw stepscope::Error(stepscope::ErrorCode::kInvalidArgument,
                             std::string(name) + " is not a whole number");
    }
    return option.Number().value_or(-1);
  });
}

stepscope_status stepscope_set_identity(const stepscope_settings* identity) {
  return Guarded([&] { stepscope::SetIdentity(OptionsIn<stepscope::Identity>(identity)); });
}

stepscope_status stepscope_get_identity(stepscope_settings** identity) {
  return Giving(identity, [] { return NewSettings(stepscope::GetIdentity(), kIdentityOwner); });
}
