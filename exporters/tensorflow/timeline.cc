#include "exporters/tensorflow/timeline.h"

#include <map>
#include <utility>

#include "base/text.h"
#include "stepscope/error.h"

namespace stepscope::internal::exporters {

std::string FullName(const Trace& trace, const Trace::Counter& counter) {
  const std::string name = base::ToValidUtf8(trace.strings[counter.name]);
  return counter.series == 0 ? name : name + " " + base::ToValidUtf8(trace.strings[counter.series]);
}

Timeline::Timeline(const Trace& trace) : trace_(&trace), rows_(trace) {
  AddThreadLines();
  AddAsyncLines();
  AddCounterLines();
}

void Timeline::ThrowTooLong() {
  throw Error(ErrorCode::kOutOfRange,
              "this trace is longer than the 106 days that TensorFlow's formats can hold; save it "
              "as .json instead");
}

void Timeline::AddThreadLines() {
  std::vector<std::vector<std::size_t>> allocations(trace_->tracks.size());
  for (std::size_t i = 0; i < trace_->allocations.size(); ++i) {
    const Trace::Allocation& event = trace_->allocations[i];
    if (event.source != Trace::Allocation::Source::kSpan) allocations[event.track].push_back(i);
  }
  for (const ThreadRows::Row& row : rows_.rows()) {
    lines_.push_back({.kind = Line::Kind::kThread,
                      .process = trace_->tracks[row.track].process,
                      .id = row.id,
                      .name = row.name,
                      .row = &row,
                      .members = std::exchange(allocations[row.track], {})});
  }
}

void Timeline::AddAsyncLines() {
  std::vector<trace::RowPacker> packers(trace_->processes.size());
  std::vector<std::vector<std::size_t>> line_of_row(trace_->processes.size());
  for (std::size_t i = 0; i < trace_->async_spans.size(); ++i) {
    const Trace::AsyncSpan& async = trace_->async_spans[i];
    const std::uint32_t process = trace_->tracks[async.begin_track].process;
    const std::uint32_t row = packers[process].Place(async.span.start_ns, async.span.end_ns());
    if (row == line_of_row[process].size()) {
      line_of_row[process].push_back(
          AddLine(Line::Kind::kAsync, process, "async " + std::to_string(row + 1)));
    }
    lines_[line_of_row[process][row]].members.push_back(i);
  }
}

void Timeline::AddCounterLines() {
  std::map<std::uint32_t, std::vector<std::size_t>> by_process;
  for (std::size_t i = 0; i < trace_->counters.size(); ++i) {
    by_process[trace_->counters[i].process].push_back(i);
  }
  for (auto& [process, counters] : by_process) {
    // XProf draws the events of a line with this name as curves.
    const std::size_t line = AddLine(Line::Kind::kCounters, process, "_counters_");
    lines_[line].members = std::move(counters);
  }
}

std::size_t Timeline::AddLine(Line::Kind kind, std::uint32_t process, std::string name) {
  lines_.push_back({.kind = kind,
                    .process = process,
                    .id = rows_.NewId(),
                    .name = std::move(name),
                    .members = {}});
  return lines_.size() - 1;
}

}  // namespace stepscope::internal::exporters
