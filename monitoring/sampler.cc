#include <algorithm>
#include <cassert>
#include <cmath>
#include <map>
#include <new>
#include <set>

#include "base/mutex.h"
#include "base/text.h"
#include "monitoring/metric.h"
#include "monitoring/names.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace internal::monitoring {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// Handles may outlive their metric, so each distinct list of limits is kept for good.
const std::vector<double>& KeptForGood(const std::vector<double>& limits) {
  static auto* const kept = new std::set<std::vector<double>>;
  const base::MutexLock lock(MetricsMutex());
  return *kept->insert(limits).first;
}

// The first limit that is not below `sample`, or else the last. It compiles to conditional moves:
// which way a search for a random sample turns cannot be predicted.
std::size_t LimitFor(const std::vector<double>& limits, double sample) noexcept {
  assert(!limits.empty());
  std::size_t first = 0;
  for (std::size_t count = limits.size(); count > 1;) {
    const std::size_t half = count / 2;
    first = limits[first + half - 1] < sample ? first + half : first;
    count -= half;
  }
  return first;
}

[[gnu::always_inline]] inline void Record(ThreadSamples& samples, const std::vector<double>& limits,
                                          double sample) noexcept {
  if (sample < samples.min.load(kRelaxed)) samples.min.store(sample, kRelaxed);
  if (sample > samples.max.load(kRelaxed)) samples.max.store(sample, kRelaxed);
  samples.sum.store(samples.sum.load(kRelaxed) + sample, kRelaxed);
  samples.sum_squares.store(samples.sum_squares.load(kRelaxed) + (sample * sample), kRelaxed);
  const std::size_t limit = LimitFor(limits, sample);
  AddAsOnlyWriter(samples.counts[(2 * limit) + (sample >= limits[limit] ? 1 : 0)], 1);
}

[[gnu::noinline]] void RecordSlowly(SeriesKey key, const std::vector<double>* limits,
                                    double sample) noexcept {
  ThreadCell* const cell = TakeCell(key);
  if (cell == nullptr) return;
  try {
    if (!std::isnan(sample)) {
      if (cell->samples == nullptr) cell->samples = new ThreadSamples(limits->size());
      Record(*cell->samples, *limits, sample);
      return;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): counted below
  }
  AddAsOnlyWriter(cell->refused, 1);
}

Histogram Empty(const std::vector<double>& limits) {
  Histogram histogram;
  histogram.bucket_limit = limits;
  histogram.bucket.resize(limits.size());
  histogram.on_limit.resize(limits.size());
  return histogram;
}

Histogram Summed(SeriesKey key, const std::vector<double>& limits) {
  Histogram total = Empty(limits);
  const std::size_t last = limits.size() - 1;
  ForEachCell(key, [&](const ThreadCell& cell) {
    const ThreadSamples* const samples = cell.samples;
    if (samples == nullptr) return;
    for (std::size_t i = 0; i <= last; ++i) {
      const std::uint64_t below = samples->counts[2 * i];
      const std::uint64_t on = samples->counts[(2 * i) + 1];
      total.bucket[i] += below;
      total.bucket[std::min(i + 1, last)] += on;
      if (i < last) total.on_limit[i] += on;
      total.num += below + on;
    }
    total.min = std::min(total.min, samples->min.load());
    total.max = std::max(total.max, samples->max.load());
    total.sum += samples->sum;
    total.sum_squares += samples->sum_squares;
  });
  return total;
}

struct SamplerSeries final : Series {
  explicit SamplerSeries(const std::vector<double>& kept_limits) : limits(&kept_limits) {
    key = AcquireSlot();
    handle = SamplerCell(key, kept_limits);
    cell = &handle;
  }

  [[nodiscard]] MetricSnapshot::Value Read() const override {
    Histogram histogram = Summed(key, *limits);
    const base::MutexLock lock(MetricsMutex());
    for (const auto& [limit, exemplar] : exemplars) histogram.exemplars.push_back(exemplar);
    return histogram;
  }

  const std::vector<double>* limits;
  SamplerCell handle;
  std::map<std::size_t, Exemplar> exemplars STEPSCOPE_GUARDED_BY(MetricsMutex());  // by LimitFor()
};

class SamplerMetric final : public Metric {
 public:
  SamplerMetric(MetricSnapshot described, std::size_t max_series, const Buckets& buckets)
      : Metric(std::move(described), max_series), limits_(&KeptForGood(buckets.limits())) {}

 private:
  std::unique_ptr<Series> MakeSeries() override {
    return std::make_unique<SamplerSeries>(*limits_);
  }

  const std::vector<double>* limits_;
};

void CheckExemplar(Exemplar& exemplar) {
  constexpr std::size_t kMostCharacters = 128;
  std::size_t characters = 0;
  for (auto& [name, value] : exemplar.labels) {
    CheckLabelName(name, "an exemplar");
    value = base::ToValidUtf8(value);
    characters += name.size() + base::CountCodePoints(value);
  }
  if (characters > kMostCharacters || std::isnan(exemplar.value)) {
    throw Error(ErrorCode::kInvalidArgument,
                "an exemplar needs a value that is a number, and labels of at most 128 characters");
  }
}

}  // namespace
}  // namespace internal::monitoring

void SamplerCell::Add(double sample) const noexcept {
  internal::monitoring::ThreadSamples* const samples =
      internal::monitoring::ThreadHasCell(key_)
          ? internal::monitoring::this_thread_cells.cells[key_.slot].samples.load(
                internal::monitoring::kRelaxed)
          : nullptr;
  if (samples == nullptr || std::isnan(sample)) [[unlikely]] {
    internal::monitoring::RecordSlowly(key_, limits_, sample);
  } else {
    internal::monitoring::Record(*samples, *limits_, sample);
  }
}

Histogram SamplerCell::value() const {
  if (limits_ == nullptr) return {};
  const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
  return internal::monitoring::IsLive(key_) ? internal::monitoring::Summed(key_, *limits_)
                                            : internal::monitoring::Empty(*limits_);
}

Sampler::Sampler(std::string name, std::string description, const Buckets& buckets,
                 std::vector<std::string> label_names, const MetricOptions& options)
    : LabelledMetric(
          std::make_shared<internal::monitoring::SamplerMetric>(
              internal::monitoring::Describe(MetricKind::kSampler, std::move(name),
                                             std::move(description), std::move(label_names)),
              options.max_series, buckets),
          options.registry) {}

void Sampler::SetExemplar(const std::vector<std::string>& labels, Exemplar exemplar) const {
  internal::monitoring::CheckExemplar(exemplar);
  const std::vector<std::string_view> views(labels.begin(), labels.end());
  auto& series = static_cast<internal::monitoring::SamplerSeries&>(metric().Find(views));
  const std::size_t limit = internal::monitoring::LimitFor(*series.limits, exemplar.value);
  const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
  series.exemplars.insert_or_assign(limit, std::move(exemplar));
}

}  // namespace stepscope
