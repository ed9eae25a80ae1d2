#include "stepscope/events.h"

#include <algorithm>
#include <new>

#include "c_api/status.h"

namespace {

using stepscope::ArgValue;
using stepscope::Span;
using stepscope::Step;
using stepscope::internal::c_api::OrEmpty;

// C moves these by copying their bytes. That is sound, as neither points into itself, and one that
// has ended has nothing to destroy.
template <typename Object, typename Storage, typename... Arguments>
Storage Begin(const Arguments&... arguments) noexcept {
  static_assert(sizeof(Object) <= sizeof(Storage) && alignof(Object) <= alignof(Storage));
  Storage storage{};
  new (&storage) Object(arguments...);
  return storage;
}

Span& In(stepscope_span& span) noexcept { return *std::launder(reinterpret_cast<Span*>(&span)); }
Step& In(stepscope_step& step) noexcept { return *std::launder(reinterpret_cast<Step*>(&step)); }

void AddArg(auto* storage, const char* key, const ArgValue& value) noexcept {
  if (storage != nullptr) In(*storage).Arg(OrEmpty(key), value);
}

void End(auto* storage) noexcept {
  if (storage != nullptr) In(*storage).End();
}

}  // namespace

int stepscope_is_recording(int level) { return stepscope::IsRecording(level) ? 1 : 0; }

stepscope_span stepscope_span_begin(const char* name) {
  return stepscope::IsRecording() ? Begin<Span, stepscope_span>(std::string_view(OrEmpty(name)))
                                  : stepscope_span{};
}

stepscope_span stepscope_span_begin_n(const char* name, size_t name_size, int level) {
  return Begin<Span, stepscope_span>(std::string_view(name, name == nullptr ? 0 : name_size),
                                     std::max(level, 1));
}

void stepscope_span_arg_int(stepscope_span* span, const char* key, int64_t value) {
  AddArg(span, key, value);
}
void stepscope_span_arg_double(stepscope_span* span, const char* key, double value) {
  AddArg(span, key, value);
}
void stepscope_span_arg_string(stepscope_span* span, const char* key, const char* value) {
  AddArg(span, key, value);
}
void stepscope_span_end(stepscope_span* span) { End(span); }

stepscope_step stepscope_step_begin(const char* name, int64_t number) {
  return Begin<Step, stepscope_step>(OrEmpty(name), number);
}

void stepscope_step_arg_int(stepscope_step* step, const char* key, int64_t value) {
  AddArg(step, key, value);
}
void stepscope_step_arg_double(stepscope_step* step, const char* key, double value) {
  AddArg(step, key, value);
}
void stepscope_step_arg_string(stepscope_step* step, const char* key, const char* value) {
  AddArg(step, key, value);
}
void stepscope_step_end(stepscope_step* step) { End(step); }

void stepscope_record_instant(const char* name) { stepscope::RecordInstant(OrEmpty(name)); }
void stepscope_record_counter(const char* name, double value) {
  stepscope::RecordCounter(OrEmpty(name), value);
}
void stepscope_set_thread_name(const char* name) { stepscope::SetThreadName(OrEmpty(name)); }
