#include "analysis/json.h"

#include "analysis/figures.h"
#include "analysis/top.h"

namespace stepscope {
namespace internal::analysis {
namespace {

Json RowJson(const ReportRow& row) {
  Json json = {{"name", row.name},
               {"count", row.count},
               {"total_us", base::Micros(row.total_ns)},
               {"self_us", base::Micros(row.self_ns)},
               {"mean_us", base::Micros(row.mean_ns())},
               {"p50_us", base::Micros(row.p50_ns)},
               {"p99_us", base::Micros(row.p99_ns)},
               {"max_us", base::Micros(row.max_ns)}};
  if (row.busy_ns) json["busy_us"] = base::Micros(*row.busy_ns);
  return json;
}

Json LayerJson(const LayerRow& row) {
  return {{"name", row.name},
          {"forward_us", base::Micros(row.forward_ns)},
          {"backward_us", base::Micros(row.backward_ns)}};
}

Json DeviceJson(const DeviceRow& row) {
  return {{"name", row.name},
          {"model", row.model},
          {"busy_us", base::Micros(row.busy_ns)},
          {"idle_us", base::Micros(row.window_ns - row.busy_ns)},
          {"kernel_us", base::Micros(row.kernel_ns)},
          {"copy_us", base::Micros(row.copy_ns)},
          {"collective_us", base::Micros(row.collective_ns)}};
}

Json MemoryJson(const MemoryRow& row) {
  return {{"allocator", row.allocator},
          {"peak_bytes", row.peak_bytes},
          {"allocated_bytes", row.allocated_bytes},
          {"allocations", row.allocations},
          {"frees", row.frees}};
}

Json TreeRowJson(const TreeRow* row) {
  return {{"depth", row->depth},
          {"name", row->name},
          {"count", row->count},
          {"total_us", base::Micros(row->total_ns)},
          {"self_us", base::Micros(row->self_ns)}};
}

}  // namespace

Json OpenRowJson(const OpenRow& row) {
  return {{"track", row.track},
          {"depth", row.depth},
          {"name", row.name},
          {"open_us", base::Micros(row.open_ns)}};
}

Json JsonOf(const Report& report, const ReportView& view) {
  Json json = Json::object();
  if (!report.format.empty()) json["format"] = report.format;
  json["duration_us"] = base::Micros(report.duration_ns);
  json["spans"] = report.spans;
  json["unfinished"] = report.unfinished;
  json["dropped"] = report.dropped;
  json["overwritten"] = report.overwritten;
  json["triggers"] = report.triggers;
  json["warnings"] = report.warnings;
  json["steps"] = RowJson(report.steps);
  json["rows"] = JsonList(Top(report.rows, view.top), RowJson);
  json["layers"] = JsonList(Top(report.layers, view.top), LayerJson);
  json["devices"] = JsonList(Top(report.devices, view.top), DeviceJson);
  json["kernels"] = JsonList(Top(report.kernels, view.top), RowJson);
  json["async_spans"] = JsonList(Top(report.async_spans, view.top), RowJson);
  json["memory"] = JsonList(Top(report.memory, view.top), MemoryJson);
  json["open"] = JsonList(report.open, OpenRowJson);
  json["tree"] = JsonList(TopOfTree(report.tree, view.top), TreeRowJson);
  return json;
}

}  // namespace internal::analysis

std::string ToJson(const Report& report, const ReportView& view) {
  return internal::analysis::Printed(internal::analysis::JsonOf(report, view));
}

}  // namespace stepscope
