#include "profiler/write/step_feed.h"

#include <array>
#include <atomic>

namespace stepscope::internal::profiler {
namespace {

// `turn` is 0 while the rest is being written, and then one more than the step's place in the feed.
struct Entry {
  std::atomic<std::uint64_t> turn{0};
  std::atomic<const std::string*> name{nullptr};
  std::atomic<std::int64_t> number{0};
  std::atomic<std::int64_t> end_ns{0};
  std::atomic<std::int64_t> duration_ns{0};
};

constinit std::array<Entry, 1U << 16U> entries;  // takes no memory until somebody watches
constinit std::atomic<std::uint64_t> steps_fed{0};
constinit std::atomic<int> watchers{0};

}  // namespace

void FeedStep(const FinishedStep& step) noexcept {
  if (watchers.load(std::memory_order_relaxed) == 0) return;
  const std::uint64_t place = steps_fed++;
  Entry& entry = entries[place % entries.size()];
  entry.turn.store(0, std::memory_order_release);
  entry.name.store(step.name, std::memory_order_release);
  entry.number.store(step.number, std::memory_order_release);
  entry.end_ns.store(step.end_ns, std::memory_order_release);
  entry.duration_ns.store(step.duration_ns, std::memory_order_release);
  entry.turn.store(place + 1, std::memory_order_release);
}

StepWatcher::StepWatcher() : next_(steps_fed) { ++watchers; }

StepWatcher::~StepWatcher() { --watchers; }

std::vector<FinishedStep> StepWatcher::Take() {
  std::vector<FinishedStep> steps;
  const std::uint64_t end = steps_fed;
  if (end - next_ > entries.size()) {
    missed_ += end - entries.size() - next_;
    next_ = end - entries.size();
  }
  for (; next_ < end; ++next_) {
    const Entry& entry = entries[next_ % entries.size()];
    const std::uint64_t turn = entry.turn;
    // Its thread is still writing it. Wait for that until half the ring has filled up behind it.
    if (turn <= next_ && steps_fed - next_ < entries.size() / 2) break;
    const FinishedStep step{.name = entry.name,
                            .number = entry.number,
                            .end_ns = entry.end_ns,
                            .duration_ns = entry.duration_ns};
    if (turn == next_ + 1 && entry.turn == turn) {
      steps.push_back(step);
    } else {
      ++missed_;
    }
  }
  return steps;
}

}  // namespace stepscope::internal::profiler
