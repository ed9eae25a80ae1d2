#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "python/native/core.h"
#include "stepscope/metric_export.h"
#include "stepscope/monitoring.h"

namespace stepscope::internal::python {
namespace {

using Labels = std::vector<std::string>;

// Returns the class of its cells, each of which keeps the metric alive.
template <typename Metric, typename... Init>
auto BindMetric(nb::module_& module, const char* name, const char* cell_name) {
  using Cell = decltype(std::declval<Metric>().Cell());
  nb::class_<Cell> cell(module, cell_name);
  nb::class_<Metric>(module, name)
      .def(nb::init<std::string, std::string, Init..., Labels>())
      .def(
          "cell", [](const Metric& metric, const Labels& labels) { return metric.Cell(labels); },
          nb::keep_alive<0, 1>());
  return cell;
}

template <typename Value>
void Set(const GaugeCell<Value>& cell,
         const std::conditional_t<std::is_same_v<Value, bool>, nb::handle, Value>& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    if (!IsBool(value.ptr())) throw nb::type_error("a BoolGauge takes a bool");
    cell.Set(PyObject_IsTrue(value.ptr()) == 1);
  } else {
    cell.Set(value);
  }
}

template <typename Value>
void BindGauge(nb::module_& module, const char* name, const char* cell_name) {
  using Cell = GaugeCell<Value>;
  BindMetric<Gauge<Value>>(module, name, cell_name)
      .def("set", Set<Value>, nb::arg("value"))
      .def("value", [](const Cell& cell) {
        if constexpr (std::is_same_v<Value, std::string>) {
          return Text(cell.value());
        } else {
          return cell.value();
        }
      });
}

}  // namespace

void BindMetrics(nb::module_& module) {
  BindMetric<Counter>(module, "Counter", "CounterCell")
      .def(
          "increase_by",
          [](const CounterCell& cell, std::int64_t value) {
            cell.IncreaseBy(value);  // which counts a refusal
            if (value < 0) throw Error(ErrorCode::kInvalidArgument, "a counter cannot go down");
          },
          nb::arg("value"))
      .def("value", &CounterCell::value);
  BindGauge<std::int64_t>(module, "IntGauge", "IntGaugeCell");
  BindGauge<double>(module, "FloatGauge", "FloatGaugeCell");
  BindGauge<bool>(module, "BoolGauge", "BoolGaugeCell");
  BindGauge<std::string>(module, "StringGauge", "StringGaugeCell");

  nb::class_<Buckets>(module, "Buckets")
      .def(nb::init<std::vector<double>>())
      .def_prop_ro("limits", &Buckets::limits);
  module.def("exponential_buckets", ExponentialBuckets);
  nb::class_<Histogram>(module, "Histogram")
      .def_ro("min", &Histogram::min)
      .def_ro("max", &Histogram::max)
      .def_ro("num", &Histogram::num)
      .def_ro("sum", &Histogram::sum)
      .def_ro("sum_squares", &Histogram::sum_squares)
      .def_ro("bucket_limit", &Histogram::bucket_limit)
      .def_ro("bucket", &Histogram::bucket)
      .def("percentile", &Histogram::Percentile, nb::arg("percent"))
      .def("SerializeToString",
           [](const Histogram& histogram) { return Bytes(ToHistogramProto(histogram)); });
  BindMetric<Sampler, const Buckets&>(module, "Sampler", "SamplerCell")
      .def(
          "add",
          [](const SamplerCell& cell, double value) {
            cell.Add(value);
            if (std::isnan(value))
              throw Error(ErrorCode::kInvalidArgument, "a sample cannot be NaN");
          },
          nb::arg("value"))
      .def("value", &SamplerCell::value);

  module.def("metrics_json",
             [] { return Text(WithoutGil([] { return ToJson(CollectMetrics()); })); });
  module.def("metrics_prometheus",
             [] { return Text(WithoutGil([] { return ToPrometheusText(CollectMetrics()); })); });
}

}  // namespace stepscope::internal::python
