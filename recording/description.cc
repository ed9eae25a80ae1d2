#include "recording/description.h"

#include <string>

#include "base/overloaded.h"
#include "trace/conventions.h"

namespace stepscope::internal::recording {

void DescribeProcess(const Snapshot& snapshot, Trace& trace) {
  const std::string& trigger = snapshot.metadata.trigger;
  trace.host = snapshot.host;
  trace.metadata = {{"clock", snapshot.tick_source == base::TickSource::kTsc ? "tsc" : "monotonic"},
                    {"level", std::to_string(snapshot.level)}};
  if (!trigger.empty()) trace.metadata.emplace_back(trace::kTriggerKey, trigger);
  trace.processes.push_back({.pid = static_cast<std::int64_t>(snapshot.pid),
                             .name = trace.strings.Intern(snapshot.program),
                             .trigger = trace.strings.Intern(trigger)});
}

void DescribeSource(const SourceStatus& status, Trace& trace) {
  trace.notes.insert(trace.notes.end(), status.notes.begin(), status.notes.end());
  for (const auto& [key, value] : status.attributes)
    trace.metadata.emplace_back(key, trace.ToString(ToTraceValue(value, trace)));
}

void Identify(const Metadata& metadata, Trace& trace) {
  for (Trace::Process& process : trace.processes) {
    process.job = trace.strings.Intern(metadata.identity.job);
    process.attempt = metadata.identity.attempt;
    process.rank = metadata.identity.rank;
    process.world_size = metadata.identity.world_size;
    process.id = trace.strings.Intern(metadata.process_id);
    process.parent_pid = metadata.parent_pid;
    process.began_unix_ns = metadata.start_unix_ns;
  }
  if (metadata.is_incomplete) {
    trace.notes.emplace_back(
        "some of the recording's metadata did not fit or is damaged, so its rank, its devices' "
        "properties or some warnings may be missing");
  }
}

Trace::Value ToTraceValue(const SourceStatus::Value& value, Trace& trace) {
  return std::visit(base::Overloaded{
                        [](auto number) -> Trace::Value { return number; },
                        [&](const std::string& text) -> Trace::Value {
                          return Trace::Text{trace.strings.Intern(text)};
                        },
                    },
                    value);
}

}  // namespace stepscope::internal::recording
