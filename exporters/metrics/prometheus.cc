// Prometheus's text format and OpenMetrics, which differ in a few lines.
#include <cmath>
#include <string>

#include "base/overloaded.h"
#include "base/text.h"
#include "monitoring/names.h"
#include "stepscope/metric_export.h"

namespace stepscope {
namespace {

std::string Number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  return internal::base::ToDecimal(value);
}

std::string Escaped(std::string_view text, bool quotes_too = true) {
  std::string escaped;
  for (const char c : internal::base::ToValidUtf8(text)) {
    if (c == '\n') {
      escaped += "\\n";
    } else if (c == '\0') {
      escaped += "\u2400";  // the symbol for NUL: Prometheus's parsers take the byte for the end
    } else {
      if (c == '\\' || (c == '"' && quotes_too)) escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

// `labels`, with one more.
std::string With(const std::string& labels, std::string_view name, std::string_view value) {
  return labels + (labels.empty() ? "" : ",") + std::string(name) + "=\"" + Escaped(value) + "\"";
}

class Writer {
 public:
  explicit Writer(bool open_metrics) : open_metrics_(open_metrics) {}

  std::string Write(const std::vector<MetricSnapshot>& metrics) && {
    for (const MetricSnapshot& metric : metrics) WriteMetric(metric);
    if (open_metrics_) text_ += "# EOF\n";
    return std::move(text_);
  }

 private:
  void WriteMetric(const MetricSnapshot& metric) {
    const std::string family = internal::monitoring::FamilyName(metric);
    const bool counter = metric.kind == MetricKind::kCounter;
    const std::string name = counter ? family + "_total" : family;
    const std::string& heading = open_metrics_ ? family : name;
    const std::string& help = metric.description.empty() ? metric.name : metric.description;
    text_ += "# HELP " + heading + " " + Escaped(help, open_metrics_) + "\n# TYPE " + heading;
    text_ += counter                               ? " counter\n"
             : metric.kind == MetricKind::kSampler ? " histogram\n"
                                                   : " gauge\n";

    for (const MetricSnapshot::Series& series : metric.series) {
      std::string labels;
      for (std::size_t i = 0; i < series.labels.size(); ++i) {
        labels = With(labels, metric.label_names.at(i), series.labels[i]);
      }
      std::visit(internal::base::Overloaded{
                     [&](std::int64_t value) { Line(name, labels, std::to_string(value)); },
                     [&](double value) { Line(name, labels, Number(value)); },
                     [&](bool value) { Line(name, labels, value ? "1" : "0"); },
                     [&](const std::string& text) {
                       Line(name, With(labels, internal::monitoring::kStringValueLabel, text), "1");
                     },
                     [&](const Histogram& histogram) { WriteHistogram(name, labels, histogram); }},
                 series.value);
    }
  }

  // Here a bucket includes its limit, so it also takes the samples that lie exactly on that.
  void WriteHistogram(const std::string& name, const std::string& labels, const Histogram& value) {
    std::uint64_t below = 0;
    auto exemplar = value.exemplars.begin();
    for (std::size_t i = 0; i < value.bucket.size(); ++i) {
      const bool last = i + 1 == value.bucket.size();
      const double limit = last ? INFINITY : value.bucket_limit.at(i);
      below += value.bucket[i];
      std::string count =
          std::to_string(below + (i < value.on_limit.size() ? value.on_limit[i] : 0));
      if (open_metrics_ && exemplar != value.exemplars.end() && exemplar->value <= limit) {
        count += ExemplarText(*exemplar++);
      }
      Line(name + "_bucket", With(labels, "le", Number(limit)), count);
    }
    Line(name + "_sum", labels, Number(value.sum));
    Line(name + "_count", labels, std::to_string(value.num));
  }

  static std::string ExemplarText(const Exemplar& exemplar) {
    std::string labels;
    for (const auto& [name, value] : exemplar.labels) labels = With(labels, name, value);
    const std::int64_t millis = exemplar.unix_ns / 1'000'000;
    return " # {" + labels + "} " + Number(exemplar.value) +
           (millis == 0 ? "" : " " + Number(static_cast<double>(millis) / 1e3));
  }

  void Line(const std::string& name, const std::string& labels, const std::string& value) {
    text_ += name + (labels.empty() ? " " : "{" + labels + "} ") + value + "\n";
  }

  bool open_metrics_;
  std::string text_;
};

}  // namespace

std::string ToPrometheusText(const std::vector<MetricSnapshot>& metrics) {
  return Writer(false).Write(metrics);
}

std::string ToOpenMetrics(const std::vector<MetricSnapshot>& metrics) {
  return Writer(true).Write(metrics);
}

}  // namespace stepscope
