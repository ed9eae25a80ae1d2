#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <new>

// Present if the program runs under LeakSanitizer, which looks for no pointers in mapped memory.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-redundant-declaration)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __lsan_register_root_region(
    const void* begin, std::size_t bytes);

namespace stepscope::internal::base {

/// Lends each thread a `State`. When the thread ends, `State::ThreadEnded()` is called on it and
/// the state waits, as it is, for the next thread; so there are as many as were ever in use at one
/// time.
///
/// Lock-free. Nothing is ever freed or destroyed: threads may go on while the process exits.
template <typename State>
class ThreadSlots {
 public:
  /// A state for the calling thread, or null if there is no memory. A new one is State(its number).
  State* Take() noexcept {
    Slot* const slot = FindOrAdd();
    if (slot == nullptr) return nullptr;
    pthread_once(&exit_key_once, [] { has_exit_key = pthread_key_create(&exit_key, Return) == 0; });
    if (has_exit_key) pthread_setspecific(exit_key, slot);  // without a key, slots are not reused
    return &slot->state;
  }

  /// Calls visit(state) for all of them, in use or not.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (const Slot* slot = first_; slot != nullptr; slot = slot->next) visit(slot->state);
  }

  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }

  /// For a forked child: drops the parent's states without touching them.
  void Forget() noexcept {
    first_ = nullptr;
    if (has_exit_key) pthread_setspecific(exit_key, nullptr);
  }

 private:
  struct Slot {
    State state;
    std::atomic<bool> taken{true};
    Slot* next = nullptr;
  };

  // Runs after the thread's thread_local destructors, which may therefore still use the state.
  static void Return(void* value) noexcept {
    Slot& slot = *static_cast<Slot*>(value);
    slot.state.ThreadEnded();
    slot.taken.store(false, std::memory_order_release);
  }

  Slot* FindOrAdd() noexcept {
    for (Slot* slot = first_; slot != nullptr; slot = slot->next) {
      if (!slot->taken.load(std::memory_order_relaxed) && !slot->taken.exchange(true)) return slot;
    }
    // Not malloc: the caller may be an allocator that is recording its own events.
    const int callers_errno = errno;
    void* const memory =
        mmap(nullptr, sizeof(Slot), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = callers_errno;
    if (memory == MAP_FAILED) return nullptr;
    if (&__lsan_register_root_region != nullptr) __lsan_register_root_region(memory, sizeof(Slot));
    auto* const slot = new (memory) Slot{.state = State(size_++), .next = first_};
    while (!first_.compare_exchange_weak(slot->next, slot)) {
    }
    return slot;
  }

  static inline pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;
  static inline pthread_key_t exit_key = 0;
  static inline bool has_exit_key = false;

  std::atomic<Slot*> first_{nullptr};
  std::atomic<std::uint32_t> size_{0};
};

}  // namespace stepscope::internal::base
