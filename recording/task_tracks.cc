#include "recording/task_tracks.h"

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::internal::recording {

void SplitTaskTracks(Trace& trace) {
  const StringId key = trace.strings.Find(kTaskTrackKey);
  if (key == 0) return;
  std::map<std::pair<std::uint32_t, std::int64_t>, std::vector<Trace::Span>> by_task;
  const auto take = [&](Trace::Span span, std::uint32_t track) {
    const Trace::Value task = trace.FindArg(span.args, kTaskTrackKey).value_or(false);
    if (!std::holds_alternative<std::int64_t>(task)) return false;
    std::vector<Trace::Arg> args(trace.ArgsOf(span.args).begin(), trace.ArgsOf(span.args).end());
    std::erase_if(args, [&](const Trace::Arg& arg) { return arg.key == key; });
    span.args = trace.AddArgs(args);
    by_task[{track, std::get<std::int64_t>(task)}].push_back(span);
    return true;
  };
  for (std::uint32_t track = 0; track < trace.tracks.size(); ++track) {
    std::erase_if(trace.tracks[track].spans,
                  [&](const Trace::Span& span) { return take(span, track); });
  }
  std::erase_if(trace.async_spans,
                [&](const Trace::AsyncSpan& async) { return take(async.span, async.begin_track); });

  for (auto& [place, spans] : by_task) {
    const Trace::Track& thread = trace.tracks[place.first];
    const std::string name = trace.NameOf(thread) + " (task " + std::to_string(place.second) + ")";
    trace.tracks.push_back({.process = thread.process,
                            .tid = thread.tid,
                            .name = trace.strings.Intern(name),
                            .spans = std::move(spans),
                            .instants = {}});
  }
  trace.Sort();
}

}  // namespace stepscope::internal::recording
