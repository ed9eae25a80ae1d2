#include "analysis/explain/causes.h"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "analysis/figures.h"

namespace stepscope::internal::analysis {
namespace {

constexpr std::string_view kUntraced = "(untraced)";
constexpr std::string_view kManySpans = "(many spans)";

// Of a deeper path, the outermost and the innermost spans are kept.
constexpr std::size_t kLongestPath = 12;

struct Holder {
  Paths::Id id = 0;
  std::int64_t excess_ns = 0;
  bool own_time = false;  // the excess is in it, and in no span within it
};

bool IsWaiting(importers::Activity activity) {
  return activity == importers::Activity::kWait || activity == importers::Activity::kPlumbing;
}

}  // namespace

class Baseline::Search {
 public:
  Search(Baseline& baseline, const StepTree& step)
      : baseline_(&baseline),
        paths_(&baseline.maker_->paths()),
        trace_(&baseline.maker_->reader().trace()),
        step_(&step) {
    for (const auto& [id, node] : step.nodes) {
      if (id >= Paths::kRoots && paths_->parent(id) != Paths::kAnywhere)
        children_[paths_->parent(id)].push_back({.id = id});
    }
    for (auto& [parent, children] : children_) {
      for (Holder& child : children)
        child.excess_ns = step.At(child.id).total_ns - Typical(child.id).total_ns;
      std::ranges::sort(children, {},
                        [](const Holder& h) { return std::pair(-h.excess_ns, h.id); });
    }
  }

  std::vector<Cause> Run(std::int64_t excess_ns) {
    const std::vector<Holder> own = Descend(Paths::kOwnThread, excess_ns, nullptr);
    std::vector<Cause> causes;
    std::int64_t unexplained_ns = excess_ns;
    for (const Holder& holder : own) {
      causes.push_back(Describe(holder));
      unexplained_ns -= holder.excess_ns;
    }
    if (!own.empty()) AddOtherThreads(own[0], causes);
    if (unexplained_ns > excess_ns / 2) causes.push_back(Spread(unexplained_ns, excess_ns));
    std::ranges::stable_sort(causes, std::greater(), &Cause::excess_ns);
    return causes;
  }

 private:
  // An op that any thread may run is not new for having run on another.
  [[nodiscard]] Paths::Id TypicalId(Paths::Id id) const {
    const StepTree& typical = baseline_->typical_;
    if (id < Paths::kRoots || typical.nodes.contains(id)) return id;
    const Paths::Id anywhere = paths_->Child(Paths::kAnywhere, paths_->name(id));
    return step_->At(anywhere).count <= typical.At(anywhere).count ? anywhere : id;
  }

  [[nodiscard]] Node Typical(Paths::Id id) const {
    const Paths::Id typical_id = TypicalId(id);
    Node typical = baseline_->typical_.At(typical_id);
    if (typical_id == id) return typical;
    const double share = Fraction(step_->At(id).count, typical.count);
    for (const auto figure : {&Node::total_ns, &Node::self_ns, &Node::uncut_ns})
      typical.*figure = static_cast<std::int64_t>(static_cast<double>(typical.*figure) * share);
    typical.count = step_->At(id).count;
    return typical;
  }

  // A longer step has room for more of whatever other threads do all the time, waiting included.
  [[nodiscard]] bool IsBystander(Paths::Id id, const Node& during) const {
    const Node& node = step_->At(id);
    const Node typical = Typical(id);
    if (node.last_ns <= during.first_ns || node.first_ns >= during.last_ns ||
        node.longest.activity == importers::Activity::kWait)
      return true;
    constexpr double kClearly = 1.5;
    const double stretch = Fraction(step_->duration_ns(), baseline_->typical_.duration_ns());
    return typical.count != 0 &&
           Fraction(node.uncut_ns, node.count) <
               kClearly * Fraction(typical.uncut_ns, typical.count) &&
           Fraction(node.count, typical.count) < kClearly * stretch;
  }

  // `during` is the own thread's span for a search of other threads, and otherwise null.
  std::vector<Holder> Descend(Paths::Id root, std::int64_t excess_ns, const Node* during) {
    const std::int64_t least_ns =
        std::max<std::int64_t>(excess_ns / (during != nullptr ? 4 : 10), 1);
    std::vector<Holder> found;
    for (std::vector<Holder> pending = {{.id = root, .excess_ns = excess_ns}}; !pending.empty();) {
      const Holder at = pending.back();
      pending.pop_back();
      std::vector<Holder> parts;
      for (const Holder& child : children_[at.id]) {
        if (child.excess_ns >= least_ns && (during == nullptr || !IsBystander(child.id, *during)))
          parts.push_back(child);
      }
      const std::int64_t self_ns = step_->At(at.id).self_ns - Typical(at.id).self_ns;
      const std::int64_t largest_ns = std::max(self_ns, parts.empty() ? 0 : parts[0].excess_ns);
      const std::int64_t enough_ns = std::min(excess_ns / 2, at.excess_ns / 4 * 3);
      if (at.id != root && (largest_ns <= enough_ns || step_->At(at.id).longest.leaf)) {
        found.push_back(at);
        continue;
      }
      if (self_ns >= least_ns)
        found.push_back({.id = at.id, .excess_ns = self_ns, .own_time = true});
      pending.insert(pending.end(), parts.begin(), parts.end());
    }
    std::ranges::stable_sort(found, std::greater(), &Holder::excess_ns);
    return found;
  }

  // `causes` begins with that of `own`.
  void AddOtherThreads(const Holder& own, std::vector<Cause>& causes) {
    const Node& during = step_->At(own.id);
    std::vector<Holder> others = Descend(Paths::kOtherThreads, own.excess_ns, &during);
    std::ranges::copy(Descend(Paths::kDevices, own.excess_ns, &during), std::back_inserter(others));
    std::ranges::stable_sort(others, std::greater(), &Holder::excess_ns);
    constexpr std::size_t kMostOthers = 3;
    others.resize(std::min(others.size(), kMostOthers));

    std::int64_t left_ns = own.excess_ns;
    for (const Holder& other : others) left_ns -= std::min(left_ns, other.excess_ns);
    const bool only_waited = (own.id == Paths::kOwnThread || IsWaiting(during.longest.activity)) &&
                             left_ns <= own.excess_ns / 2;
    const std::string where = own.id == Paths::kOwnThread ? "no span" : causes[0].name;
    for (Holder& other : others) {
      if (!only_waited && other.excess_ns <= own.excess_ns / 2) break;
      other.excess_ns = std::min(other.excess_ns, own.excess_ns);  // threads work side by side
      causes.push_back(Describe(other));
      causes.back().description += "; meanwhile the step's thread was in " + where;
    }
    if (!only_waited) return;
    causes[0].excess_ns = left_ns;
    if (left_ns < own.excess_ns / 4) causes.erase(causes.begin());
  }

  [[nodiscard]] std::string NameOf(Paths::Id id) const {
    return std::string(trace_->strings[step_->At(id).longest.span->name]);
  }

  Cause Describe(const Holder& holder) {
    const Node& node = step_->At(holder.id);
    const Node typical = Typical(holder.id);
    Cause cause;
    cause.excess_ns = holder.excess_ns;
    cause.total_ns = holder.own_time ? node.self_ns : node.total_ns;
    cause.typical_ns = holder.own_time ? typical.self_ns : typical.total_ns;
    const std::string times =
        fmt::format("{}, typically {}", base::Time(cause.total_ns), base::Time(cause.typical_ns));
    if (holder.id == Paths::kOwnThread) {
      cause.name = kUntraced;
      cause.how = Cause::How::kUntraced;
      cause.description = "time in no span: " + times + LongestGap();
      return cause;
    }
    cause.name = NameOf(holder.id);
    cause.count = static_cast<std::uint64_t>(node.count);
    cause.typical_count = static_cast<std::uint64_t>(typical.count);
    Locate(holder.id, cause);

    const double from_count_ns =
        static_cast<double>(node.count - typical.count) * Fraction(cause.typical_ns, typical.count);
    if (typical.count == 0) {
      cause.how = Cause::How::kOnlyHere;
      cause.description = fmt::format("appeared only here: {} in {}", base::Time(cause.total_ns),
                                      base::Counted(cause.count, "call"));
    } else if (2 * from_count_ns >= static_cast<double>(holder.excess_ns)) {
      cause.how = Cause::How::kMoreOften;
      cause.description = fmt::format("ran more often: {}, typically {}; {}",
                                      base::Counted(cause.count, "time"), typical.count, times);
    } else if (const std::string changed = OtherArguments(holder.id); !changed.empty()) {
      cause.how = Cause::How::kOtherArguments;
      cause.description =
          fmt::format("had other shapes or arguments: {}; it took {}", changed, times);
    } else {
      cause.description =
          (holder.own_time ? "ran longer outside the spans within it: " : "ran longer: ") + times;
    }
    if (!holder.own_time) cause.description += LargestParts(holder);
    return cause;
  }

  void Locate(Paths::Id id, Cause& cause) const {
    const Piece& piece = step_->At(id).longest;
    if (piece.side != Side::kOwnThread) {
      const Trace::Track& track = trace_->tracks[piece.track];
      cause.thread = trace_->NameOf(track);
      if (piece.side == Side::kDevice)
        cause.thread.insert(0, trace_->NameOf(trace_->processes[track.process]) + "/");
    }
    std::vector<Paths::Id> outer;
    for (; paths_->parent(id) >= Paths::kRoots; id = paths_->parent(id)) {
      if (paths_->name(paths_->parent(id)) != paths_->name(id)) outer.push_back(paths_->parent(id));
    }
    for (std::size_t i = outer.size(); i-- > 0;) {
      if (i < kLongestPath / 2 || outer.size() - i <= kLongestPath / 2) {
        cause.path.push_back(NameOf(outer[i]));
      } else if (i == kLongestPath / 2) {
        cause.path.emplace_back("...");
      }
    }
  }

  // Of the span itself or, failing that, of the nearest one around it, up to the step.
  std::string OtherArguments(Paths::Id id) {
    for (Paths::Id at = id;; at = paths_->parent(at)) {
      if (at < Paths::kRoots) at = Paths::kOwnThread;
      const Trace::Span* const span = step_->At(at).longest.span;
      if (span != nullptr && span->args.count != 0) {
        const std::string changed = baseline_->ArgumentsAt(TypicalId(at)).Differences(span->args);
        if (!changed.empty())
          return at == id ? changed : fmt::format("in {}, {}", NameOf(at), changed);
      }
      if (at == Paths::kOwnThread) return {};
    }
  }

  std::string LargestParts(const Holder& holder) {
    std::vector<std::string> parts;
    for (const Holder& child : children_[holder.id]) {
      if (child.excess_ns <= holder.excess_ns / 10 || parts.size() == 3) break;
      parts.push_back(fmt::format("{} {}", NameOf(child.id), SignedTime(child.excess_ns)));
    }
    return parts.empty() ? "" : fmt::format("; within it {}", fmt::join(parts, ", "));
  }

  // Where to put a span, to see what the untraced time is.
  std::string LongestGap() {
    std::vector<const Node*> outermost;
    for (const Holder& child : children_[Paths::kOwnThread])
      outermost.push_back(&step_->At(child.id));
    if (outermost.empty()) return {};
    std::ranges::sort(outermost, {}, &Node::first_ns);
    const Node& whole = step_->At(Paths::kOwnThread);
    const auto name = [&](const Node* node) { return trace_->strings[node->longest.span->name]; };
    const Node* before = nullptr;
    outermost.push_back(nullptr);
    for (const Node* after : outermost) {
      const std::int64_t gap_ns = (after != nullptr ? after->first_ns : whole.last_ns) -
                                  (before != nullptr ? before->last_ns : whole.first_ns);
      if (gap_ns > whole.self_ns / 2) {
        if (before == nullptr) return fmt::format("; most of it before {}", name(after));
        if (after == nullptr) return fmt::format("; most of it after {}", name(before));
        return fmt::format("; most of it between {} and {}", name(before), name(after));
      }
      if (after != nullptr && (before == nullptr || after->last_ns > before->last_ns))
        before = after;
    }
    return {};
  }

  static Cause Spread(std::int64_t unexplained_ns, std::int64_t excess_ns) {
    Cause cause;
    cause.name = kManySpans;
    cause.excess_ns = unexplained_ns;
    cause.description = "spread thinly: no span holds a tenth of the " + base::Time(excess_ns) +
                        ", as when the whole machine slows down";
    return cause;
  }

  Baseline* baseline_;
  Paths* paths_;
  const Trace* trace_;
  const StepTree* step_;
  std::unordered_map<Paths::Id, std::vector<Holder>> children_;  // the largest excess first
};

std::vector<Cause> Baseline::CausesOf(const StepTree& step, std::int64_t excess_ns) {
  return Search(*this, step).Run(excess_ns);
}

std::optional<std::string> Baseline::UsageOf(const StepTree& step, std::int64_t excess_ns) {
  const Trace::Span* const span = step.At(Paths::kOwnThread).longest.span;
  return span == nullptr ? std::nullopt
                         : ArgumentsAt(Paths::kOwnThread).Usage(span->args, excess_ns);
}

const UsualArguments& Baseline::ArgumentsAt(Paths::Id id) {
  const Trace::Span* const example = typical_.At(id).longest.span;
  return arguments_
      .try_emplace(id, maker_->reader().trace(), typical_.arguments[id],
                   example != nullptr ? example->args : Trace::ArgRange())
      .first->second;
}

}  // namespace stepscope::internal::analysis
