#include <vector>

#include "importers/recognize/args.h"
#include "importers/recognize/recognize.h"
#include "trace/conventions.h"

namespace stepscope::internal::importers {
namespace {

constexpr std::string_view kPyTorchStepPrefix = "ProfilerStep#";

void MarkStep(Trace& trace, Trace::Span& span, std::int64_t number) {
  span.role = Trace::Role::kStep;
  SetArg(trace, span, Trace::kStepNumberKey, number);
}

// PyTorch's ProfilerStep#N, ours, and the root events with a number that XSpace has marked already.
bool MarkDeclaredSteps(Trace& trace) {
  std::vector<std::optional<std::int64_t>> number_in_name(trace.strings.size());
  for (StringId id = 0; id < number_in_name.size(); ++id) {
    const std::string_view name = trace.strings[id];
    if (name.starts_with(kPyTorchStepPrefix))
      number_in_name[id] = ParseInteger(name.substr(kPyTorchStepPrefix.size()));
  }
  const StringId our_category = trace.strings.Find(trace::kStepCategory);
  bool found = false;
  for (Trace::Track& track : trace.tracks) {
    for (Trace::Span& span : track.spans) {
      if (span.role == Trace::Role::kStep ||
          (span.category != 0 && trace.categories[span.category] == our_category)) {
        if (const auto number = IntegerArg(trace, span.args, Trace::kStepNumberKey))
          MarkStep(trace, span, *number);
      } else if (const auto& number = number_in_name[span.name]; number && !track.derived) {
        MarkStep(trace, span, *number);
      }
      found = found || span.role == Trace::Role::kStep;
    }
  }
  return found;
}

// Marks the outermost host spans that have the argument `key`. It is their number, or else they
// count.
bool MarkOutermostWith(Trace& trace, std::string_view key, bool is_number) {
  if (trace.strings.Find(key) == 0) return false;
  bool found = false;
  for (Trace::Track& track : trace.tracks) {
    if (track.derived || trace.processes[track.process].device != Trace::Device::kHost) continue;
    std::int64_t count = 0;
    std::int64_t inside_until_ns = 0;
    for (Trace::Span& span : track.spans) {
      const auto value =
          span.start_ns < inside_until_ns ? std::nullopt : IntegerArg(trace, span.args, key);
      if (!value) continue;
      MarkStep(trace, span, is_number ? *value : count++);
      inside_until_ns = span.end_ns();
      found = true;
    }
  }
  return found;
}

// Each device has such a line, and they are the same steps. All are numbered, and the first's
// count.
void MarkStepsLines(Trace& trace) {
  Trace::Role role = Trace::Role::kStep;
  for (Trace::Track& track : trace.tracks) {
    if (!track.derived || trace.strings[track.name] != "Steps" || track.spans.empty()) continue;
    std::int64_t count = 0;
    for (Trace::Span& span : track.spans) {
      MarkStep(trace, span, ParseInteger(trace.strings[span.name]).value_or(count++));
      span.role = role;
    }
    role = Trace::Role::kPlain;
  }
}

}  // namespace

// The surest kind of marker that the trace has wins.
void RecognizeSteps(Trace& trace) {
  if (MarkDeclaredSteps(trace) || MarkOutermostWith(trace, Trace::kStepNumberKey, true) ||
      MarkOutermostWith(trace, "_r", false))
    return;
  MarkStepsLines(trace);
}

}  // namespace stepscope::internal::importers
