#include "analysis/steps/shared_names.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>

#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

constexpr std::size_t kLeastNames = 4;

std::size_t MainStepCount(const Steps& steps) {
  if (steps.series.empty()) return 0;
  std::size_t count = 0;
  for (const WorkerSteps& worker : steps.series[0].workers) count += worker.steps.size();
  return count;
}

std::size_t MainWorkerCount(const Steps& steps) {
  const std::ptrdiff_t count = std::ranges::count(steps.workers, false, &Worker::auxiliary);
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(count, 1));
}

// Empty if there is no number in it.
std::string WithoutNumbers(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (std::ranges::none_of(name, is_digit)) return {};
  std::string pattern;
  for (const char c : name) {
    if (!is_digit(c)) {
      pattern += c;
    } else if (!pattern.ends_with('#')) {
      pattern += '#';
    }
  }
  return pattern;
}

}  // namespace

SharedNames::SharedNames(const Trace& trace, const Steps& steps)
    : SharedNames(trace, MainStepCount(steps), MainWorkerCount(steps)) {}

SharedNames::SharedNames(const Trace& trace) : SharedNames(trace, kLeastNames, 1) {}

SharedNames::SharedNames(const Trace& trace, std::size_t steps, std::size_t workers)
    : trace_(&trace), ids_(trace.strings.size()) {
  std::iota(ids_.begin(), ids_.end(), 0);
  if (steps < kLeastNames * workers) return;
  std::vector<std::uint32_t> uses(ids_.size());
  trace::ForEachSpan(trace, [&](const Trace::Span& span) { ++uses[span.name]; });

  std::vector<StringId> pattern_of(ids_.size());
  std::vector<std::size_t> names_with(1);  // by pattern
  for (StringId name = 0; name < ids_.size(); ++name) {
    if (uses[name] == 0 || kLeastNames * uses[name] > steps) continue;
    pattern_of[name] = patterns_.Intern(WithoutNumbers(trace.strings[name]));
    names_with.resize(patterns_.size());
    ++names_with[pattern_of[name]];
  }
  const std::size_t enough = std::max(kLeastNames, steps / workers / 2);
  for (StringId name = 0; name < ids_.size(); ++name) {
    if (pattern_of[name] != 0 && names_with[pattern_of[name]] >= enough)
      ids_[name] = static_cast<StringId>(ids_.size()) + pattern_of[name];
  }
}

}  // namespace stepscope::internal::analysis
