#include "exporters/pprof.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "exporters/pprof_writer.h"
#include "trace/call_tree.h"
#include "trace/process_fields.h"

namespace stepscope::internal::exporters {

void WritePprof(const Trace& trace, base::Sink& sink) {
  PprofWriter out(sink, "(deeper spans)");
  out.AddSampleType("spans", "count");
  out.AddSampleType("time", "nanoseconds");
  const std::vector<trace::CallNode> nodes = trace::BuildCallTree(trace);
  std::vector<PprofWriter::StackId> stacks(nodes.size(), PprofWriter::kEmptyStack);
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    const trace::CallNode& node = nodes[i];
    stacks[i] = out.Push(stacks[node.parent],
                         {.function = node.name == 0 ? "(unnamed)" : trace.strings[node.name]});
    if (node.count != 0)
      out.AddSample(stacks[i], std::array{static_cast<std::int64_t>(node.count), node.self_ns});
  }
  out.SetTime(trace.start_unix_ns, trace.duration_ns);
  for (const std::string& warning : trace.Warnings()) out.AddComment(warning);
  for (const Trace::Process& process : trace.processes) {
    std::string labels;
    for (const trace::ProcessField& field : trace::IdentityFields(trace, process))
      labels.append(" ").append(field.AsLabel());
    if (!labels.empty()) out.AddComment(trace.NameOf(process) + ":" + labels);
  }
  out.Finish();
}

}  // namespace stepscope::internal::exporters
