// Steps for a trace that marks none.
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

constexpr std::size_t kLeastRepeats = 3;

// How many wrappers such as "main" to look inside.
constexpr int kMostWrappers = 16;

struct Tally {
  std::size_t count = 0;
  std::int64_t total_ns = 0;
};

// The outermost spans of some part of a track.
struct Level {
  std::uint32_t track = 0;
  std::vector<const Trace::Span*> spans;
  std::map<StringId, Tally> by_name;
  std::int64_t total_ns = 0;
};

class Finder {
 public:
  explicit Finder(const Trace& trace) : trace_(&trace), names_(trace) {}

  // A loop that holds most of a thread's time wins, however deep in wrappers it is. Failing that, a
  // tight one will do, as after a long start-up.
  std::optional<Repeating> Find() {
    constexpr std::size_t kLeastRepeatsIfTight = 8;
    std::vector<Level> levels;
    std::int64_t thread_ns = 0;
    for (std::uint32_t index = 0; index < trace_->tracks.size(); ++index) {
      const Trace::Track& track = trace_->tracks[index];
      if (track.derived || track.spans.empty() ||
          trace_->processes[track.process].device != Trace::Device::kHost)
        continue;
      thread_ns = std::max(thread_ns, levels.emplace_back(Outermost(index, track.spans)).total_ns);
    }
    std::optional<Repeating> tight;
    for (int depth = 0; depth < kMostWrappers; ++depth) {
      Repeating loop = LargestLoop(levels);
      const std::vector<std::int64_t> durations_ns = DurationsOf(loop.steps);
      std::int64_t total_ns = 0;
      for (const std::int64_t ns : durations_ns) trace::AddSaturating(total_ns, ns);
      // A compiler's passes repeat too, but are nothing like each other.
      if (Median(durations_ns) > 0 && LogSpread(durations_ns) < 1) {
        if (total_ns > thread_ns / 2) return loop;
        if (!tight && loop.steps.size() >= kLeastRepeatsIfTight && total_ns > thread_ns / 50 &&
            total_ns > (loop.steps.back().end_ns - loop.steps[0].start_ns) / 2)
          tight = std::move(loop);
      }
      bool deeper = false;
      for (Level& level : levels) deeper = EnterWrapper(level) || deeper;
      if (!deeper) break;
    }
    return tight;
  }

 private:
  // It has no steps if nothing repeats.
  [[nodiscard]] Repeating LargestLoop(const std::vector<Level>& levels) const {
    std::map<StringId, Tally> by_name;
    for (const Level& level : levels) {
      for (const auto& [name, tally] : level.by_name) {
        by_name[name].count += tally.count;
        trace::AddSaturating(by_name[name].total_ns, tally.total_ns);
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
      Tally& tally = level.by_name[names_.IdOf(span.name)];
      ++tally.count;
      trace::AddSaturating(tally.total_ns, span.duration_ns);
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

  // How many turns the loop makes in which `best` runs once, or a few times beside several others.
  static std::size_t Turns(const Level& level, std::size_t best_count) {
    constexpr std::size_t kMostEachTurn = 8;
    for (std::size_t each = kMostEachTurn; each > 1; --each) {
      const auto once_a_turn = [&](const auto& entry) {
        return entry.second.count * each == best_count;
      };
      if (best_count / each >= kLeastRepeats &&
          std::ranges::count_if(level.by_name, once_a_turn) >= 2)
        return best_count / each;
    }
    return best_count;
  }

  // Where a loop's body has no span of its own, and `best` is only a part of it, a step is one turn
  // through the spans that come in every turn.
  void AddSteps(const Level& level, StringId best, Repeating& repeating) const {
    const auto found = level.by_name.find(best);
    if (found == level.by_name.end()) return;
    const std::size_t turns = Turns(level, found->second.count);
    const auto once_a_turn = [&](StringId name) {
      const std::size_t count = level.by_name.at(name).count;
      return count >= kLeastRepeats && count + 1 >= turns && count <= turns + 1;
    };
    const auto in_turn = [&](StringId name) {
      return once_a_turn(name) || level.by_name.at(name).count % turns == 0;
    };
    std::int64_t turns_ns = 0;
    for (const auto& [name, tally] : level.by_name)
      trace::AddSaturating(turns_ns, in_turn(name) ? tally.total_ns : 0);
    const bool by_turns = turns >= kLeastRepeats && (turns != found->second.count ||
                                                     found->second.total_ns < turns_ns / 10 * 9);

    std::optional<StringId> first;
    for (const Trace::Span* span : level.spans) {
      const StringId name = names_.IdOf(span->name);
      if (!first && (by_turns ? once_a_turn(name) : name == best)) first = name;
      if (name == first) {
        repeating.steps.push_back({.start_ns = span->start_ns,
                                   .end_ns = span->end_ns(),
                                   .track = level.track,
                                   .span = by_turns ? nullptr : span});
        if (by_turns) repeating.name = "loop around " + std::string(names_[best]);
      } else if (by_turns && first && in_turn(name)) {
        repeating.steps.back().end_ns = span->end_ns();
      }
    }
  }

  const Trace* trace_;
  SharedNames names_;
};

}  // namespace

std::optional<Repeating> FindRepeatingSpan(const Trace& trace) { return Finder(trace).Find(); }

}  // namespace stepscope::internal::analysis
