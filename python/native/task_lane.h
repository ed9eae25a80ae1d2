#pragma once

#include <cstdint>
#include <utility>

namespace stepscope::internal::python {

/// Where a span that begins now belongs, if an asyncio task is running. The first task of a thread
/// to open a span has the thread's own track, which is lane 0. Others have a lane each, until their
/// last span ends. Use it only with the GIL held.
class TaskLane {
 public:
  TaskLane() = default;
  static TaskLane Take();

  /// The running task's address, or null.
  static const void* CurrentTask();

  TaskLane(TaskLane&& other) noexcept
      : task_(std::exchange(other.task_, nullptr)), number_(other.number_) {}
  TaskLane& operator=(TaskLane&& other) noexcept {
    std::swap(task_, other.task_);
    std::swap(number_, other.number_);
    return *this;
  }
  ~TaskLane() {
    if (task_ != nullptr) Release();
  }

  [[nodiscard]] const void* task() const { return task_; }
  [[nodiscard]] std::int64_t number() const { return number_; }

 private:
  void Release() noexcept;

  const void* task_ = nullptr;
  std::int64_t number_ = 0;
};

}  // namespace stepscope::internal::python
