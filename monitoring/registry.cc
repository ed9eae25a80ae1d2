#include <algorithm>
#include <map>

#include "base/mutex.h"
#include "monitoring/metric.h"
#include "monitoring/names.h"
#include "monitoring/process_usage.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace internal::monitoring {
namespace {

// Every registry reports what its own metrics have lost, as two more counters.
MetricSnapshot RefusedMetric() {
  return Describe(MetricKind::kCounter, "/stepscope/metrics/refused",
                  "Negative increments, NaN samples and callbacks that threw.", {"metric"});
}

MetricSnapshot OverflowedMetric() {
  return Describe(MetricKind::kCounter, "/stepscope/metrics/overflowed",
                  "Look-ups of new label values after a metric had its most series.", {"metric"});
}

void AddLossMetric(MetricSnapshot loss, std::uint64_t MetricSnapshot::* count,
                   std::vector<MetricSnapshot>& metrics) {
  for (const MetricSnapshot& metric : metrics) {
    if (metric.*count == 0) continue;
    MetricSnapshot::Series& series = loss.series.emplace_back();
    series.labels = {metric.name};
    series.value = static_cast<std::int64_t>(metric.*count);
  }
  if (loss.series.empty()) return;
  metrics.insert(std::ranges::upper_bound(metrics, loss.name, {}, &MetricSnapshot::name),
                 std::move(loss));
}

}  // namespace

class Registry {
 public:
  Registry() {
    Claim(RefusedMetric());
    Claim(OverflowedMetric());
  }

  void Add(const std::shared_ptr<Metric>& metric) {
    const base::MutexLock lock(MetricsMutex());
    Claim(metric->description());
    metrics_.emplace(metric->description().name, metric);
  }

  void Remove(const Metric& metric) noexcept {
    const base::MutexLock lock(MetricsMutex());
    for (const std::string& exported : ExportedNames(metric.description())) owners_.erase(exported);
    metrics_.erase(metric.description().name);
  }

  [[nodiscard]] std::vector<MetricSnapshot> Collect() const {
    std::vector<std::shared_ptr<Metric>> metrics;
    {
      const base::MutexLock lock(MetricsMutex());
      for (const auto& [name, metric] : metrics_) metrics.push_back(metric);
    }
    std::vector<MetricSnapshot> snapshots;
    snapshots.reserve(metrics.size());
    for (const auto& metric : metrics) snapshots.push_back(metric->Collect());
    AddLossMetric(RefusedMetric(), &MetricSnapshot::refused, snapshots);
    AddLossMetric(OverflowedMetric(), &MetricSnapshot::overflowed, snapshots);
    return snapshots;
  }

 private:
  void Claim(const MetricSnapshot& metric) STEPSCOPE_REQUIRES(MetricsMutex()) {
    if (metrics_.contains(metric.name)) {
      throw Error(ErrorCode::kAlreadyExists, "there is already a metric '" + metric.name + "'");
    }
    const std::vector<std::string> names = ExportedNames(metric);
    for (const std::string& exported : names) {
      if (const auto owner = owners_.find(exported); owner != owners_.end()) {
        throw Error(ErrorCode::kAlreadyExists, "metric '" + metric.name + "' collides with '" +
                                                   owner->second + "': to Prometheus both are " +
                                                   exported);
      }
    }
    for (const std::string& exported : names) owners_.emplace(exported, metric.name);
  }

  std::map<std::string, std::shared_ptr<Metric>> metrics_ STEPSCOPE_GUARDED_BY(MetricsMutex());
  // The metric that each exported name belongs to.
  std::map<std::string, std::string> owners_ STEPSCOPE_GUARDED_BY(MetricsMutex());
};

namespace {

struct DefaultRegistry {
  MetricRegistry registry;
  MetricOptions options{.registry = registry};
  CallbackCounter cpu{"/process/cpu_seconds", "CPU time used, in user and system mode.",
                      ProcessCpuSeconds, options};
  CallbackGauge resident{"/process/resident_memory_bytes", "Memory in RAM.",
                         [] { return static_cast<double>(ReadProcessUsage().resident_bytes); },
                         options};
  CallbackGauge mapped{"/process/virtual_memory_bytes", "Address space in use.",
                       [] { return static_cast<double>(ReadProcessUsage().virtual_bytes); },
                       options};
  CallbackGauge threads{"/process/threads", "Threads in the process.",
                        [] { return static_cast<double>(ReadProcessUsage().threads); }, options};
};

}  // namespace
}  // namespace internal::monitoring

MetricRegistry::MetricRegistry() : registry_(std::make_shared<internal::monitoring::Registry>()) {}

const MetricRegistry& MetricRegistry::Default() {
  static const auto* const never_destroyed = new internal::monitoring::DefaultRegistry;
  return never_destroyed->registry;
}

std::vector<MetricSnapshot> MetricRegistry::Collect() const { return registry_->Collect(); }

namespace internal::monitoring {

MetricBase::MetricBase(std::shared_ptr<Metric> metric, const MetricRegistry& registry)
    : metric_(std::move(metric)), registry_(registry.registry_) {
  metric_->Begin();
  registry_->Add(metric_);
}

MetricBase::~MetricBase() {
  registry_->Remove(*metric_);
  metric_->Retire();
}

MetricSnapshot MetricBase::Collect() const { return metric_->Collect(); }

}  // namespace internal::monitoring
}  // namespace stepscope
