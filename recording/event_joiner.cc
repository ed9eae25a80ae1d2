#include "recording/event_joiner.h"

#include <algorithm>

#include "trace/completion.h"

namespace stepscope::internal::recording {

void EventJoiner::AddCounterSample(StringId name, const Trace::Counter::Sample& sample) {
  const auto [found, added] = counter_by_name_.try_emplace(name, trace_->counters.size());
  if (added) trace_->counters.emplace_back().name = name;
  trace_->counters[found->second].samples.push_back(sample);
}

void EventJoiner::BeginAsync(Word id, StringId name, Point at) {
  async_begins_.emplace_back(id, Begin{.name = name, .at = at});
}

void EventJoiner::AddAsyncArg(Word id, std::int64_t time_ns, const Trace::Arg& arg) {
  async_args_[id].push_back({.time_ns = time_ns, .arg = arg});
}

void EventJoiner::AppendArgsOf(Word id, std::vector<Trace::Arg>& args) {
  const auto timed = async_args_.find(id);
  if (timed == async_args_.end()) return;
  std::ranges::stable_sort(timed->second, {}, &TimedArg::time_ns);
  for (const TimedArg& each : timed->second) args.push_back(each.arg);
}

void EventJoiner::Finish() {
  JoinAsyncSpans();
  JoinFlows();
  trace_->Sort();
  trace::AnchorLooseFlows(*trace_);
  trace::FillInBytesInUse(*trace_);
}

void EventJoiner::JoinAsyncSpans() {
  std::vector<Trace::Arg> args;
  for (const auto& [id, begin] : async_begins_) {
    args.clear();
    AppendArgsOf(id, args);
    const auto found = async_ends_.find(id);
    const bool unfinished = found == async_ends_.end();
    const Point end =
        unfinished ? Point{.track = begin.at.track, .time_ns = trace_->duration_ns} : found->second;
    trace_->async_spans.push_back(
        {.span = {.start_ns = begin.at.time_ns,
                  .duration_ns = std::max<std::int64_t>(end.time_ns - begin.at.time_ns, 0),
                  .name = begin.name,
                  .args = trace_->AddArgs(args),
                  .unfinished = unfinished},
         .begin_track = begin.at.track,
         .end_track = end.track});
  }
}

void EventJoiner::JoinFlows() {
  for (const auto& [id, end] : flow_ends_) {
    const auto begin = flow_begins_.find(id);
    if (begin == flow_begins_.end()) continue;
    trace_->flows.push_back({.name = begin->second.name, .from = begin->second.at, .to = end});
  }
}

}  // namespace stepscope::internal::recording
