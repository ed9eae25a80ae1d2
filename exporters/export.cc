#include "stepscope/export.h"

#include <strings.h>

#include <array>

#include "base/file.h"
#include "base/gzip_sink.h"
#include "base/sink.h"
#include "exporters/chrome_json.h"
#include "exporters/perfetto.h"
#include "exporters/pprof.h"
#include "exporters/tensorflow/trace_proto.h"
#include "exporters/tensorflow/xspace.h"

namespace stepscope {
namespace {

using internal::base::Sink;

void WriteChromeJsonGzip(const Trace& trace, Sink& sink) {
  internal::base::GzipSink gzip(sink);
  internal::exporters::WriteChromeJson(trace, gzip);
  gzip.Finish();
}

struct Exporter {
  TraceFormat format;
  std::string_view ending;
  void (*write)(const Trace&, Sink&);
};

constexpr std::array kExporters = {
    Exporter{TraceFormat::kChromeJson, ".json", internal::exporters::WriteChromeJson},
    Exporter{TraceFormat::kChromeJsonGzip, ".json.gz", WriteChromeJsonGzip},
    Exporter{TraceFormat::kXSpace, ".xplane.pb", internal::exporters::WriteXSpace},
    Exporter{TraceFormat::kTraceProto, ".trace.pb", internal::exporters::WriteTraceProto},
    Exporter{TraceFormat::kPerfetto, ".pftrace", internal::exporters::WritePerfetto},
    Exporter{TraceFormat::kPprof, ".pprof", internal::exporters::WritePprof},
};

const Exporter& ExporterFor(TraceFormat format) {
  for (const Exporter& exporter : kExporters) {
    if (exporter.format == format) return exporter;
  }
  throw Error(ErrorCode::kInvalidArgument,
              "there is no trace format number " + std::to_string(static_cast<int>(format)));
}

bool EndsWithInAnyCase(std::string_view text, std::string_view ending) {
  return text.size() >= ending.size() &&
         strncasecmp(&text[text.size() - ending.size()], &ending.front(), ending.size()) == 0;
}

}  // namespace

TraceFormat FormatForPath(std::string_view path) {
  std::string endings;
  for (const Exporter& exporter : kExporters) {
    if (EndsWithInAnyCase(path, exporter.ending)) return exporter.format;
    endings.append(endings.empty() ? "" : ", ").append(exporter.ending);
  }
  throw Error(ErrorCode::kInvalidArgument, "cannot tell which format to write '" +
                                               std::string(path) + "' in; end its name in one of " +
                                               endings);
}

void Save(const Trace& trace, const std::string& path) { Save(trace, path, FormatForPath(path)); }

void Save(const Trace& trace, const std::string& path, TraceFormat format) {
  trace.Validate();
  internal::base::AtomicFile file(path);
  ExporterFor(format).write(trace, file);
  file.Commit();
}

std::string Serialize(const Trace& trace, TraceFormat format) {
  trace.Validate();
  std::string bytes;
  internal::base::StringSink sink(bytes);
  ExporterFor(format).write(trace, sink);
  return bytes;
}

}  // namespace stepscope
