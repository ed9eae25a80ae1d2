#include <string>

#include "base/overloaded.h"
#include "exporters/json_writer.h"
#include "stepscope/metric_export.h"

namespace stepscope {
namespace {

using internal::exporters::JsonWriter;

void WriteHistogram(JsonWriter& out, const Histogram& histogram) {
  out.Raw(R"({"num":)").Integer(histogram.num).Raw(R"(,"sum":)").Double(histogram.sum);
  out.Raw(R"(,"sum_squares":)").Double(histogram.sum_squares);
  if (histogram.num > 0) {
    out.Raw(R"(,"min":)").Double(histogram.min).Raw(R"(,"max":)").Double(histogram.max);
    for (const int percent : {50, 90, 99}) {
      out.Raw(",\"p").Integer(percent).Raw("\":").Double(histogram.Percentile(percent));
    }
  }
  out.Raw(R"(,"bucket_limit":)");
  out.List(histogram.bucket_limit, [&](double limit) { out.Double(limit); });
  out.Raw(R"(,"bucket":)");
  out.List(histogram.bucket, [&](std::uint64_t count) { out.Integer(count); });
  out.Raw("}");
}

void WriteSeries(JsonWriter& out, const MetricSnapshot& metric,
                 const MetricSnapshot::Series& series) {
  out.Raw(R"({"labels":{)");
  for (std::size_t i = 0; i < series.labels.size(); ++i) {
    out.Raw(i == 0 ? "" : ",").String(metric.label_names.at(i)).Raw(":").String(series.labels[i]);
  }
  out.Raw(R"(},"value":)");
  std::visit(
      internal::base::Overloaded{[&](std::int64_t value) { out.Integer(value); },
                                 [&](double value) { out.Double(value); },
                                 [&](bool value) { out.Raw(value ? "true" : "false"); },
                                 [&](const std::string& value) { out.String(value); },
                                 [&](const Histogram& value) { WriteHistogram(out, value); }},
      series.value);
  out.Raw("}");
}

std::string_view KindName(MetricKind kind) {
  if (kind == MetricKind::kCounter) return "counter";
  return kind == MetricKind::kSampler ? "sampler" : "gauge";
}

}  // namespace

std::string ToJson(const std::vector<MetricSnapshot>& metrics) {
  std::string text;
  internal::base::StringSink sink(text);
  JsonWriter out(sink);
  out.Raw(R"({"metrics":)");
  out.List(metrics, [&](const MetricSnapshot& metric) {
    out.Raw("\n{\"name\":").String(metric.name).Raw(R"(,"kind":)").String(KindName(metric.kind));
    out.Raw(R"(,"description":)").String(metric.description);
    out.Raw(R"(,"refused":)").Integer(metric.refused);
    out.Raw(R"(,"overflowed":)").Integer(metric.overflowed).Raw(R"(,"series":)");
    out.List(metric.series, [&](const auto& series) { WriteSeries(out, metric, series); });
    out.Raw("}");
  });
  out.Raw("}\n").Flush();
  return text;
}

}  // namespace stepscope
