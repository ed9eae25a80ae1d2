#include "stepscope/trace.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_map>

#include "base/overloaded.h"
#include "base/text.h"
#include "stepscope/error.h"

namespace stepscope {
namespace {

static_assert(sizeof(Trace::Span) == 32, "spans are most of a trace's memory");

constexpr auto kOuterFirst = [](const Trace::Span& a, const Trace::Span& b) {
  return a.start_ns != b.start_ns ? a.start_ns < b.start_ns : a.duration_ns > b.duration_ns;
};

// Spans are usually written as they end. If they also nest, that is a post-order walk of their
// tree, which one pass in place turns into the pre-order that we want.
void PostOrderToPreOrder(std::vector<Trace::Span>& spans) {
  std::vector<Trace::Span> ancestors;
  auto out = spans.rbegin();
  for (const Trace::Span span : std::views::reverse(spans)) {
    while (!ancestors.empty() && kOuterFirst(span, ancestors.back())) {
      *out++ = ancestors.back();
      ancestors.pop_back();
    }
    ancestors.push_back(span);
  }
  std::ranges::reverse_copy(ancestors, out);
}

void SortSpans(std::vector<Trace::Span>& spans) {
  if (std::ranges::is_sorted(spans, kOuterFirst)) return;
  if (std::ranges::is_sorted(spans, {}, &Trace::Span::end_ns)) {
    PostOrderToPreOrder(spans);
    if (std::ranges::is_sorted(spans, kOuterFirst)) return;
  }
  std::ranges::stable_sort(spans, kOuterFirst);
}

template <typename Item, typename Key>
void SortBy(std::vector<Item>& items, Key key) {
  if (!std::ranges::is_sorted(items, {}, key)) std::ranges::stable_sort(items, {}, key);
}

}  // namespace

Trace::ArgRange Trace::AddArgs(const std::vector<Arg>& added) {
  if (added.empty()) return {};
  if (args.size() + added.size() > std::numeric_limits<std::uint32_t>::max()) {
    throw Error(ErrorCode::kResourceExhausted, "a trace holds at most 2^32 arguments");
  }
  constexpr std::size_t kFewArgs = 32;
  const std::size_t first = args.size();
  std::unordered_map<StringId, std::size_t> place_by_key;  // keeps a long list linear
  for (const Arg& arg : added) {
    std::size_t place = first;
    if (added.size() > kFewArgs) {
      place = place_by_key.try_emplace(arg.key, args.size()).first->second;
    } else {
      while (place < args.size() && args[place].key != arg.key) ++place;
    }
    if (place == args.size()) {
      args.push_back(arg);
    } else {
      args[place] = arg;
    }
  }
  return {.first = static_cast<std::uint32_t>(first),
          .count = static_cast<std::uint32_t>(args.size() - first)};
}

std::optional<Trace::Value> Trace::FindArg(ArgRange range, std::string_view key) const {
  for (const Arg& arg : ArgsOf(range)) {
    if (strings[arg.key] == key) return arg.value;
  }
  return std::nullopt;
}

std::string Trace::ToString(const Value& value) const {
  return std::visit(internal::base::Overloaded{
                        [](auto integer) { return std::to_string(integer); },
                        [](double number) { return internal::base::ToDecimal(number); },
                        [](bool truth) { return std::string(truth ? "true" : "false"); },
                        [this](Text text) { return std::string(strings[text.id]); },
                    },
                    value);
}

std::string Trace::NameOf(const Process& process) const {
  return process.name != 0 ? std::string(strings[process.name])
                           : "process " + std::to_string(process.pid);
}

std::string Trace::NameOf(const Track& track) const {
  return track.name != 0 ? std::string(strings[track.name]) : "thread " + std::to_string(track.tid);
}

std::vector<std::string> Trace::Warnings() const {
  std::vector<std::string> warnings = notes;
  const auto add = [&](std::uint64_t count, std::string_view what) {
    if (count != 0) warnings.push_back(std::to_string(count).append(" ").append(what));
  };
  add(loss.buffer_full,
      "events were dropped because the recording was full; raise its memory limit, lower the "
      "level or record for less time");
  add(loss.too_deep, "spans were dropped because their thread had too many spans open");
  add(loss.unreadable, "events were dropped because they could not be read");
  add(loss.unknown,
      "records were skipped because their kind is not known; a newer stepscope may read them");
  add(loss.arguments,
      "arguments were dropped because the recording was full or they were set from another thread");
  add(loss.cut_strings, "names or string values were cut short");
  return warnings;
}

void Trace::Sort() {
  for (Track& track : tracks) {
    SortSpans(track.spans);
    SortBy(track.instants, &Instant::time_ns);
  }
  for (Counter& counter : counters) SortBy(counter.samples, &Counter::Sample::time_ns);
  SortBy(async_spans,
         [](const AsyncSpan& a) { return std::pair(a.span.start_ns, -a.span.duration_ns); });
  SortBy(flows, [](const Flow& flow) { return flow.from.time_ns; });
  SortBy(allocations, &Allocation::time_ns);
}

}  // namespace stepscope
