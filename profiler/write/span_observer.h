// Lets a source follow which span each thread is in, as CUPTI must to tie a kernel to its span.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "profiler/write/format.h"

namespace stepscope::internal::profiler {

/// Keeps a stack of spans for each thread. Both are called on the span's own thread. A span's id is
/// its start, which no other span of that thread has. `push` may refuse a span.
struct SpanObserver {
  bool (*push)(Word id) noexcept;
  void (*pop)() noexcept;
};

/// While this is not null, spans take the slow path. An observer must never be destroyed.
[[gnu::visibility("hidden")]] inline constinit std::atomic<const SpanObserver*> span_observer{
    nullptr};

/// This bit is set in the owner of a span that was pushed. The owner then matches no writer, so the
/// span ends by the slow path, and the fast path needs no test of its own.
inline constexpr Word kOnSpanStack = Word{1} << 31U;

/// One thread's copy of its stack in the observer. That can be popped only from the top, while
/// spans may end in any order and on any thread.
class SpanStack {
 public:
  /// Whether the span must be passed to Remove() when it ends on this thread.
  bool Push(const SpanObserver& observer, const OpenSpan& entry) noexcept {
    observer_ = &observer;
    while (size_ > 0 && !IsOpen(items_[size_ - 1])) PopTop();
    return PushItem({.entry = &entry, .start = entry.start});
  }

  void Remove(const OpenSpan* entry) noexcept {
    const std::size_t size = size_;
    std::size_t place = size;
    while (place > 0 && items_[place - 1].entry != entry) --place;
    if (place == 0) return;
    while (size_ >= place) PopTop();
    for (std::size_t i = place; i < size; ++i) {
      if (IsOpen(items_[i])) PushItem(items_[i]);
    }
  }

  /// Drops the stack of a thread that has ended.
  void Forget() noexcept { size_ = 0; }

 private:
  struct Item {
    const OpenSpan* entry;
    Word start;
  };

  static bool IsOpen(const Item& item) noexcept {
    return item.entry->start == item.start && (item.entry->end & kStillOpen) != 0;
  }

  bool PushItem(Item item) noexcept {
    if (size_ == items_.size() || !observer_->push(item.start)) return false;
    items_[size_++] = item;
    return true;
  }

  void PopTop() noexcept {
    observer_->pop();
    --size_;
  }

  const SpanObserver* observer_ = nullptr;
  std::size_t size_ = 0;
  std::array<Item, 128> items_{};
};

}  // namespace stepscope::internal::profiler
