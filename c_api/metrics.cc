#include <cmath>
#include <utility>
#include <variant>
#include <vector>

#include "c_api/status.h"
#include "stepscope/metric_export.h"
#include "stepscope/monitoring.h"

// NOLINTBEGIN(readability-identifier-naming): C's names
struct stepscope_metric {
  std::variant<stepscope::Counter, stepscope::DoubleGauge, stepscope::Sampler> metric;
};

struct stepscope_cell {
  std::variant<stepscope::CounterCell, stepscope::GaugeCell<double>, stepscope::SamplerCell> cell;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using stepscope::CounterCell;
using stepscope::Error;
using stepscope::ErrorCode;
using stepscope::internal::c_api::BufferOf;
using stepscope::internal::c_api::Giving;
using stepscope::internal::c_api::Guarded;
using stepscope::internal::c_api::Required;
using GaugeCell = stepscope::GaugeCell<double>;

std::vector<std::string> Labels(const char* const* labels, size_t count) {
  std::vector<std::string> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i)
    all.emplace_back(Required(Required(labels, "the list of labels")[i], "a label"));
  return all;
}

template <typename Metric, typename... Rest>
stepscope_metric* NewMetric(const char* name, const char* description, const Rest&... rest) {
  return new stepscope_metric{decltype(stepscope_metric::metric)(
      std::in_place_type<Metric>, Required(name, "the name"),
      stepscope::internal::c_api::OrEmpty(description), rest...)};
}

template <typename Cell>
const Cell& CellIn(const stepscope_cell* cell) {
  const Cell* const wanted = std::get_if<Cell>(&Required(cell, "the cell")->cell);
  if (wanted == nullptr)
    throw Error(ErrorCode::kInvalidArgument, "the cell is of another kind of metric");
  return *wanted;
}

}  // namespace

stepscope_status stepscope_counter_create(const char* name, const char* description,
                                          const char* const* label_names, size_t label_count,
                                          stepscope_metric** metric) {
  return Giving(metric, [&] {
    return NewMetric<stepscope::Counter>(name, description, Labels(label_names, label_count));
  });
}

stepscope_status stepscope_gauge_create(const char* name, const char* description,
                                        const char* const* label_names, size_t label_count,
                                        stepscope_metric** metric) {
  return Giving(metric, [&] {
    return NewMetric<stepscope::DoubleGauge>(name, description, Labels(label_names, label_count));
  });
}

stepscope_status stepscope_sampler_create(const char* name, const char* description,
                                          const double* limits, size_t limit_count,
                                          const char* const* label_names, size_t label_count,
                                          stepscope_metric** metric) {
  return Giving(metric, [&] {
    Required(limits, "the list of limits");
    const stepscope::Buckets buckets(std::vector(limits, limits + limit_count));
    return NewMetric<stepscope::Sampler>(name, description, buckets,
                                         Labels(label_names, label_count));
  });
}

void stepscope_metric_free(stepscope_metric* metric) { delete metric; }

stepscope_status stepscope_metric_cell(const stepscope_metric* metric, const char* const* labels,
                                       size_t label_count, stepscope_cell** cell) {
  return Giving(cell, [&] {
    return std::visit(
        [&](const auto& kind) {
          return new stepscope_cell{kind.Cell(Labels(labels, label_count))};
        },
        Required(metric, "the metric")->metric);
  });
}

void stepscope_cell_free(stepscope_cell* cell) { delete cell; }

stepscope_status stepscope_counter_increase(const stepscope_cell* cell, int64_t amount) {
  return Guarded([&] {
    CellIn<CounterCell>(cell).IncreaseBy(amount);  // which counts a refusal
    if (amount < 0) throw Error(ErrorCode::kInvalidArgument, "a counter cannot go down");
  });
}

stepscope_status stepscope_gauge_set(const stepscope_cell* cell, double value) {
  return Guarded([&] { CellIn<GaugeCell>(cell).Set(value); });
}

stepscope_status stepscope_sampler_add(const stepscope_cell* cell, double sample) {
  return Guarded([&] {
    CellIn<stepscope::SamplerCell>(cell).Add(sample);
    if (std::isnan(sample)) throw Error(ErrorCode::kInvalidArgument, "a sample cannot be NaN");
  });
}

stepscope_status stepscope_counter_value(const stepscope_cell* cell, int64_t* value) {
  return Giving(value, [&] { return CellIn<CounterCell>(cell).value(); });
}

stepscope_status stepscope_gauge_value(const stepscope_cell* cell, double* value) {
  return Giving(value, [&] { return CellIn<GaugeCell>(cell).value(); });
}

stepscope_status stepscope_metrics_prometheus(stepscope_buffer* text) {
  return Giving(text,
                [] { return BufferOf(stepscope::ToPrometheusText(stepscope::CollectMetrics())); });
}

stepscope_status stepscope_metrics_json(stepscope_buffer* text) {
  return Giving(text, [] { return BufferOf(stepscope::ToJson(stepscope::CollectMetrics())); });
}
