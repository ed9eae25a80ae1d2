// Many traces mark no steps, but hold a loop all the same. This file infers the steps from what
// repeats among each thread's outermost spans. If one span that does not repeat, such as "main",
// holds most of a thread's time, the search goes on inside it.
#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>

#include "analysis/steps/shared_names.h"
#include "analysis/steps/statistics.h"
#include "analysis/steps/steps.h"
#include "trace/parts.h"

namespace stepscope::internal::analysis {
namespace {

// Two calls may be a coincidence, and give no typical one to compare with.
constexpr std::size_t kLeastRepeats = 3;

// The search enters at most this many nested wrappers, since each costs a pass over the spans.
constexpr int kMostWrappers = 16;

struct NameTotals {
  std::size_t count = 0;
  std::int64_t total_ns = 0;
};

// The outermost spans of a track, or of the inside of one of its spans. There is at least one.
struct Level {
  std::uint32_t track = 0;
  std::vector<const Trace::Span*> spans;
  std::map<StringId, NameTotals> by_name;
  std::int64_t total_ns = 0;
};

class LoopFinder {
 public:
  explicit LoopFinder(const Trace& trace) : trace_(&trace), names_(trace) {}

  // A loop that holds most of a thread's time wins, however deep in wrappers it is. Failing that, a
  // dense loop will do, which is one whose steps fill most of the time from its first to its last.
  // A short run after a long start-up is like that.
  std::optional<Repeating> Find() {
    // A dense loop is weaker evidence, so it needs more steps, and a fiftieth of the thread's time.
    constexpr std::size_t kLeastRepeatsIfDense = 8;
    constexpr std::int64_t kTimeDivisorIfDense = 50;
    // A compiler's passes repeat too, but their times differ by more than this, a factor of e.
    constexpr double kMostLogSpread = 1;
    std::vector<Level> levels;
    std::int64_t thread_ns = 0;
    for (std::uint32_t index = 0; index < trace_->tracks.size(); ++index) {
      const Trace::Track& track = trace_->tracks[index];
      if (track.derived || track.spans.empty() ||
          trace_->processes[track.process].device != Trace::Device::kHost)
        continue;
      thread_ns = std::max(thread_ns, levels.emplace_back(Outermost(index, track.spans)).total_ns);
    }
    std::optional<Repeating> dense;
    for (int depth = 0; depth < kMostWrappers; ++depth) {
      Repeating loop = LargestLoop(levels);
      const std::vector<std::int64_t> durations_ns = DurationsOf(loop.steps);
      std::int64_t total_ns = 0;
      for (const std::int64_t ns : durations_ns) trace::AddSaturating(total_ns, ns);
      if (Median(durations_ns) > 0 && LogSpread(durations_ns) < kMostLogSpread) {
        if (total_ns > thread_ns / 2) return loop;
        if (!dense && loop.steps.size() >= kLeastRepeatsIfDense &&
            total_ns > thread_ns / kTimeDivisorIfDense &&
            total_ns > (loop.steps.back().end_ns - loop.steps[0].start_ns) / 2)
          dense = std::move(loop);
      }
      bool deeper = false;
      for (Level& level : levels) deeper = EnterWrapper(level) || deeper;
      if (!deeper) break;
    }
    return dense;
  }

 private:
  // Returns the loop around the repeating name with the most time. It has no steps if nothing
  // repeats.
  [[nodiscard]] Repeating LargestLoop(const std::vector<Level>& levels) const {
    std::map<StringId, NameTotals> by_name;
    for (const Level& level : levels) {
      for (const auto& [name, totals] : level.by_name) {
        by_name[name].count += totals.count;
        trace::AddSaturating(by_name[name].total_ns, totals.total_ns);
      }
    }
    std::erase_if(by_name, [](const auto& entry) { return entry.second.count < kLeastRepeats; });
    if (by_name.empty()) return {};
    const StringId best = std::ranges::max_element(by_name, {}, [](const auto& entry) {
                            return entry.second.total_ns;
                          })->first;
    Repeating loop{.name = std::string(names_[best]), .steps = {}};
    for (const Level& level : levels) AddSteps(level, best, loop);
    std::ranges::stable_sort(loop.steps, {}, &Window::start_ns);
    std::unordered_map<std::uint32_t, std::int64_t> counts;  // by process
    for (Window& step : loop.steps) step.number = counts[trace_->tracks[step.track].process]++;
    return loop;
  }

  [[nodiscard]] Level Outermost(std::uint32_t track, std::span<const Trace::Span> spans) const {
    Level level{.track = track, .spans = {}, .by_name = {}};
    for (const Trace::Span& span : spans) {
      if (!level.spans.empty() && span.end_ns() <= level.spans.back()->end_ns()) continue;
      level.spans.push_back(&span);
      NameTotals& totals = level.by_name[names_.IdOf(span.name)];
      ++totals.count;
      trace::AddSaturating(totals.total_ns, span.duration_ns);
      trace::AddSaturating(level.total_ns, span.duration_ns);
    }
    return level;
  }

  // Goes inside a span that holds most of the time and does not repeat, if it holds anything.
  bool EnterWrapper(Level& level) const {
    const Trace::Span* const longest = std::ranges::max(level.spans, {}, &Trace::Span::duration_ns);
    if (longest->duration_ns <= level.total_ns / 2 ||
        level.by_name[names_.IdOf(longest->name)].count >= kLeastRepeats)
      return false;
    const std::span<const Trace::Span> all = trace_->tracks[level.track].spans;
    const auto after = all.subspan(static_cast<std::size_t>(longest - all.data()) + 1);
    const auto end = std::ranges::lower_bound(after, longest->end_ns(), {}, &Trace::Span::start_ns);
    if (end == after.begin()) return false;
    level = Outermost(level.track, {after.begin(), end});
    return true;
  }

  // Counts the iterations of a loop in which the largest name is called `best_count` times. That
  // name may be called several times in each, as a layer is. Other names then give the count.
  static std::size_t CountIterations(const Level& level, std::size_t best_count) {
    // Larger multiples, or a single name that agrees, are too easily met by chance.
    constexpr std::size_t kMostCallsPerIteration = 8;
    constexpr std::ptrdiff_t kLeastAgreeingNames = 2;
    for (std::size_t each = kMostCallsPerIteration; each > 1; --each) {
      const auto once_each = [&](const auto& entry) {
        return entry.second.count * each == best_count;
      };
      if (best_count / each >= kLeastRepeats &&
          std::ranges::count_if(level.by_name, once_each) >= kLeastAgreeingNames)
        return best_count / each;
    }
    return best_count;
  }

  // Adds one thread's steps. Each span called `best` is a step, unless the loop's body has no span
  // of its own and `best` is only a part of it. A step then runs from the first to the last of the
  // spans that every iteration has.
  void AddSteps(const Level& level, StringId best, Repeating& repeating) const {
    const auto found = level.by_name.find(best);
    if (found == level.by_name.end()) return;
    const std::size_t iterations = CountIterations(level, found->second.count);
    // The trace may begin or end in the middle of an iteration, so a count may be off by one.
    const auto once_each = [&](StringId name) {
      const std::size_t count = level.by_name.at(name).count;
      return count >= kLeastRepeats && count + 1 >= iterations && count <= iterations + 1;
    };
    const auto in_body = [&](StringId name) {
      return once_each(name) || level.by_name.at(name).count % iterations == 0;
    };
    std::int64_t body_ns = 0;
    for (const auto& [name, totals] : level.by_name)
      trace::AddSaturating(body_ns, in_body(name) ? totals.total_ns : 0);
    // A span with this much of the body's time stands for the body. The rest is logging or the
    // like.
    constexpr std::int64_t kBodyTenths = 9;
    const bool is_whole_body =
        iterations == found->second.count && found->second.total_ns >= body_ns / 10 * kBodyTenths;
    const bool by_iteration = iterations >= kLeastRepeats && !is_whole_body;

    std::optional<StringId> first;
    for (const Trace::Span* span : level.spans) {
      const StringId name = names_.IdOf(span->name);
      if (!first && (by_iteration ? once_each(name) : name == best)) first = name;
      if (name == first) {
        repeating.steps.push_back({.start_ns = span->start_ns,
                                   .end_ns = span->end_ns(),
                                   .track = level.track,
                                   .span = by_iteration ? nullptr : span});
        if (by_iteration) repeating.name = "loop around " + std::string(names_[best]);
      } else if (by_iteration && first && in_body(name)) {
        repeating.steps.back().end_ns = span->end_ns();
      }
    }
  }

  const Trace* trace_;
  SharedNames names_;
};

}  // namespace

std::optional<Repeating> FindRepeatingSpan(const Trace& trace) { return LoopFinder(trace).Find(); }

}  // namespace stepscope::internal::analysis
