#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tests/support/trace_builder.h"

namespace stepscope::test {

/// Writes a job's trace as the job would run: each span begins when the last ended. Times are in
/// microseconds.
class Timeline {
 public:
  using Args = TraceBuilder::Args;
  using Body = std::function<void()>;

  void Work(std::string_view name, double micros, const Args& args = {}) {
    Within(name, [&] { Pause(micros); }, args);
  }

  void Within(std::string_view name, const Body& body, const Args& args = {}) {
    const std::size_t index = trace().tracks[track_].spans.size();
    Put(track_, name, 0, 0, args);
    body();
    Trace::Span& span = trace().tracks[track_].spans[index];
    span.duration_ns = now_ns_ - span.start_ns;
  }

  void Step(std::int64_t number, const Body& body, std::string_view name = "train",
            Args args = {}) {
    const std::size_t index = trace().tracks[track_].spans.size();
    args.emplace_back(Trace::kStepNumberKey, number);
    Within(name, body, args);
    trace().tracks[track_].spans[index].role = Trace::Role::kStep;
  }

  /// Steps 0 to `count` - 1.
  void Steps(int count, const std::function<void(int)>& body) {
    for (int i = 0; i < count; ++i) Step(i, [&] { body(i); });
  }

  void Pause(double micros) {
    now_ns_ += static_cast<std::int64_t>(micros * 1000);
    trace().duration_ns = std::max(trace().duration_ns, now_ns_);
  }

  /// A span on any track, `after` from now, that leaves the clock alone.
  Trace::Span& Put(std::uint32_t track, std::string_view name, double after, double micros,
                   const Args& args = {}) {
    builder_.Span(name, now_ns_ + static_cast<std::int64_t>(after * 1000),
                  static_cast<std::int64_t>(micros * 1000), args);
    const Trace::Span span = trace().tracks.back().spans.back();
    trace().tracks.back().spans.pop_back();
    return trace().tracks[track].spans.emplace_back(span);
  }

  std::uint32_t AddThread(std::string_view name) {
    builder_.Track(name, 100 + std::ssize(trace().tracks));
    return static_cast<std::uint32_t>(trace().tracks.size() - 1);
  }

  std::uint32_t AddStream() {
    if (trace().processes.size() == 1)
      trace().processes.push_back({.name = builder_.Id("GPU 0"), .device = Trace::Device::kGpu});
    const std::uint32_t track = AddThread("stream");
    trace().tracks[track].process = 1;
    return track;
  }

  /// Goes on with another thread, from `micros` after the start.
  void SwitchTo(std::uint32_t track, double micros) {
    track_ = track;
    now_ns_ = static_cast<std::int64_t>(micros * 1000);
  }

  [[nodiscard]] std::int64_t now_ns() const { return now_ns_; }
  Trace::Value Text(std::string_view text) { return builder_.Text(text); }
  Trace& trace() { return builder_.trace(); }
  Trace Build() { return builder_.Build(); }

 private:
  TraceBuilder builder_;
  std::uint32_t track_ = 0;
  std::int64_t now_ns_ = 0;
};

}  // namespace stepscope::test
