#include "analysis/memory_curves.h"

#include <algorithm>
#include <map>

#include <re2/re2.h>

#include "importers/recognize/args.h"

namespace stepscope::internal::analysis {

std::vector<MemoryCurve> MemoryCurves(const Trace& trace) {
  std::vector<MemoryCurve> curves;
  std::map<StringId, std::size_t> by_allocator;
  for (const Trace::Allocation& event : trace.allocations) {
    const auto [found, added] = by_allocator.try_emplace(event.allocator, curves.size());
    if (added)
      curves.push_back({.name = std::string(trace.strings[event.allocator]), .points = {}});
    curves[found->second].points.push_back(
        {.time_ns = event.time_ns, .bytes = std::max<std::int64_t>(event.bytes_in_use, 0)});
  }

  static const RE2 memory("(?i)mem(ory|\\b|_)|rss|resident|heap|allocator|bytes.in.use",
                          RE2::Latin1);
  static const RE2 other_unit("(?i)[ _(]([kmg]i?b|percent|%|count|total)\\)?$", RE2::Latin1);
  for (const Trace::Counter& counter : trace.counters) {
    std::string name(trace.strings[counter.name]);
    if (counter.series != 0 && counter.series != counter.name)
      name.append(" ").append(trace.strings[counter.series]);
    if (counter.samples.empty() || !RE2::PartialMatch(name, memory) ||
        RE2::PartialMatch(name, other_unit))
      continue;
    MemoryCurve& curve = curves.emplace_back(MemoryCurve{.name = std::move(name), .points = {}});
    for (const Trace::Counter::Sample& sample : counter.samples) {
      const double* const real = std::get_if<double>(&sample.value);
      const double bytes =
          real != nullptr
              ? *real
              : static_cast<double>(importers::AsInteger(trace, sample.value).value_or(0));
      curve.points.push_back(
          {.time_ns = sample.time_ns,
           .bytes = bytes > 0 ? static_cast<std::int64_t>(std::min(bytes, 1e18)) : 0});
    }
  }
  return curves;
}

}  // namespace stepscope::internal::analysis
