#include "importers/version1_exports.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "importers/recognize/args.h"
#include "trace/conventions.h"
#include "trace/process_fields.h"

namespace stepscope::internal::importers {
namespace {

constexpr std::string_view kAfterGroup = ": ";

struct EndingAndTrigger {
  Trace::Ending ending = Trace::Ending::kUnknown;
  StringId trigger = 0;
};

// By the name that the merge gave each input, which is empty if there was no merge.
using MergedInputs = std::map<std::string, EndingAndTrigger, std::less<>>;

MergedInputs InputsInMetadata(Trace& trace) {
  MergedInputs inputs;
  for (const auto& [key, value] : trace.metadata) {
    const std::size_t split = key.rfind(kAfterGroup);
    const bool merged = split != std::string::npos;
    const std::string name = merged ? key.substr(split + kAfterGroup.size()) : key;
    const std::string group = merged ? key.substr(0, split) : "";
    if (name == trace::kEndingKey) inputs[group].ending = trace::EndingNamed(value);
    if (name == trace::kTriggerKey) inputs[group].trigger = trace.strings.Intern(value);
  }
  return inputs;
}

// The input with the longest name that `name` starts with. A merge of merges has several parts.
MergedInputs::const_iterator InputNamedIn(std::string_view name, const MergedInputs& inputs) {
  constexpr std::size_t kLongestName = 1000;
  name = name.substr(0, kLongestName);
  for (std::size_t split = name.rfind(kAfterGroup); split != std::string_view::npos;
       split = name.rfind(kAfterGroup)) {
    name = name.substr(0, split);
    if (const auto found = inputs.find(name); found != inputs.end()) return found;
  }
  return inputs.end();
}

// Each file of a log directory has all the inputs' metadata. Its own input is that of its rank, or
// the one that its host is named after, with "_" for what does not suit a file's name.
MergedInputs::const_iterator InputOfWholeFile(const Trace& trace, const MergedInputs& inputs) {
  if (const auto unmerged = inputs.find(""); unmerged != inputs.end()) return unmerged;
  if (!trace.processes.empty()) {
    if (const std::optional<std::int64_t> rank = trace.processes[0].rank) {
      const auto found = inputs.find("rank " + std::to_string(*rank));
      if (found != inputs.end()) return found;
    }
  }
  return std::ranges::find_if(inputs, [&](const auto& input) {
    return std::ranges::equal(input.first, trace.host, [](unsigned char own, char in_file) {
      return static_cast<char>(own) == in_file || (in_file == '_' && std::isalnum(own) == 0);
    });
  });
}

// An XSpace has all host processes on one plane, and only the names of its lines tell them apart.
void SplitSharedPlane(const MergedInputs& inputs, Trace& trace) {
  constexpr std::string_view kBeforeRank = "rank ";
  std::map<std::string_view, std::uint32_t> processes;
  for (Trace::Track& track : trace.tracks) {
    if (trace.strings[trace.processes[track.process].name] != trace::kHostPlane) continue;
    const auto input = InputNamedIn(trace.strings[track.name], inputs);
    if (input == inputs.end()) continue;
    const std::string& group = input->first;
    const auto [found, added] = processes.try_emplace(group, trace.processes.size());
    track.process = found->second;
    if (!added) continue;
    Trace::Process& process = trace.processes.emplace_back();
    process.name =
        trace.strings.Intern(std::string(group).append(kAfterGroup).append(trace::kHostPlane));
    if (group.starts_with(kBeforeRank))
      process.rank = ParseInteger(std::string_view(group).substr(kBeforeRank.size()));
  }
}

}  // namespace

void TranslateVersion1Export(Trace& trace) {
  const auto is_described = [](const Trace::Process& process) {
    return process.id != 0 || process.origin != 0 || process.trigger != 0 ||
           process.ending != Trace::Ending::kUnknown;
  };
  if (std::ranges::any_of(trace.processes, is_described)) return;
  const MergedInputs inputs = InputsInMetadata(trace);
  if (inputs.empty()) return;
  const auto of_file = InputOfWholeFile(trace, inputs);
  if (of_file == inputs.end()) SplitSharedPlane(inputs, trace);
  for (Trace::Process& process : trace.processes) {
    auto input = InputNamedIn(trace.strings[process.name], inputs);
    if (input != inputs.end()) {
      process.origin = trace.strings.Intern(input->first);
    } else if (input = of_file; input == inputs.end()) {
      continue;
    }
    // An XSpace's devices are known only by name so far.
    if (process.device != Trace::Device::kHost ||
        trace.strings[process.name].starts_with("/device:"))
      continue;
    process.ending = input->second.ending;
    process.trigger = input->second.trigger;
  }
}

}  // namespace stepscope::internal::importers
