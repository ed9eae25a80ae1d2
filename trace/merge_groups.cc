#include "trace/merge_groups.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "trace/parts.h"

namespace stepscope::internal::trace {
namespace {

using HostAndPid = std::pair<std::string, std::int64_t>;

bool IsOnHost(const Trace::Process& process) { return process.device == Trace::Device::kHost; }

void GiveIdentity(const Identity& identity, Trace::Process& process, Trace& trace) {
  process.job = trace.strings.Intern(identity.job);
  process.attempt = identity.attempt;
  process.rank = identity.rank;
  process.world_size = identity.world_size;
}

// The processes of all inputs by host and pid. Containers may share both, so a pid says whose child
// a process is only if all who have that pid agree.
class Ancestry {
 public:
  explicit Ancestry(const std::vector<MergeInput>& inputs) {
    for (const MergeInput& input : inputs) {
      for (const Trace::Process& process : input.trace.processes) {
        if (!IsOnHost(process) || process.pid == 0) continue;
        const Entry entry{.identity = IdentityOf(input.trace, process),
                          .parent_pid = process.rank ? 0 : process.parent_pid};
        const auto [found, added] =
            entries_.try_emplace({std::string(HostOf(input.trace, process)), process.pid}, entry);
        if (!added && !(found->second == entry)) found->second = {};
      }
    }
  }

  /// That of the process or of its nearest ancestor with a rank. Without one, it has no rank.
  Identity RankedIdentityOf(HostAndPid process) {
    // Each link is cut once it has been followed, which keeps this linear and ends any cycle.
    std::vector<Entry*> path;
    for (auto found = entries_.find(process); found != entries_.end();
         found = entries_.find(process)) {
      path.push_back(&found->second);
      process.second = std::exchange(found->second.parent_pid, 0);
    }
    if (path.empty()) return {};
    Identity identity = path.back()->identity;
    for (Entry* const entry : path) entry->identity = identity;
    return identity;
  }

 private:
  struct Entry {
    Identity identity{};
    std::int64_t parent_pid = 0;
    bool operator==(const Entry&) const = default;
  };
  std::map<HostAndPid, Entry> entries_;
};

// The rank that all of a trace's ranked processes have.
std::optional<std::int64_t> SoleRankOf(const Trace& trace) {
  const std::optional<std::int64_t> rank = RankOf(trace);
  const auto agrees = [&](const Trace::Process& p) { return !p.rank || p.rank == rank; };
  return std::ranges::all_of(trace.processes, agrees) ? rank : std::nullopt;
}

// For each list, its first name that is not empty, is in no other list and is not `taken`. The last
// name of each list must be unique.
std::vector<std::string> FirstUniqueNames(const std::vector<std::vector<std::string>>& lists,
                                          const std::set<std::string>& taken) {
  std::map<std::string, int> uses;
  for (const std::vector<std::string>& list : lists) {
    for (const std::string& name : std::set(list.begin(), list.end())) ++uses[name];
  }
  std::vector<std::string> names;
  names.reserve(lists.size());
  for (const std::vector<std::string>& list : lists) {
    names.push_back(*std::find_if(list.begin(), list.end() - 1, [&](const std::string& name) {
      return !name.empty() && uses[name] == 1 && !taken.contains(name);
    }));
  }
  return names;
}

std::string NumberedName(std::size_t input) { return "trace " + std::to_string(input + 1); }

// Of the inputs of one rank, the only one that is not another's child goes by the rank alone.
void TellApart(const std::vector<MergeInput>& inputs, const std::vector<std::size_t>& members,
               std::vector<InputName>& names) {
  std::vector<Trace::Process> firsts;
  std::set<std::int64_t> pids;
  std::vector<std::vector<std::string>> choices;
  for (const std::size_t index : members) {
    const Trace& trace = inputs[index].trace;
    const auto on_host = std::ranges::find_if(trace.processes, IsOnHost);
    const std::int64_t pid =
        firsts.emplace_back(on_host == trace.processes.end() ? Trace::Process() : *on_host).pid;
    if (pid != 0) pids.insert(pid);
    choices.push_back({pid == 0 ? "" : "pid " + std::to_string(pid), trace.host,
                       inputs[index].label, NumberedName(index)});
  }
  const auto is_root = [&](const Trace::Process& first) {
    return !pids.contains(first.parent_pid);
  };
  const bool has_one_root = std::ranges::count_if(firsts, is_root) == 1;
  const std::vector<std::string> unique = FirstUniqueNames(choices, {});
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (!has_one_root || !is_root(firsts[i])) names[members[i]].within = " (" + unique[i] + ")";
  }
}

std::set<std::string> OriginsIn(const Trace& trace) {
  std::set<std::string> origins;
  for (const Trace::Process& process : trace.processes)
    origins.emplace(trace.strings[process.origin]);
  return origins;
}

// As when the files that a merged trace was saved in, one for each rank, are read together.
void KeepEarlierNames(const std::vector<MergeInput>& inputs, std::vector<InputName>& names) {
  std::vector<std::set<std::string>> origins;
  std::map<std::string, int> uses;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::set<std::string> used = origins.emplace_back(OriginsIn(inputs[i].trace));
    used.insert(names[i].group + names[i].within);
    for (const std::string& name : used) ++uses[name];
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    names[i].keeps_names = std::ranges::all_of(
        origins[i], [&](const std::string& name) { return !name.empty() && uses[name] == 1; });
  }
}

}  // namespace

void InheritIdentities(std::vector<MergeInput>& inputs) {
  Ancestry ancestry(inputs);
  for (MergeInput& input : inputs) {
    Trace& trace = input.trace;
    // A device goes with the process that has its id and origin.
    std::map<std::pair<StringId, StringId>, Identity> inherited;
    for (Trace::Process& process : trace.processes) {
      if (process.rank || process.parent_pid == 0 || !IsOnHost(process)) continue;
      const Identity identity =
          ancestry.RankedIdentityOf({std::string(HostOf(trace, process)), process.parent_pid});
      if (!identity.rank || (process.job != 0 && trace.strings[process.job] != identity.job))
        continue;
      GiveIdentity(identity, process, trace);
      inherited[{process.id, process.origin}] = identity;
    }
    for (Trace::Process& process : trace.processes) {
      const auto user = inherited.find({process.id, process.origin});
      if (!process.rank && !IsOnHost(process) && user != inherited.end())
        GiveIdentity(user->second, process, trace);
    }
  }
}

std::vector<InputName> NameInputs(const std::vector<MergeInput>& inputs) {
  std::vector<InputName> names(inputs.size());
  std::map<std::int64_t, std::vector<std::size_t>> by_rank;
  std::set<std::string> taken;
  std::vector<std::size_t> others;
  std::vector<std::vector<std::string>> choices;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<std::int64_t> rank = SoleRankOf(inputs[i].trace)) {
      names[i].group = "rank " + std::to_string(*rank);
      taken.insert({names[i].group, inputs[i].trace.host});
      by_rank[*rank].push_back(i);
    } else {
      others.push_back(i);
      choices.push_back({inputs[i].trace.host, inputs[i].label, NumberedName(i)});
    }
  }
  for (const auto& [rank, members] : by_rank) TellApart(inputs, members, names);
  const std::vector<std::string> unique = FirstUniqueNames(choices, taken);
  for (std::size_t i = 0; i < others.size(); ++i) names[others[i]].group = unique[i];
  KeepEarlierNames(inputs, names);
  return names;
}

}  // namespace stepscope::internal::trace
