#include <new>

#include "base/mutex.h"
#include "monitoring/metric.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace {

template <typename Value>
struct GaugeSeries final : internal::monitoring::Series {
  GaugeSeries() { cell = &handle; }
  [[nodiscard]] MetricSnapshot::Value Read() const override { return handle.value(); }

  GaugeCell<Value> handle;
};

template <typename Value>
class GaugeMetric final : public internal::monitoring::Metric {
 public:
  using Metric::Metric;

 private:
  std::unique_ptr<internal::monitoring::Series> MakeSeries() override {
    return std::make_unique<GaugeSeries<Value>>();
  }
};

template <typename Value>
constexpr MetricKind kKindOf =
    std::is_same_v<Value, std::string> ? MetricKind::kStringGauge : MetricKind::kGauge;

}  // namespace

void GaugeCell<std::string>::Set(std::string_view value) const noexcept {
  std::string copy;
  try {
    copy = value;
  } catch (const std::bad_alloc&) {
    copy = "(no memory)";  // short enough to need none
  }
  const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
  value_->swap(copy);
}

std::string GaugeCell<std::string>::value() const {
  const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
  return *value_;
}

template <typename Value>
Gauge<Value>::Gauge(std::string name, std::string description, std::vector<std::string> label_names,
                    const MetricOptions& options)
    : internal::monitoring::LabelledMetric<GaugeCell<Value>>(
          std::make_shared<GaugeMetric<Value>>(
              internal::monitoring::Describe(kKindOf<Value>, std::move(name),
                                             std::move(description), std::move(label_names)),
              options.max_series),
          options.registry) {}

template class Gauge<std::int64_t>;
template class Gauge<double>;
template class Gauge<bool>;
template class Gauge<std::string>;

}  // namespace stepscope
