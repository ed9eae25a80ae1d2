#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include <protozero/pbf_writer.hpp>

#include "base/clock.h"
#include "base/errors.h"
#include "base/file.h"
#include "base/host.h"
#include "base/overloaded.h"
#include "base/quiet_write.h"
#include "base/text.h"
#include "exporters/tensorboard/event_record.h"
#include "proto/event_fields.h"
#include "stepscope/event_file.h"
#include "stepscope/metric_export.h"

namespace stepscope {
namespace {

namespace fields = internal::proto::tf_event;
using protozero::pbf_writer;

// Markdown leaves indented lines alone.
std::string AsCodeBlock(std::string_view text) {
  std::string block = "    ";
  for (const char c : internal::base::ToValidUtf8(text)) {
    block += c;
    if (c == '\n' || c == '\r') block += "    ";
  }
  return block;
}

// Adds one Value, whose contents add(value) writes, to a Summary.
template <typename Add>
void AddValue(std::string& summary, std::string_view tag, const Add& add) {
  pbf_writer message(summary);
  pbf_writer value(message, fields::Summary::kValue);
  value.add_string(fields::Value::kTag, internal::base::ToValidUtf8(tag));
  add(value);
}

void AddScalarTo(std::string& summary, std::string_view tag, double scalar) {
  AddValue(summary, tag, [&](pbf_writer& value) {
    value.add_float(fields::Value::kSimpleValue, static_cast<float>(scalar));
  });
}

// TensorBoard draws the outer buckets from `min` and to `max`, so empty ones beyond those would
// have their edges the wrong way round.
void AddHistogramTo(std::string& summary, std::string_view tag, const Histogram& histogram) {
  Histogram drawn = histogram;
  drawn.bucket.clear();
  drawn.bucket_limit.clear();
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < histogram.bucket.size() && seen < histogram.num; ++i) {
    seen += histogram.bucket[i];
    if (seen == 0) continue;
    drawn.bucket.push_back(histogram.bucket[i]);
    drawn.bucket_limit.push_back(histogram.bucket_limit.at(i));
  }
  if (histogram.num == 0) drawn.min = drawn.max = 0;
  AddValue(summary, tag, [&](pbf_writer& value) {
    value.add_message(fields::Value::kHistogram, ToHistogramProto(drawn));
  });
}

void AddTextTo(std::string& summary, std::string_view tag, std::string_view text) {
  AddValue(summary, tag, [&](pbf_writer& value) {
    {
      pbf_writer tensor(value, fields::Value::kTensor);
      tensor.add_enum(fields::Tensor::kDtype, fields::Tensor::kStringType);
      tensor.add_bytes(fields::Tensor::kStringValue, AsCodeBlock(text));
    }
    pbf_writer metadata(value, fields::Value::kMetadata);
    pbf_writer(metadata, fields::Metadata::kPluginData).add_string(fields::Plugin::kName, "text");
  });
}

std::string TagOf(const MetricSnapshot& metric, const MetricSnapshot::Series& series) {
  std::string tag = metric.name.substr(metric.name.starts_with('/') ? 1 : 0);
  for (std::size_t i = 0; i < series.labels.size(); ++i) {
    tag += (i == 0 ? "/" : ",") + metric.label_names.at(i) + "=";
    for (const char c : series.labels[i])
      tag += c == ',' || c == '\\' ? std::string{'\\', c} : std::string{c};
  }
  return tag;
}

}  // namespace

EventFileWriter::EventFileWriter(const std::string& directory) {
  static std::atomic<int> files_made{0};
  if (directory.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "the log directory's name is empty");
  }
  internal::base::CreateDirectories(directory);
  const std::int64_t now = internal::base::UnixNanos() / 1'000'000'000;
  do {
    path_ = directory + "/" + std::string(internal::exporters::kEventFilePrefix) +
            std::to_string(now) + "." + internal::base::HostName() + "." +
            std::to_string(getpid()) + "." + std::to_string(files_made++);
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) {
    const int error_number = errno;
    throw internal::base::SystemError("cannot create '" + path_ + "'", error_number);
  }
  try {
    AppendRecord(internal::exporters::FileVersionEvent(now));
  } catch (...) {
    close(descriptor_);
    unlink(path_.c_str());  // TensorBoard would list it as a run
    throw;
  }
}

EventFileWriter::~EventFileWriter() { close(descriptor_); }

void EventFileWriter::AddScalar(std::string_view tag, double value, std::int64_t step) {
  std::string summary;
  AddScalarTo(summary, tag, value);
  Append(step, fields::Event::kSummary, summary);
}

void EventFileWriter::AddHistogram(std::string_view tag, const Histogram& histogram,
                                   std::int64_t step) {
  std::string summary;
  AddHistogramTo(summary, tag, histogram);
  Append(step, fields::Event::kSummary, summary);
}

void EventFileWriter::AddText(std::string_view tag, std::string_view text, std::int64_t step) {
  std::string summary;
  AddTextTo(summary, tag, text);
  Append(step, fields::Event::kSummary, summary);
}

void EventFileWriter::AddMetrics(const std::vector<MetricSnapshot>& metrics, std::int64_t step) {
  std::string summary;
  for (const MetricSnapshot& metric : metrics) {
    for (const MetricSnapshot::Series& series : metric.series) {
      const std::string tag = TagOf(metric, series);
      std::visit(internal::base::Overloaded{
                     [&](const std::string& text) { AddTextTo(summary, tag, text); },
                     [&](const Histogram& histogram) { AddHistogramTo(summary, tag, histogram); },
                     [&](auto number) { AddScalarTo(summary, tag, static_cast<double>(number)); }},
                 series.value);
    }
  }
  Append(step, fields::Event::kSummary, summary);
}

void EventFileWriter::AddGraph(std::string_view graph_def) {
  Append(0, fields::Event::kGraphDef, graph_def);
}

void EventFileWriter::AddRunMetadata(std::string_view tag, std::string_view run_metadata,
                                     std::int64_t step) {
  std::string tagged;
  pbf_writer message(tagged);
  message.add_string(fields::TaggedRunMetadata::kTag, internal::base::ToValidUtf8(tag));
  message.add_bytes(fields::TaggedRunMetadata::kBytes, run_metadata.data(), run_metadata.size());
  Append(step, fields::Event::kTaggedRunMetadata, tagged);
}

void EventFileWriter::Flush() {
  if (fdatasync(descriptor_) == 0) return;
  const int error_number = errno;
  throw internal::base::SystemError("cannot write '" + path_ + "'", error_number);
}

void EventFileWriter::Append(std::int64_t step, std::uint32_t field, std::string_view contents) {
  std::string bytes;
  pbf_writer event(bytes);
  event.add_double(fields::Event::kWallTime,
                   static_cast<double>(internal::base::UnixNanos()) / 1e9);
  event.add_int64(fields::Event::kStep, step);
  event.add_bytes(field, contents.data(), contents.size());
  AppendRecord(bytes);
}

void EventFileWriter::AppendRecord(std::string_view event) {
  const std::string record = internal::exporters::FrameRecord(event);
  if (const int error_number = internal::base::WriteQuietly(descriptor_, record);
      error_number != 0) {
    // Half a record would hide all later ones from readers.
    [[maybe_unused]] const int status = ftruncate(descriptor_, size_);
    throw internal::base::SystemError("cannot write '" + path_ + "'", error_number);
  }
  size_ += static_cast<std::int64_t>(record.size());
}

}  // namespace stepscope
