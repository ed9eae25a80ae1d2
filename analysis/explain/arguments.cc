#include "analysis/explain/arguments.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <re2/re2.h>

#include "analysis/figures.h"
#include "analysis/fit_name.h"
#include "analysis/steps/statistics.h"
#include "importers/recognize/args.h"
#include "trace/conventions.h"

namespace stepscope::internal::analysis {
namespace {

// These keep the description of a cause to a few lines.
constexpr std::size_t kMostBytesQuoted = 80;
constexpr std::size_t kMostArgumentsQuoted = 3;

bool Matches(std::string_view key, const RE2& pattern) {
  return RE2::PartialMatch({key.data(), key.size()}, pattern);
}

bool IsShape(std::string_view key) {
  static const RE2 shape("(?i)shape|dims?$|^grid$", RE2::Latin1);
  return Matches(key, shape);
}

// Tells whether a key names a label or a measurement, which is no input to the span.
bool IsIncidental(std::string_view key) {
  static const RE2 incidental(
      "(?i)(^|[ _])(ids?|idx|index|addr|address|correlation|num|number|ts|time|ns|us|switches|"
      "faults|display_name)$",
      RE2::Latin1);
  return Matches(key, incidental);
}

// Returns how much work a value stands for. That is a number itself, the count of elements in
// shapes such as "[2,3];[4]", and 0 for any other text.
double SizeOf(const Trace& trace, const Trace::Arg& arg, const std::string& text) {
  if (!IsShape(trace.strings[arg.key])) {
    const std::optional<Trace::Value> number = importers::AsNumber(trace, arg.value);
    if (const double* const real = number ? std::get_if<double>(&*number) : nullptr) return *real;
    return static_cast<double>(importers::AsInteger(trace, arg.value).value_or(0));
  }
  double sum = 0;
  double product = 1;
  double number = 0;
  for (const char c : text + "]") {
    if (c >= '0' && c <= '9') {
      number = (10 * number) + (c - '0');
      continue;
    }
    product *= std::max(std::exchange(number, 0), 1.0);
    if (c == ']' || c == ')' || c == ';') sum += std::exchange(product, 1);
  }
  return sum;
}

}  // namespace

UsualArguments::UsualArguments(const Trace& trace, std::span<const Trace::ArgRange> spans,
                               Trace::ArgRange example)
    : trace_(&trace) {
  std::map<StringId, std::vector<std::int64_t>> integers;
  for (const Trace::ArgRange args : spans) {
    for (const Trace::Arg& arg : trace.ArgsOf(args)) {
      Values& values = by_key_[arg.key];
      const std::string text = trace.ToString(arg.value);
      ++values.uses;
      if (values.counts[text]++ == 0)
        values.largest = std::max(values.largest, SizeOf(trace, arg, text));
      if (const auto integer = importers::AsInteger(trace, arg.value))
        integers[arg.key].push_back(*integer);
    }
  }
  for (auto& [key, values] : by_key_) {
    const std::optional<Trace::Value> quoted = trace.FindArg(example, trace.strings[key]);
    values.example = quoted ? trace.ToString(*quoted) : values.counts.begin()->first;
    values.median = Median(std::move(integers[key]));
  }
}

std::string UsualArguments::Differences(Trace::ArgRange args) const {
  std::vector<std::string> shapes;
  std::vector<std::string> others;
  for (const Trace::Arg& arg : trace_->ArgsOf(args)) {
    const std::string_view key = trace_->strings[arg.key];
    const auto found = by_key_.find(arg.key);
    if (found == by_key_.end() || IsIncidental(key)) continue;
    const Values& usual = found->second;
    const std::string text = trace_->ToString(arg.value);
    // A key is steady if each of its values comes about three times, and then any new value is
    // unusual. Where the values vary anyway, only one well beyond them all is.
    constexpr std::size_t kUsesPerSteadyValue = 3;
    constexpr double kWellBeyond = 1.5;
    const bool steady = kUsesPerSteadyValue * usual.counts.size() <= usual.uses + 1;
    if (usual.counts.contains(text) ||
        (!steady && SizeOf(*trace_, arg, text) <= kWellBeyond * usual.largest))
      continue;
    (IsShape(key) ? shapes : others)
        .push_back(fmt::format("{} was {}, typically {}", key, Shortened(text, kMostBytesQuoted),
                               Shortened(usual.example, kMostBytesQuoted)));
  }
  // Strides, bytes and FLOPs follow from the shapes, so a changed shape is shown alone.
  std::vector<std::string>& shown = shapes.empty() ? others : shapes;
  shown.resize(std::min(shown.size(), kMostArgumentsQuoted));
  return fmt::to_string(fmt::join(shown, "; "));
}

std::optional<std::string> UsualArguments::Usage(Trace::ArgRange args,
                                                 std::int64_t excess_ns) const {
  if (!trace_->FindArg(args, trace::kCpuTimeKey) ||
      !by_key_.contains(trace_->strings.Find(trace::kCpuTimeKey)))
    return std::nullopt;
  // This gives how much more of a resource the step used than a typical one does.
  const auto more = [&](std::string_view key) {
    const auto usual = by_key_.find(trace_->strings.Find(key));
    return static_cast<double>(importers::IntegerArg(*trace_, args, key).value_or(0)) -
           static_cast<double>(usual == by_key_.end() ? 0 : usual->second.median);
  };
  const double half_ns = static_cast<double>(excess_ns) / 2;
  const double cpu_ns = more(trace::kCpuTimeKey);
  const double others_ns = more(trace::kProcessCpuTimeKey) - cpu_ns;
  const double sleeps = more(trace::kVoluntarySwitchesKey);
  const double preemptions = more(trace::kInvoluntarySwitchesKey);

  // CPU time explains the step if it covers half of the excess. A thread that was switched out more
  // often, but never of its own accord, was preempted.
  std::string verdict = "It was waiting, on I/O, a lock or a sleep";
  if (cpu_ns >= half_ns) {
    verdict = "It was computing";
  } else if (more(trace::kMajorFaultsKey) > 0) {
    verdict = "It was waiting for pages to be read from disk";
  } else if (preemptions > 0 && sleeps <= 0) {
    verdict = "It was ready to run, and other work had the CPU";
  } else if (others_ns >= half_ns) {
    verdict = "It was waiting while other threads computed";
  }
  return fmt::format(
      "{}. Beside a typical step: CPU time {} (other threads {}), context switches {:+.0f} "
      "voluntary and {:+.0f} involuntary, page faults {:+.0f} minor and {:+.0f} major.",
      verdict, SignedTime(cpu_ns), SignedTime(others_ns), sleeps, preemptions,
      more(trace::kMinorFaultsKey), more(trace::kMajorFaultsKey));
}

}  // namespace stepscope::internal::analysis
