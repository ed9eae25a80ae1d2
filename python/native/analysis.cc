// stepscope._analysis: reading traces, and report, explain and diff.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>
#include <vector>

#include "python/native/support.h"
#include "stepscope/edit.h"
#include "stepscope/html.h"
#include "stepscope/import.h"

namespace stepscope::internal::python {
namespace {

ReadOptions Interruptible(ReleasedGil& gil) {
  return {.progress = [&](const std::string& /*path*/, std::uint64_t /*done*/,
                          std::uint64_t /*total*/) {
    if (gil.Interrupted()) throw Error(ErrorCode::kCancelled, "interrupted");
  }};
}

std::vector<std::string> Strings(const nb::list& list) {
  std::vector<std::string> strings;
  for (const nb::handle item : list) strings.emplace_back(View(nb::cast<nb::bytes>(item)));
  return strings;
}

// Merges files, traces' own bytes, and traces that are loaded already.
nb::tuple Load(const nb::list& files, const nb::list& data,
               const std::vector<const Trace*>& loaded) {
  ImportedTrace merged =
      WithoutGil([&, paths = Strings(files), contents = Strings(data)](ReleasedGil& gil) {
        std::vector<ImportedTrace> traces;
        for (const std::string& path : paths)
          std::ranges::move(LoadTraces(path, Interruptible(gil)), std::back_inserter(traces));
        for (const std::string& bytes : contents)
          traces.push_back(ParseTrace(bytes, Interruptible(gil)));
        for (const Trace* trace : loaded)
          traces.push_back({.trace = *trace, .format = "stepscope"});
        return MergeImported(std::move(traces));
      });
  return nb::make_tuple(std::move(merged.trace), merged.format);
}

std::vector<MeasuredRun> MeasureRunsAt(const nb::list& files, const std::string& step_name) {
  return WithoutGil([&step_name, paths = Strings(files)](ReleasedGil& gil) {
    std::vector<MeasuredRun> runs;
    ForEachRun(paths, Interruptible(gil), [&](const ImportedTrace& run) {
      runs.emplace_back(run.trace, run.path, step_name);
    });
    return runs;
  });
}

GroupBy GroupingCalled(const std::string& name) {
  const std::map<std::string, GroupBy> groupings = {
      {"name", GroupBy::kName},         {"op", GroupBy::kOpType},     {"layer", GroupBy::kLayer},
      {"category", GroupBy::kCategory}, {"thread", GroupBy::kThread}, {"device", GroupBy::kDevice}};
  if (groupings.contains(name)) return groupings.at(name);
  throw Error(ErrorCode::kInvalidArgument,
              "group_by is name, op, layer, category, thread or device, not '" + name + "'");
}

template <typename Result>
nb::class_<Result> BindResult(nb::module_& module, const char* name) {
  return nb::class_<Result>(module, name)
      .def("json",
           [](const Result& result, std::size_t top) { return Text(ToJson(result, {.top = top})); })
      .def("text", [](const Result& result, std::size_t top) {
        return Text(ToText(result, {.top = top}));
      });
}

void Bind(nb::module_& module) {
  module.def("load", Load);

  BindResult<Report>(module, "Report");
  module.def("report",
             [](const Trace& trace, const std::string& format, const std::string& group_by,
                const std::string& match, const std::string& track, bool tree) {
               Report report = WithoutGil([&] {
                 return MakeReport(trace, {.group_by = GroupingCalled(group_by),
                                           .name_pattern = match,
                                           .track_pattern = track,
                                           .tree = tree});
               });
               report.format = format;
               return report;
             });

  BindResult<Explanation>(module, "Explanation");
  module.def("explain", [](const Trace& trace, const std::string& step_name, double slow_factor) {
    return WithoutGil(
        [&] { return Explain(trace, {.step_name = step_name, .slow_factor = slow_factor}); });
  });
  module.def("html", [](const Trace& trace, const Report& report, const Explanation& explanation) {
    return Text(WithoutGil([&] { return ToHtml(trace, report, explanation); }));
  });

  const nb::class_<MeasuredRun> measured_run(module, "MeasuredRun");
  module.def("measure_runs_at", MeasureRunsAt);
  module.def("measure_run",
             [](const Trace& trace, const std::string& label, const std::string& step_name) {
               return WithoutGil([&] { return MeasuredRun(trace, label, step_name); });
             });
  BindResult<Diff>(module, "Diff")
      .def("markdown", [](const Diff& diff) { return Text(ToMarkdown(diff)); })
      .def("html", [](const Diff& diff) { return Text(ToHtml(diff)); });
  module.def("compare",
             [](const std::vector<MeasuredRun>& base, const std::vector<MeasuredRun>& changed,
                double threshold, double noise) {
               return WithoutGil([&] {
                 return Compare(base, changed, {.threshold = threshold, .assumed_noise = noise});
               });
             });
}

}  // namespace
}  // namespace stepscope::internal::python

// NOLINTNEXTLINE: nanobind's macro
NB_MODULE(_analysis, module) { stepscope::internal::python::Bind(module); }
