#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "recording/layout.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Puts together the events whose records lie on several threads. It takes them in any order.
class EventJoiner {
 public:
  using Point = Trace::Flow::End;

  /// Borrows `trace`, whose duration must be set before Finish().
  explicit EventJoiner(Trace& trace) : trace_(&trace) {}

  void AddCounterSample(StringId name, const Trace::Counter::Sample& sample);
  void BeginFlow(Word id, StringId name, Point at) { flow_begins_[id] = {.name = name, .at = at}; }
  void EndFlow(Word id, Point at) { flow_ends_.emplace_back(id, at); }
  void BeginAsync(Word id, StringId name, Point at);
  void EndAsync(Word id, Point at) { async_ends_[id] = at; }
  void AddAsyncArg(Word id, std::int64_t time_ns, const Trace::Arg& arg);

  /// When the async span or late end with this id ended, if that has been seen.
  [[nodiscard]] std::optional<std::int64_t> EndOf(Word id) const {
    const auto end = async_ends_.find(id);
    return end == async_ends_.end() ? std::nullopt : std::optional(end->second.time_ns);
  }

  /// Appends the arguments that were given for this id, in order.
  void AppendArgsOf(Word id, std::vector<Trace::Arg>& args);

  /// Adds the joined events to the trace and sorts it. An end whose beginning is missing belongs
  /// to an earlier session, and is left out.
  void Finish();

 private:
  struct Begin {
    StringId name = 0;
    Point at;
  };
  struct TimedArg {
    std::int64_t time_ns = 0;
    Trace::Arg arg;
  };

  void JoinAsyncSpans();
  void JoinFlows();

  Trace* trace_;
  std::unordered_map<StringId, std::size_t> counter_by_name_;
  std::unordered_map<Word, Begin> flow_begins_;
  std::vector<std::pair<Word, Point>> flow_ends_;
  std::vector<std::pair<Word, Begin>> async_begins_;
  std::unordered_map<Word, Point> async_ends_;
  std::unordered_map<Word, std::vector<TimedArg>> async_args_;
};

}  // namespace stepscope::internal::recording
