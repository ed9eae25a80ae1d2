// Reads tfprof's OpLogProto.
#include <utility>

#include "base/text.h"
#include "model/inputs.h"
#include "model/wire.h"
#include "proto/tfprof/fields.h"

namespace stepscope::internal::model {
namespace {

using proto::tfprof::OpLog;
using proto::tfprof::OpLogEntry;

struct Entry {
  std::string_view name;
  std::int64_t flops = 0;
  std::vector<std::string_view> types;
  std::vector<StackFrame> stack;
};

Entry ReadEntry(const base::WireField& message, StackReader& stacks) {
  Entry entry;
  message.ForEach([&](const base::WireField& field) {
    if (field.number() == OpLogEntry::kName) entry.name = field.Bytes();
    if (field.number() == OpLogEntry::kFloatOps) entry.flops = FigureIn(field);
    if (field.number() == OpLogEntry::kTypes) entry.types.push_back(field.Bytes());
    if (field.number() == OpLogEntry::kCode) entry.stack = stacks.Read(field);
  });
  // Other messages can pass for a log, with a whole message in place of a name.
  if (std::ranges::any_of(entry.name, [](unsigned char c) { return c < ' '; }))
    throw Error(ErrorCode::kDataLoss, "an entry's name is not a node's");
  return entry;
}

void CheckNames(const std::vector<Entry>& entries, Profile& profile) {
  const auto is_foreign = [&](const Entry& entry) { return !profile.Find(entry.name); };
  const std::int64_t foreign = std::ranges::count_if(entries, is_foreign);
  if (foreign == 0) return;
  const std::string counts =
      fmt::format("{} of its {} nodes, such as '{}', are not in the graph", foreign, entries.size(),
                  std::ranges::find_if(entries, is_foreign)->name);
  // The log of a larger graph that this one was cut from names most of its nodes.
  const std::int64_t known = std::ssize(entries) - foreign;
  if (foreign > known && 2 * known < std::ssize(profile.nodes))
    throw base::InvalidArgument("this op log is from another graph: {}", counts);
  profile.notes.push_back("the op log may be from another graph: " + counts);
}

}  // namespace

void AddOpLog(std::string_view bytes, Profile& profile, GraphSource* source) {
  std::vector<Entry> entries;
  StackReader stacks(profile.strings);
  ReadWhole(bytes, "OpLogProto", [&](const base::WireField& log) {
    log.ForEach([&](const base::WireField& field) {
      if (field.number() == OpLog::kStrings) stacks.AddString(field);
    });
    log.ForEach([&](const base::WireField& field) {
      if (field.number() == OpLog::kEntries) entries.push_back(ReadEntry(field, stacks));
    });
  });
  if (bytes.empty()) throw base::InvalidArgument("this op log is empty");
  CheckNames(entries, profile);

  // TensorFlow's logger always starts its strings so.
  LoggedFlops logged{.counts = {}, .is_complete = stacks.StringAt(0) == "none"};
  for (Entry& entry : entries) {
    const std::optional<std::size_t> index = profile.Find(entry.name);
    if (!index) continue;
    ProfileNode& node = profile.nodes[*index];
    for (const std::string_view type : entry.types)
      node.AddType(profile.strings.Intern(base::ToValidUtf8(type)));
    if (!entry.stack.empty()) node.stack = std::move(entry.stack);
    if (entry.flops == 0) continue;
    logged.counts[*index] = node.flops = entry.flops;
    node.uncounted = graph::Uncounted::kNo;
  }
  if (source == nullptr) return;
  source->AddLogged(logged);
  source->Update();
}

}  // namespace stepscope::internal::model
