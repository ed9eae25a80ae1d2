// Metrics: numbers about a live process, kept whether or not a trace is being recorded.
//
//     stepscope::Counter requests("/app/requests", "Requests served.", {"route"});
//     auto predict = requests.Cell({"/predict"});
//     predict.IncreaseBy(1);
//
// A metric is registered for as long as its object lives. Constructors and Cell() throw Error;
// updates never throw. Everything may be used from any thread. A cell is a handle to one series:
// copy it, keep it, share it. Once its metric is gone, updating it does no harm and has no effect.
//
// A name is made of letters, digits and `_/.:-`. It must differ from the registry's other names
// even as Prometheus spells them. Label names are identifiers.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/error.h"
#include "stepscope/metric_cells.h"
#include "stepscope/metric_snapshot.h"

namespace stepscope {

namespace internal::monitoring {
class Metric;
class MetricBase;
class Registry;
}  // namespace internal::monitoring

/// A set of metrics whose names do not collide. Copies are the same set.
class STEPSCOPE_API MetricRegistry {
 public:
  /// A new, empty one.
  MetricRegistry();

  /// The one that metrics join unless told otherwise, and that holds the built-in metrics.
  static const MetricRegistry& Default();

  /// The values of all its metrics, by name. It makes no update wait.
  [[nodiscard]] std::vector<MetricSnapshot> Collect() const;

 private:
  friend class internal::monitoring::MetricBase;
  std::shared_ptr<internal::monitoring::Registry> registry_;
};

struct MetricOptions {
  /// Past this many series, look-ups of new label values share one more series, whose labels are
  /// all "(overflow)", and are counted. Totals stay right.
  std::size_t max_series = 10'000;
  MetricRegistry registry = MetricRegistry::Default();
};

/// The upper limits of a sampler's buckets.
class STEPSCOPE_API Buckets {
 public:
  /// Throws Error unless there are 1 to 10,000 finite limits that strictly increase. One more
  /// bucket takes all that lies above them.
  explicit Buckets(std::vector<double> limits);

  /// With the largest double at the end.
  [[nodiscard]] const std::vector<double>& limits() const noexcept { return limits_; }

 private:
  std::vector<double> limits_;
};

/// The `count` limits scale, scale * growth, scale * growth * growth and so on.
STEPSCOPE_API Buckets ExponentialBuckets(double scale, double growth, int count);

inline Buckets ExplicitBuckets(std::vector<double> limits) { return Buckets(std::move(limits)); }

namespace internal::monitoring {

/// What all metrics share. Its public members, and LabelledMetric's, are theirs.
class STEPSCOPE_API MetricBase {
 public:
  MetricBase(const MetricBase&) = delete;
  MetricBase& operator=(const MetricBase&) = delete;

  [[nodiscard]] MetricSnapshot Collect() const;

 protected:
  MetricBase(std::shared_ptr<Metric> metric, const MetricRegistry& registry);
  ~MetricBase();

  [[nodiscard]] Metric& metric() const noexcept { return *metric_; }

 private:
  std::shared_ptr<Metric> metric_;
  std::shared_ptr<Registry> registry_;
};

/// Finds or adds a series, and returns the cell that it holds.
STEPSCOPE_API const void* FindCell(Metric& metric, const std::string_view* labels,
                                   std::size_t count);

/// A metric with a series for each combination of label values.
template <typename CellType>
class LabelledMetric : public MetricBase {
 public:
  /// The series with these label values, which starts at its first look-up. Finding one that
  /// exists takes no lock. Throws Error if there is not one value for each label.
  // NOLINTNEXTLINE(modernize-use-nodiscard): a look-up alone starts a series at zero
  CellType Cell(std::initializer_list<std::string_view> labels = {}) const {
    return Find(labels.begin(), labels.size());
  }
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  CellType Cell(const std::vector<std::string>& labels) const {
    const std::vector<std::string_view> views(labels.begin(), labels.end());
    return Find(views.data(), views.size());
  }

 protected:
  using MetricBase::MetricBase;

 private:
  [[nodiscard]] CellType Find(const std::string_view* labels, std::size_t count) const {
    return *static_cast<const CellType*>(FindCell(metric(), labels, count));
  }
};

}  // namespace internal::monitoring

/// A total that only grows.
class STEPSCOPE_API Counter : public internal::monitoring::LabelledMetric<CounterCell> {
 public:
  Counter(std::string name, std::string description, std::vector<std::string> label_names = {},
          const MetricOptions& options = {});
};

/// A value that is set. Use it by the four names below.
template <typename Value>
class STEPSCOPE_API Gauge : public internal::monitoring::LabelledMetric<GaugeCell<Value>> {
 public:
  Gauge(std::string name, std::string description, std::vector<std::string> label_names = {},
        const MetricOptions& options = {});
};
using IntGauge = Gauge<std::int64_t>;
using DoubleGauge = Gauge<double>;
using BoolGauge = Gauge<bool>;
using StringGauge = Gauge<std::string>;

/// A gauge whose value is asked for whenever metrics are collected, on the collecting thread, one
/// call at a time. If `read` throws, the value is left out and counted as refused. The destructor
/// waits for a call in progress.
class STEPSCOPE_API CallbackGauge : public internal::monitoring::MetricBase {
 public:
  CallbackGauge(std::string name, std::string description, std::function<double()> read,
                const MetricOptions& options = {});
};

/// The same for a total that is kept elsewhere.
class STEPSCOPE_API CallbackCounter : public internal::monitoring::MetricBase {
 public:
  CallbackCounter(std::string name, std::string description, std::function<double()> read,
                  const MetricOptions& options = {});
};

/// A distribution of samples.
class STEPSCOPE_API Sampler : public internal::monitoring::LabelledMetric<SamplerCell> {
 public:
  Sampler(std::string name, std::string description, const Buckets& buckets,
          std::vector<std::string> label_names = {}, const MetricOptions& options = {});

  /// Makes `exemplar` stand for its bucket in a series. It adds no sample. Throws Error if its
  /// labels take more than the 128 characters that OpenMetrics allows.
  void SetExemplar(const std::vector<std::string>& labels, Exemplar exemplar) const;
};

/// The values of the default registry's metrics.
inline std::vector<MetricSnapshot> CollectMetrics() { return MetricRegistry::Default().Collect(); }

}  // namespace stepscope
