#include "exporters/pprof.h"

#include <cstdint>
#include <string>
#include <vector>

#include "base/gzip_sink.h"
#include "base/text.h"
#include "exporters/wire_writer.h"
#include "proto/pprof_fields.h"
#include "trace/call_tree.h"

namespace stepscope::internal::exporters {
namespace {

using proto::pprof::Function;
using proto::pprof::Location;
using proto::pprof::Profile;
using proto::pprof::Sample;
using proto::pprof::ValueType;

// A name's index in the string table is also the id of its function and of its location.
class PprofWriter {
 public:
  PprofWriter(const Trace& trace, base::Sink& sink) : trace_(&trace), out_(sink) {}

  void Write() {
    const StringId folded = strings_.Intern("(deeper spans)");
    const std::vector<trace::CallNode> nodes = trace::BuildCallTree(*trace_);
    std::vector<StringId> frames(nodes.size());
    std::vector<std::size_t> kept_parents(nodes.size());
    for (std::size_t i = 1; i < nodes.size(); ++i) {
      const trace::CallNode& node = nodes[i];
      frames[i] = strings_.Intern(node.name == 0 ? "(unnamed)"
                                                 : base::ToValidUtf8(trace_->strings[node.name]));
      const bool too_deep = node.depth > kMaxPprofDepth;
      kept_parents[i] = too_deep ? kept_parents[node.parent] : node.parent;
      if (node.count == 0) continue;
      out_.Message(Profile::kSample, [&](auto& sample) {
        sample.Varint(Sample::kLocationId, frames[i]);
        if (too_deep) sample.Varint(Sample::kLocationId, folded);
        for (std::size_t up = kept_parents[i]; up != 0; up = nodes[up].parent)
          sample.Varint(Sample::kLocationId, frames[up]);
        sample.Varint(Sample::kValue, node.count);
        sample.Varint(Sample::kValue, node.self_ns);
      });
    }
    for (StringId frame = 1; frame < strings_.size(); ++frame) WriteFrame(frame);

    WriteSampleType("spans", "count");
    WriteSampleType("time", "nanoseconds");  // the last is the one shown by default
    out_.Varint(Profile::kTimeNanos, trace_->start_unix_ns);
    out_.Varint(Profile::kDurationNanos, trace_->duration_ns);
    for (const std::string& warning : trace_->Warnings()) {
      out_.Varint(Profile::kComment, strings_.Intern(base::ToValidUtf8(warning)));
    }
    for (StringId id = 0; id < strings_.size(); ++id)
      out_.Bytes(Profile::kStringTable, strings_[id]);
    out_.Flush();
  }

 private:
  void WriteFrame(StringId frame) {
    out_.Message(Profile::kLocation, [&](auto& location) {
      location.Varint(Location::kId, frame);
      location.Message(Location::kLine,
                       [&](auto& line) { line.Varint(Location::kFunctionIdInLine, frame); });
    });
    out_.Message(Profile::kFunction, [&](auto& function) {
      function.Varint(Function::kId, frame);
      function.Varint(Function::kName, frame);
    });
  }

  void WriteSampleType(std::string_view type, std::string_view unit) {
    out_.Message(Profile::kSampleType, [&](auto& fields) {
      fields.Varint(ValueType::kType, strings_.Intern(type));
      fields.Varint(ValueType::kUnit, strings_.Intern(unit));
    });
  }

  const Trace* trace_;
  WireWriter out_;
  StringTable strings_;
};

}  // namespace

void WritePprof(const Trace& trace, base::Sink& sink) {
  base::GzipSink gzip(sink);
  PprofWriter(trace, gzip).Write();
  gzip.Finish();
}

}  // namespace stepscope::internal::exporters
