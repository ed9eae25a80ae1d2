#include "monitoring/thread_cells.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <memory>
#include <new>
#include <utility>

#include "base/forks.h"
#include "base/mutex.h"
#include "base/thread_slots.h"

namespace stepscope::internal::monitoring {

__thread ThreadCells this_thread_cells
    __attribute__((tls_model("initial-exec"))) = {.cells = nullptr, .size = 0};

namespace {

// An outgrown array is kept, since a reader may be in it. Its counts are then a moment old.
struct CellArray {
  std::vector<ThreadCell> cells;
  const CellArray* outgrown = nullptr;
};

struct ThreadState {
  explicit ThreadState(std::uint32_t /*number*/) {}
  static void ThreadEnded() noexcept;

  std::atomic<CellArray*> array{nullptr};
};

constinit base::ThreadSlots<ThreadState> threads;
constinit thread_local ThreadState* this_thread_state __attribute__((tls_model("initial-exec"))) =
    nullptr;

void ThreadState::ThreadEnded() noexcept {
  this_thread_state = nullptr;
  this_thread_cells = {.cells = nullptr, .size = 0};
}

struct Slots {
  std::vector<std::uint64_t> live_ids;  // 0 where free
  std::vector<std::size_t> free;        // has room for all, so that releasing cannot fail
  std::uint64_t last_id = 0;
};

// Never destroyed: metrics with static lifetime may go at any point of exit.
Slots& TheSlots() STEPSCOPE_REQUIRES(MetricsMutex()) {
  static auto* const slots = new Slots;
  return *slots;
}

CellArray* Grown(const CellArray* old, std::size_t slot) {
  constexpr std::size_t kLeastCells = 64;
  auto* const array = new CellArray{
      .cells = std::vector<ThreadCell>(std::max(kLeastCells, std::bit_ceil(slot + 1))),
      .outgrown = old};
  for (std::size_t i = 0; old != nullptr && i < old->cells.size(); ++i) {
    array->cells[i].id = old->cells[i].id.load();
    array->cells[i].count = old->cells[i].count.load();
    array->cells[i].refused = old->cells[i].refused.load();
    array->cells[i].samples = old->cells[i].samples.load();
  }
  return array;
}

constinit base::Mutex metrics_mutex;

[[maybe_unused]] const bool kHandlesForks =
    base::HandleForks(base::ForkParticipant::kMetrics,
                      {.before = []() STEPSCOPE_UNCHECKED_LOCKING { metrics_mutex.lock(); },
                       .in_parent = []() STEPSCOPE_UNCHECKED_LOCKING { metrics_mutex.unlock(); },
                       .in_child = []() STEPSCOPE_UNCHECKED_LOCKING { metrics_mutex.unlock(); }});

}  // namespace

base::Mutex& MetricsMutex() { return metrics_mutex; }

SeriesKey AcquireSlot() {
  Slots& slots = TheSlots();
  if (slots.free.empty()) {
    slots.free.reserve(std::bit_ceil(slots.live_ids.size() + 1));
    slots.live_ids.push_back(0);
    slots.free.push_back(slots.live_ids.size() - 1);
  }
  const SeriesKey key{.slot = slots.free.back(), .id = ++slots.last_id};
  slots.free.pop_back();
  slots.live_ids[key.slot] = key.id;
  return key;
}

void ReleaseSlot(SeriesKey key) noexcept {
  if (!IsLive(key)) return;
  TheSlots().live_ids[key.slot] = 0;
  assert(TheSlots().free.size() < TheSlots().free.capacity());
  TheSlots().free.push_back(key.slot);
}

bool IsLive(SeriesKey key) noexcept {
  assert(key.id == 0 || key.slot < TheSlots().live_ids.size());
  return key.id != 0 && TheSlots().live_ids[key.slot] == key.id;
}

ThreadCell* TakeCell(SeriesKey key) noexcept {
  if (key.id == 0) return nullptr;
  if (this_thread_state == nullptr) this_thread_state = threads.Take();
  if (this_thread_state == nullptr) return nullptr;
  CellArray* array = this_thread_state->array;
  if (array == nullptr || key.slot >= array->cells.size()) {
    try {
      this_thread_state->array = array = Grown(array, key.slot);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }
  this_thread_cells = {.cells = array->cells.data(), .size = array->cells.size()};

  ThreadCell& cell = array->cells[key.slot];
  if (cell.id > key.id) return nullptr;
  if (cell.id < key.id) {
    cell.count = 0;
    cell.refused = 0;
    delete cell.samples.exchange(nullptr);
    cell.id = key.id;
  }
  return &cell;
}

void ForEachCell(SeriesKey key, const std::function<void(const ThreadCell&)>& visit) {
  threads.ForEach([&](const ThreadState& thread) {
    const CellArray* const array = thread.array;
    if (array != nullptr && key.slot < array->cells.size() && array->cells[key.slot].id == key.id) {
      visit(array->cells[key.slot]);
    }
  });
}

std::uint64_t SumOfCells(SeriesKey key, std::atomic<std::uint64_t> ThreadCell::* member) {
  std::uint64_t sum = 0;
  ForEachCell(key, [&](const ThreadCell& cell) { sum += cell.*member; });
  return sum;
}

}  // namespace stepscope::internal::monitoring
