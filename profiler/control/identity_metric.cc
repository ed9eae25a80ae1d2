// The info metric: a gauge that is always 1, whose labels say who this process is. A query joins it
// to any other series of the same target to get that series' rank.
#include <memory>
#include <string>

#include "base/host.h"
#include "base/text.h"
#include "monitoring/metric.h"
#include "profiler/control/identity.h"
#include "stepscope/monitoring.h"

namespace stepscope::internal::profiler {
namespace {

// The labels are read at each collection, since the identity can change. Prometheus keeps the label
// `job` for itself.
class IdentityMetric final : public monitoring::Metric {
 public:
  IdentityMetric()
      : Metric(monitoring::Describe(MetricKind::kGauge, "/stepscope/identity/info",
                                    "The job and rank that this process is of.",
                                    {"job_id", "attempt", "rank", "world_size", "host"}),
               1) {}

  [[nodiscard]] MetricSnapshot Collect() const override {
    const auto label = [](std::optional<std::int64_t> number) {
      return number ? std::to_string(*number) : "";
    };
    const Identity identity = KnownIdentity();
    MetricSnapshot snapshot = description();
    snapshot.series.push_back(
        {.labels = {base::ToValidUtf8(identity.job), label(identity.attempt), label(identity.rank),
                    label(identity.world_size), base::ToValidUtf8(base::HostName())},
         .value = std::int64_t{1}});
    return snapshot;
  }

 private:
  std::unique_ptr<monitoring::Series> MakeSeries() override { return nullptr; }
};

struct RegisteredIdentityMetric : monitoring::MetricBase {
  RegisteredIdentityMetric()
      : MetricBase(std::make_shared<IdentityMetric>(), MetricRegistry::Default()) {}
};

// It is never destroyed. `used` keeps the pointer, so that leak checkers find it.
[[gnu::used]] const auto* const kIdentityMetric = new RegisteredIdentityMetric;

}  // namespace
}  // namespace stepscope::internal::profiler
