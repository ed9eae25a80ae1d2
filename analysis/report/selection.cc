#include "analysis/report/selection.h"

#include <map>

#include <re2/re2.h>

#include "base/invalid_argument.h"

namespace stepscope::internal::analysis {
namespace {

// Whether `pattern` is found in text_at(i), for each i below `count`.
template <typename TextAt>
std::vector<bool> Matching(const std::string& pattern, std::size_t count, const TextAt& text_at) {
  std::vector<bool> matching(count, true);
  if (pattern.empty()) return matching;
  const RE2 expression(pattern, RE2::Quiet);
  if (!expression.ok())
    throw base::InvalidArgument("'{}' is not a regular expression: {}", pattern,
                                expression.error());
  for (std::size_t i = 0; i < count; ++i) {
    const auto text = text_at(i);
    matching[i] = RE2::PartialMatch({text.data(), text.size()}, expression);
  }
  return matching;
}

std::vector<std::string> ProcessLabels(const Trace& trace) {
  std::map<std::string, int> uses;
  for (const Trace::Process& process : trace.processes) ++uses[trace.NameOf(process)];
  std::vector<std::string> labels;
  labels.reserve(trace.processes.size());
  for (const Trace::Process& process : trace.processes) {
    std::string& label = labels.emplace_back(trace.NameOf(process));
    if (uses[label] > 1 && process.pid != 0) label.append(" ").append(std::to_string(process.pid));
  }
  return labels;
}

}  // namespace

std::string Selection::TrackLabel(const Trace& trace, const Trace::Track& track) const {
  const std::string label = process_labels[track.process] + "/" + trace.NameOf(track);
  const std::string tid = std::to_string(track.tid);
  return track.tid == 0 || trace.NameOf(track).find(tid) != std::string::npos
             ? label
             : label + " (" + tid + ")";
}

Selection::Selection(const Trace& trace, const ReportOptions& options)
    : process_labels(ProcessLabels(trace)),
      names(Matching(options.name_pattern, trace.strings.size(),
                     [&](std::size_t id) { return trace.strings[static_cast<StringId>(id)]; })),
      tracks(Matching(options.track_pattern, trace.tracks.size(),
                      [&](std::size_t i) { return TrackLabel(trace, trace.tracks[i]); })) {}

}  // namespace stepscope::internal::analysis
