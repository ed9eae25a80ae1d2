#include "recording/gpu/launch_sites.h"

#include <algorithm>
#include <map>
#include <span>

namespace stepscope::internal::recording {
namespace {

struct StepTime {
  std::int64_t start_ns;
  std::int64_t end_ns;
  std::optional<std::int64_t> number;
};

std::optional<std::int64_t> NumberOf(const Trace& trace, const Trace::Span& step) {
  const Trace::Value value = trace.FindArg(step.args, Trace::kStepNumberKey).value_or(false);
  const auto* const number = std::get_if<std::int64_t>(&value);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::vector<StepTime> StepsOf(const Trace& trace) {
  std::vector<StepTime> steps;
  for (const Trace::Track& track : trace.tracks) {
    for (const Trace::Span& span : track.spans) {
      if (span.role == Trace::Role::kStep)
        steps.push_back({span.start_ns, span.end_ns(), NumberOf(trace, span)});
    }
  }
  std::ranges::sort(steps, {}, &StepTime::start_ns);
  return steps;
}

bool IsNamedAsOp(std::string_view name) {
  const std::size_t colon = name.find(':');
  return colon != 0 && colon < name.size() - 1 && colon == name.rfind(':') &&
         name.find(' ') == std::string_view::npos;
}

// Walks one track's spans and calls together, both in order of time.
class Sweep {
 public:
  Sweep(const Trace& trace, const Trace::Track& track) : trace_(&trace), spans_(track.spans) {}

  void Locate(ApiCall& call) {
    // CUPTI's word counts even where the two clocks put the call just before the span.
    const std::int64_t until_ns = std::max(
        call.start_ns, call.span_start_ns <= call.end_ns + kSlackNanos ? call.span_start_ns : 0);
    for (; next_ < spans_.size() && spans_[next_].start_ns <= until_ns; ++next_)
      Open(spans_[next_]);
    CloseBefore(call.start_ns - kSlackNanos);
    const Site* site = SpanFromCupti(call);
    for (auto each = open_.rbegin(); site == nullptr && each != open_.rend(); ++each) {
      if (each->span->start_ns <= call.start_ns && call.start_ns < each->span->end_ns())
        site = &*each;
    }
    if (site == nullptr && last_closed_.span != nullptr &&
        last_closed_.span->end_ns() > call.start_ns)
      site = &last_closed_;
    if (site == nullptr) return;
    call.span_name = site->span->name;
    call.op_name = site->op_name;
    call.step = site->step;
  }

 private:
  static constexpr std::int64_t kSlackNanos = 100'000;

  struct Site {
    const Trace::Span* span = nullptr;
    StringId op_name = 0;
    std::optional<std::int64_t> step;
  };

  void CloseBefore(std::int64_t time_ns) {
    while (!open_.empty() && open_.back().span->end_ns() <= time_ns) {
      last_closed_ = open_.back();
      open_.pop_back();
    }
  }

  void Open(const Trace::Span& span) {
    CloseBefore(span.start_ns);
    Site site = open_.empty() ? Site() : open_.back();
    site.span = &span;
    if (span.role == Trace::Role::kStep) site.step = NumberOf(*trace_, span);
    if (IsNamedAsOp(trace_->strings[span.name])) site.op_name = span.name;
    open_.push_back(site);
  }

  [[nodiscard]] const Site* SpanFromCupti(const ApiCall& call) const {
    // A span that was ended by another thread stays on CUPTI's stack for a while.
    const auto fits = [&](const Site& site) {
      return site.span != nullptr && site.span->start_ns == call.span_start_ns &&
             call.start_ns < site.span->end_ns() + kSlackNanos;
    };
    if (fits(last_closed_)) return &last_closed_;
    for (auto each = open_.rbegin();
         each != open_.rend() && each->span->start_ns >= call.span_start_ns &&
         call.span_start_ns >= 0;
         ++each) {
      if (fits(*each)) return &*each;
    }
    return nullptr;
  }

  const Trace* trace_;
  std::span<const Trace::Span> spans_;
  std::size_t next_ = 0;
  std::vector<Site> open_;
  Site last_closed_;
};

}  // namespace

void FindLaunchSites(std::vector<ApiCall>& calls, Trace& trace) {
  if (calls.empty()) return;
  trace.Sort();
  // The system uses a tid again, so a call goes to the last of that tid's tracks to begin before
  // it.
  std::map<std::pair<std::int64_t, std::int64_t>, std::uint32_t> tracks;
  for (std::uint32_t i = 0; i < trace.tracks.size(); ++i) {
    const Trace::Track& track = trace.tracks[i];
    tracks.emplace(std::pair(track.tid, track.spans.empty() ? 0 : track.spans[0].start_ns), i);
  }
  std::vector<std::vector<ApiCall*>> by_track;
  for (ApiCall& call : calls) {
    if (call.start_ns < 0 || call.start_ns > trace.duration_ns) continue;
    auto track = tracks.upper_bound({call.tid, call.start_ns});
    if (track != tracks.begin() && std::prev(track)->first.first == call.tid) {
      --track;
    } else if (track == tracks.end() || track->first.first != call.tid) {
      track = tracks.emplace(std::pair(call.tid, 0), trace.tracks.size()).first;
      trace.tracks.emplace_back().tid = call.tid;
    }
    call.track = track->second;
    by_track.resize(trace.tracks.size());
    by_track[track->second].push_back(&call);
  }

  const std::vector<StepTime> steps = StepsOf(trace);
  for (std::size_t i = 0; i < by_track.size(); ++i) {
    std::vector<ApiCall*>& own = by_track[i];
    if (!std::ranges::is_sorted(own, {}, &ApiCall::start_ns))
      std::ranges::stable_sort(own, {}, &ApiCall::start_ns);
    Sweep sweep(trace, trace.tracks[i]);
    for (ApiCall* const call : own) {
      sweep.Locate(*call);
      if (call->step) continue;
      const auto after = std::ranges::upper_bound(steps, call->start_ns, {}, &StepTime::start_ns);
      if (after != steps.begin() && call->start_ns < std::prev(after)->end_ns)
        call->step = std::prev(after)->number;
    }
  }
}

}  // namespace stepscope::internal::recording
