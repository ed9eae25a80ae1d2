// Everything that is recorded besides spans and steps. The rules at the top of span.h hold here
// too.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include "stepscope/api.h"
#include "stepscope/span.h"

namespace stepscope {

struct NamedArg {
  std::string_view key;
  ArgValue value;
};

/// What an allocator knows about itself just after an allocation or deallocation.
struct AllocatorState {
  /// Negative if unknown; the trace then counts the blocks that were allocated while recording.
  std::int64_t bytes_in_use = -1;
  /// 0 if there is no limit.
  std::int64_t bytes_limit = 0;
};

namespace internal::profiler {

STEPSCOPE_API void WriteInstant(std::string_view name, const NamedArg* first_arg,
                                const NamedArg* end_of_args) noexcept;
STEPSCOPE_API void WriteCounter(std::string_view name, const ArgValue& value) noexcept;
STEPSCOPE_API std::uint64_t WriteFlowBegin(std::string_view name) noexcept;
STEPSCOPE_API void WriteFlowEnd(std::uint64_t id) noexcept;
STEPSCOPE_API std::uint64_t WriteAsyncBegin(std::string_view name) noexcept;
STEPSCOPE_API void WriteAsyncArg(std::uint64_t id, std::string_view key,
                                 const ArgValue& value) noexcept;
STEPSCOPE_API void WriteAsyncEnd(std::uint64_t id) noexcept;
STEPSCOPE_API void WriteAllocation(std::string_view allocator, const void* address,
                                   std::uint64_t bytes, AllocatorState state, bool freed) noexcept;

}  // namespace internal::profiler

/// Names the calling thread in every later trace, whether or not one is being recorded now. A
/// thread that never calls it goes by its name in the system.
STEPSCOPE_API void SetThreadName(std::string_view name) noexcept;

/// Marks a moment: `RecordInstant("cache_miss", {{"key", key}, {"bytes", size}})`.
inline void RecordInstant(std::string_view name, std::initializer_list<NamedArg> args = {},
                          int level = 1) noexcept {
  if (IsRecording(level)) internal::profiler::WriteInstant(name, args.begin(), args.end());
}

/// Adds a point to the process-wide curve called `name`: `RecordCounter("queue_depth", size)`.
template <typename Number>
void RecordCounter(std::string_view name, Number value, int level = 1) noexcept {
  static_assert(std::is_arithmetic_v<Number>, "a counter's value is a number");
  if (IsRecording(level)) internal::profiler::WriteCounter(name, +value);  // + makes a bool an int
}

/// Records that `allocator` handed out `bytes` at `address`.
inline void RecordAllocation(std::string_view allocator, const void* address, std::uint64_t bytes,
                             AllocatorState state = {}, int level = 1) noexcept {
  if (IsRecording(level))
    internal::profiler::WriteAllocation(allocator, address, bytes, state, false);
}

/// Records that `allocator` took back the `bytes` at `address`. Call it before the address can be
/// handed out again.
inline void RecordDeallocation(std::string_view allocator, const void* address, std::uint64_t bytes,
                               AllocatorState state = {}, int level = 1) noexcept {
  if (IsRecording(level))
    internal::profiler::WriteAllocation(allocator, address, bytes, state, true);
}

/// Links the span that hands over some work to the spans that do it. Pass it along with the work.
struct Flow {
  std::uint64_t id = 0;  ///< 0 if it is not being recorded.
};

/// Starts an arrow at the calling thread's innermost open span.
[[nodiscard]] inline Flow BeginFlow(std::string_view name = "flow", int level = 1) noexcept {
  return {IsRecording(level) ? internal::profiler::WriteFlowBegin(name) : 0};
}

/// Points the arrow at the calling thread's innermost open span. Each call makes one arrow.
inline void EndFlow(Flow flow) noexcept {
  if (flow.id != 0) internal::profiler::WriteFlowEnd(flow.id);
}

/// A span that belongs to no thread, such as a request in flight. Move it wherever the work goes;
/// one thread at a time may use it.
class AsyncSpan {
 public:
  AsyncSpan() noexcept = default;
  [[nodiscard]] explicit AsyncSpan(std::string_view name, int level = 1) noexcept
      : id_(IsRecording(level) ? internal::profiler::WriteAsyncBegin(name) : 0) {}

  AsyncSpan(AsyncSpan&& other) noexcept : id_(std::exchange(other.id_, 0)) {}
  AsyncSpan& operator=(AsyncSpan&& other) noexcept {
    const std::uint64_t taken = std::exchange(other.id_, 0);
    End();
    id_ = taken;
    return *this;
  }
  ~AsyncSpan() { End(); }

  AsyncSpan& Arg(std::string_view key, const ArgValue& value) noexcept {
    if (recording()) internal::profiler::WriteAsyncArg(id_, key, value);
    return *this;
  }

  void End() noexcept {
    if (recording()) internal::profiler::WriteAsyncEnd(std::exchange(id_, 0));
  }

  [[nodiscard]] bool recording() const noexcept { return id_ != 0; }

 private:
  std::uint64_t id_ = 0;
};

}  // namespace stepscope
