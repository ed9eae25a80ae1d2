// The handles that metrics are updated through. monitoring.h hands them out and has the rules.
// A default-constructed one belongs to no metric.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/metric_snapshot.h"

namespace stepscope {
namespace internal::monitoring {

/// Where a series lies in every thread's cells. Slots are reused, each time with a higher id.
struct SeriesKey {
  std::size_t slot = std::numeric_limits<std::size_t>::max();
  std::uint64_t id = 0;
};

struct ThreadSamples;

/// One thread's part of one series. Only that thread writes it.
struct ThreadCell {
  std::atomic<std::uint64_t> id{0};
  std::atomic<std::uint64_t> count{0};
  std::atomic<std::uint64_t> refused{0};
  std::atomic<ThreadSamples*> samples{nullptr};
};

struct ThreadCells {
  ThreadCell* cells;
  std::size_t size;
};

/// `__thread` promises that there is no initialiser to call on each use.
STEPSCOPE_API extern __thread ThreadCells this_thread_cells
    __attribute__((tls_model("initial-exec")));

inline bool ThreadHasCell(SeriesKey key) noexcept {
  return key.slot < this_thread_cells.size &&
         this_thread_cells.cells[key.slot].id.load(std::memory_order_relaxed) == key.id;
}

/// An addition with no bus lock, for a word that has one writer.
inline void AddAsOnlyWriter(std::atomic<std::uint64_t>& word, std::uint64_t amount) noexcept {
  word.store(word.load(std::memory_order_relaxed) + amount, std::memory_order_release);
}

STEPSCOPE_API void IncreaseSlowly(SeriesKey key, std::int64_t amount) noexcept;

}  // namespace internal::monitoring

class STEPSCOPE_API CounterCell {
 public:
  CounterCell() noexcept = default;
  explicit CounterCell(internal::monitoring::SeriesKey key) noexcept : key_(key) {}

  /// A negative amount is refused, and counted.
  void IncreaseBy(std::int64_t amount) const noexcept {
    if (__builtin_expect(
            static_cast<long>(amount >= 0 && internal::monitoring::ThreadHasCell(key_)), 1) != 0) {
      internal::monitoring::AddAsOnlyWriter(
          internal::monitoring::this_thread_cells.cells[key_.slot].count,
          static_cast<std::uint64_t>(amount));
    } else {
      internal::monitoring::IncreaseSlowly(key_, amount);
    }
  }

  /// The sum over all threads, ended ones included. 0 once the metric is gone.
  [[nodiscard]] std::int64_t value() const;

 private:
  internal::monitoring::SeriesKey key_;
};

class STEPSCOPE_API SamplerCell {
 public:
  SamplerCell() noexcept = default;
  SamplerCell(internal::monitoring::SeriesKey key, const std::vector<double>& limits) noexcept
      : key_(key), limits_(&limits) {}

  /// NaN is refused, and counted.
  void Add(double sample) const noexcept;

  /// The samples of all threads, ended ones included. Empty once the metric is gone.
  [[nodiscard]] Histogram value() const;

 private:
  internal::monitoring::SeriesKey key_;
  const std::vector<double>* limits_ = nullptr;  // never freed
};

/// All threads share one value, which starts as zero.
template <typename Value>
class GaugeCell {
 public:
  void Set(Value value) const noexcept { value_->store(value, std::memory_order_relaxed); }

  /// Adds `change`, which may be negative, in one atomic step.
  template <typename Number = Value, std::enable_if_t<!std::is_same_v<Number, bool>, bool> = true>
  void Add(std::common_type_t<Number> change) const noexcept {
    if constexpr (std::is_integral_v<Value>) {
      value_->fetch_add(change, std::memory_order_relaxed);
    } else {
      Value seen = value();
      while (!value_->compare_exchange_weak(seen, seen + change, std::memory_order_relaxed)) {
      }
    }
  }

  [[nodiscard]] Value value() const noexcept { return value_->load(std::memory_order_relaxed); }

 private:
  std::shared_ptr<std::atomic<Value>> value_ = std::make_shared<std::atomic<Value>>(Value{});
};

/// Unlike the other cells, it takes a short lock.
template <>
class STEPSCOPE_API GaugeCell<std::string> {
 public:
  void Set(std::string_view value) const noexcept;
  [[nodiscard]] std::string value() const;

 private:
  std::shared_ptr<std::string> value_ = std::make_shared<std::string>();
};

}  // namespace stepscope
