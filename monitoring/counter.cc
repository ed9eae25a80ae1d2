
#include "base/mutex.h"
#include "monitoring/metric.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace internal::monitoring {
namespace {

std::int64_t Total(SeriesKey key) {
  return static_cast<std::int64_t>(SumOfCells(key, &ThreadCell::count));
}

struct CounterSeries final : Series {
  CounterSeries() {
    key = AcquireSlot();
    handle = CounterCell(key);
    cell = &handle;
  }
  [[nodiscard]] MetricSnapshot::Value Read() const override { return Total(key); }

  CounterCell handle;
};

class CounterMetric final : public Metric {
 public:
  using Metric::Metric;

 private:
  std::unique_ptr<Series> MakeSeries() override { return std::make_unique<CounterSeries>(); }
};

}  // namespace

void IncreaseSlowly(SeriesKey key, std::int64_t amount) noexcept {
  ThreadCell* const cell = TakeCell(key);
  if (cell == nullptr) return;
  if (amount < 0) {
    AddAsOnlyWriter(cell->refused, 1);
  } else {
    AddAsOnlyWriter(cell->count, static_cast<std::uint64_t>(amount));
  }
}

}  // namespace internal::monitoring

std::int64_t CounterCell::value() const {
  const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
  return internal::monitoring::IsLive(key_) ? internal::monitoring::Total(key_) : 0;
}

Counter::Counter(std::string name, std::string description, std::vector<std::string> label_names,
                 const MetricOptions& options)
    : LabelledMetric(
          std::make_shared<internal::monitoring::CounterMetric>(
              internal::monitoring::Describe(MetricKind::kCounter, std::move(name),
                                             std::move(description), std::move(label_names)),
              options.max_series),
          options.registry) {}

}  // namespace stepscope
