#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "exporters/thread_rows.h"
#include "stepscope/trace.h"
#include "trace/conventions.h"
#include "trace/nesting.h"

namespace stepscope::internal::exporters {

/// A counter's name and series as one, for formats that have only names.
std::string FullName(const Trace& trace, const Trace::Counter& counter);

/// A trace as TensorFlow's formats see it: lines of intervals that nest, and nothing else.
class Timeline {
 public:
  struct Line {
    enum class Kind : std::uint8_t { kThread, kAsync, kCounters };
    Kind kind = Kind::kThread;
    std::uint32_t process = 0;
    std::uint32_t id = 0;
    std::string name;
    const ThreadRows::Row* row = nullptr;  // for kThread
    std::vector<std::size_t> members;      // its allocations, async spans or counters
  };

  struct Event {
    StringId name = 0;
    std::int64_t start_ps = 0;
    std::int64_t duration_ps = 0;
    std::string_view kind{};  ///< The value for kKindKey; empty for a finished span.
    Trace::ArgRange args{};
    Trace::CategoryId category = 0;
    Trace::Role role = Trace::Role::kPlain;
    trace::FlowBinding self{};                      ///< What a flow would call it.
    const Trace::Allocation* allocation = nullptr;  ///< If set, it gives the name.
    const Trace::Counter* counter = nullptr;        ///< Likewise.
    const Trace::Value* counter_value = nullptr;
  };

  /// Borrows `trace`.
  explicit Timeline(const Trace& trace);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }

  /// Calls visit(event) in order of start, outer first. Counters come one after another.
  template <typename Visit>
  void ForEachEvent(const Line& line, const Visit& visit) const {
    if (line.kind == Line::Kind::kThread) {
      ForEachThreadEvent(line, visit);
    } else if (line.kind == Line::Kind::kAsync) {
      for (const std::size_t index : line.members) {
        const Trace::Span& span = trace_->async_spans[index].span;
        visit(SpanEvent(span, span.unfinished ? trace::kUnfinishedAsyncKind : trace::kAsyncKind));
      }
    } else {
      for (const std::size_t index : line.members) {
        const Trace::Counter& counter = trace_->counters[index];
        for (const Trace::Counter::Sample& sample : counter.samples) {
          Event event = PointEvent(counter.name, sample.time_ns, trace::kCounterKind);
          event.counter = &counter;
          event.counter_value = &sample.value;
          visit(event);
        }
      }
    }
  }

  /// Calls visit(key, value) for the arguments that are not in `event.args` or `event.kind`.
  template <typename Visit>
  void ForEachImpliedArg(const Event& event, const Visit& visit) const {
    if (event.allocation != nullptr) trace::ForEachAllocationArg(*event.allocation, visit);
    if (event.counter != nullptr) {
      visit(event.counter->series == 0 ? trace::kCounterValueKey
                                       : trace_->strings[event.counter->series],
            *event.counter_value);
    }
    if (event.category != 0)
      visit(trace::kCategoryKey, Trace::Text{trace_->categories[event.category]});
  }

  /// The name of an allocation or a counter sample, which is not among the trace's strings.
  [[nodiscard]] std::optional<std::string> ImpliedName(const Event& event) const {
    if (event.counter != nullptr) return FullName(*trace_, *event.counter);
    if (event.allocation == nullptr) return std::nullopt;
    return std::string(event.allocation->freed ? trace::kDeallocationEvent
                                               : trace::kAllocationEvent);
  }

 private:
  static constexpr std::int64_t kPicosPerNano = 1000;
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  // XProf takes an event of no length to last until the next one, so none is written. Points get a
  // nanosecond; an empty span gets a picosecond, which reads back as no nanoseconds.
  static Event PointEvent(StringId name, std::int64_t time_ns, std::string_view kind) {
    return {.name = name, .start_ps = Picos(time_ns), .duration_ps = kPicosPerNano, .kind = kind};
  }

  static Event SpanEvent(const Trace::Span& span, std::string_view kind) {
    return {.name = span.name,
            .start_ps = Picos(span.start_ns),
            .duration_ps = span.duration_ns == 0 ? 1 : Picos(span.end_ns()) - Picos(span.start_ns),
            .kind = kind,
            .args = span.args,
            .category = span.category,
            .role = span.role};
  }

  static std::int64_t Picos(std::int64_t nanos) {
    std::int64_t picos = 0;
    if (__builtin_mul_overflow(nanos, kPicosPerNano, &picos)) ThrowTooLong();
    return picos;
  }
  [[noreturn]] static void ThrowTooLong();

  template <typename Visit>
  void ForEachThreadEvent(const Line& line, const Visit& visit) const {
    const Trace::Track& track = trace_->tracks[line.row->track];
    std::size_t instant = line.row->overlap == 0 ? 0 : track.instants.size();
    auto allocation = line.members.begin();
    const auto visit_points_before = [&](std::int64_t time_ns) {
      while (true) {
        const std::int64_t instant_ns =
            instant < track.instants.size() ? track.instants[instant].time_ns : kNever;
        const std::int64_t allocation_ns =
            allocation != line.members.end() ? trace_->allocations[*allocation].time_ns : kNever;
        if (instant_ns >= time_ns && allocation_ns >= time_ns) return;
        if (instant_ns <= allocation_ns) {
          Event event = PointEvent(track.instants[instant].name, instant_ns, trace::kInstantKind);
          event.args = track.instants[instant].args;
          event.category = track.instants[instant].category;
          event.self = {.kind = trace::FlowBinding::Kind::kInstant, .index = instant++};
          visit(event);
        } else {
          Event event = PointEvent(0, allocation_ns, trace::kAllocationKind);
          event.allocation = &trace_->allocations[*allocation++];
          visit(event);
        }
      }
    };
    rows_.ForEachSpan(*line.row, [&](std::size_t index) {
      const Trace::Span& span = track.spans[index];
      visit_points_before(span.duration_ns == 0 ? span.start_ns + 1 : span.start_ns);
      Event event = SpanEvent(span, span.unfinished ? trace::kUnfinishedKind : std::string_view());
      event.self = {.kind = trace::FlowBinding::Kind::kSpan, .index = index};
      visit(event);
    });
    visit_points_before(kNever);
  }

  void AddThreadLines();
  void AddAsyncLines();
  void AddCounterLines();
  std::size_t AddLine(Line::Kind kind, std::uint32_t process, std::string name);

  const Trace* trace_;
  ThreadRows rows_;
  std::vector<Line> lines_;
};

}  // namespace stepscope::internal::exporters
