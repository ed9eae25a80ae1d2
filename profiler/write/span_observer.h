#pragma once

#include <array>
#include <atomic>
#include <cstddef>

#include "profiler/write/format.h"

namespace stepscope::internal::profiler {

/// How CUPTI is told which span a thread is in. A span's id is its start, which with its thread is
/// never used again.
struct SpanHooks {
  bool (*push)(Word id) noexcept;
  void (*pop)() noexcept;
};

/// Null unless a GPU is being traced.
[[gnu::visibility("hidden")]] inline constinit std::atomic<const SpanHooks*> span_hooks{nullptr};

/// Set in a SpanHandle's owner. It then matches no writer, and so ends by the slow path.
inline constexpr Word kOnSpanStack = Word{1} << 31U;

/// One thread's copy of its stack in CUPTI, which can be popped only from the top, while spans may
/// end in any order and on any thread.
class SpanStack {
 public:
  /// Whether the span must be passed to Remove() when it ends on this thread.
  bool Push(const SpanHooks& hooks, const OpenSpan& entry) noexcept {
    hooks_ = &hooks;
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

  /// For a thread that has ended.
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
    if (size_ == items_.size() || !hooks_->push(item.start)) return false;
    items_[size_++] = item;
    return true;
  }

  void PopTop() noexcept {
    hooks_->pop();
    --size_;
  }

  const SpanHooks* hooks_ = nullptr;
  std::size_t size_ = 0;
  std::array<Item, 128> items_{};
};

}  // namespace stepscope::internal::profiler
