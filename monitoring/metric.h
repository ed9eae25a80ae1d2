#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "monitoring/thread_cells.h"
#include "stepscope/metric_cells.h"
#include "stepscope/metric_snapshot.h"

namespace stepscope::internal::monitoring {

/// A metric with no series and no counts: what it is called, and what kind it is.
inline MetricSnapshot Describe(MetricKind kind, std::string name, std::string description,
                               std::vector<std::string> label_names = {}) {
  return {.name = std::move(name),
          .description = std::move(description),
          .kind = kind,
          .label_names = std::move(label_names),
          .series = {}};
}

/// The series of one combination of label values. It lives as long as its metric.
struct Series {
  Series() = default;
  Series(const Series&) = delete;
  Series& operator=(const Series&) = delete;
  virtual ~Series() = default;

  [[nodiscard]] virtual MetricSnapshot::Value Read() const = 0;

  std::vector<std::string> labels;
  std::uint64_t hash = 0;
  const void* cell = nullptr;  ///< The handle that look-ups copy.
  SeriesKey key;               ///< Only for series that live in threads' cells.
};

/// The table of a metric's series. Finding one takes no lock; adding one takes MetricsMutex().
class Metric {
 public:
  /// Throws Error if a name is not valid.
  Metric(MetricSnapshot description, std::size_t max_series);
  Metric(const Metric&) = delete;
  Metric& operator=(const Metric&) = delete;
  virtual ~Metric();

  [[nodiscard]] const MetricSnapshot& description() const noexcept { return description_; }

  /// Adds the series if it is new. Throws Error if the number of labels is wrong.
  Series& Find(std::span<const std::string_view> labels);

  [[nodiscard]] virtual MetricSnapshot Collect() const;

  /// Called once before it is registered. The only series of a metric without labels is there from
  /// the start, so that its rate begins at 0.
  virtual void Begin() {
    if (description_.label_names.empty()) Find({});
  }

  /// Called when the user's object goes. A collection that is under way may keep this one a while.
  virtual void Retire() noexcept {}

 private:
  // Open addressing, at most half full. An outgrown index is kept for look-ups that are in it.
  struct Index {
    explicit Index(unsigned bits) : shift(64 - bits), places(std::size_t{1} << bits) {}
    void Insert(Series& series) noexcept;

    unsigned shift;
    std::vector<std::atomic<Series*>> places;
  };

  virtual std::unique_ptr<Series> MakeSeries() STEPSCOPE_REQUIRES(MetricsMutex()) = 0;

  [[nodiscard]] Series* Search(std::span<const std::string_view> labels) const noexcept;
  Series& FindSlowly(std::span<const std::string_view> labels);
  Series& Add(std::span<const std::string_view> labels) STEPSCOPE_REQUIRES(MetricsMutex());

  MetricSnapshot description_;
  std::size_t max_series_;
  std::atomic<Index*> index_{nullptr};
  std::atomic<Series*> overflow_{nullptr};
  std::atomic<std::uint64_t> overflowed_{0};
  std::vector<std::unique_ptr<Index>> indexes_ STEPSCOPE_GUARDED_BY(MetricsMutex());
  std::vector<std::unique_ptr<Series>> series_ STEPSCOPE_GUARDED_BY(MetricsMutex());
};

}  // namespace stepscope::internal::monitoring
