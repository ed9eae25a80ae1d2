#pragma once

#include <cstdint>
#include <utility>

namespace stepscope::internal::python {

/// Where a span that begins now belongs, if an asyncio task is running. The first task of a thread
/// to open a span has the thread's own track, whose number is 0. Others have a track each, until
/// their last span ends. Use it only with the GIL held.
class TaskTrack {
 public:
  TaskTrack() = default;
  static TaskTrack Take();

  /// The running task's address, or null.
  static const void* CurrentTask();

  TaskTrack(TaskTrack&& other) noexcept
      : task_(std::exchange(other.task_, nullptr)), number_(other.number_) {}
  TaskTrack& operator=(TaskTrack&& other) noexcept {
    std::swap(task_, other.task_);
    std::swap(number_, other.number_);
    return *this;
  }
  ~TaskTrack() {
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
