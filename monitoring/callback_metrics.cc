#include <new>

#include "base/forks.h"
#include "base/mutex.h"
#include "monitoring/metric.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope {
namespace {

class CallbackMetric final : public internal::monitoring::Metric {
 public:
  CallbackMetric(MetricKind kind, std::string name, std::string text, std::function<double()> read)
      : Metric(internal::monitoring::Describe(kind, std::move(name), std::move(text)), 1),
        read_(std::move(read)) {
    if (!read_) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the callback of metric '" + description().name + "' is empty");
    }
  }

  [[nodiscard]] MetricSnapshot Collect() const override {
    MetricSnapshot snapshot = description();
    RecoverFromFork();
    const internal::base::MutexLock lock(mutex_);
    try {
      if (read_) {
        const double value = read_();
        snapshot.series.emplace_back().value = value;
      }
    } catch (...) {
      ++failures_;
    }
    snapshot.refused = failures_;
    return snapshot;
  }

  void Begin() override {}

  void Retire() noexcept override {
    RecoverFromFork();
    const internal::base::MutexLock lock(mutex_);
    read_ = nullptr;
  }

 private:
  std::unique_ptr<internal::monitoring::Series> MakeSeries() override { return nullptr; }

  // A thread that did not survive a fork may have been in the callback, holding the mutex.
  void RecoverFromFork() const noexcept {
    const internal::base::MutexLock lock(internal::monitoring::MetricsMutex());
    if (std::exchange(forks_, internal::base::ForkCount()) != internal::base::ForkCount())
      new (&mutex_) internal::base::Mutex;
  }

  mutable std::uint32_t forks_ STEPSCOPE_GUARDED_BY(internal::monitoring::MetricsMutex()) =
      internal::base::ForkCount();
  mutable internal::base::Mutex mutex_;
  mutable std::uint64_t failures_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::function<double()> read_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace

CallbackGauge::CallbackGauge(std::string name, std::string description,
                             std::function<double()> read, const MetricOptions& options)
    : MetricBase(std::make_shared<CallbackMetric>(MetricKind::kGauge, std::move(name),
                                                  std::move(description), std::move(read)),
                 options.registry) {}

CallbackCounter::CallbackCounter(std::string name, std::string description,
                                 std::function<double()> read, const MetricOptions& options)
    : MetricBase(std::make_shared<CallbackMetric>(MetricKind::kCounter, std::move(name),
                                                  std::move(description), std::move(read)),
                 options.registry) {}

}  // namespace stepscope
