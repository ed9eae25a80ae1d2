#include "model/wire.h"

#include "base/text.h"
#include "proto/map_entry.h"
#include "proto/step_stats_fields.h"
#include "proto/tfprof/fields.h"

namespace stepscope::internal::model {

using proto::tfprof::CodeFrame;

NodeStep::Allocation ReadAllocation(const base::WireField& record) {
  return {
      .time = std::max<std::int64_t>(record.IntAt(proto::step_stats::AllocationRecord::kMicros), 0),
      .bytes =
          std::max(record.IntAt(proto::step_stats::AllocationRecord::kBytes), -kLargestFigure)};
}

void StackReader::AddString(const base::WireField& entry) {
  by_id_[entry.IntAt(proto::MapEntry::kKey)] =
      strings_->Intern(base::ToValidUtf8(entry.MessageAt(proto::MapEntry::kValue).Bytes()));
}

StringId StackReader::Find(std::int64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? 0 : found->second;
}

std::vector<StackFrame> StackReader::Read(const base::WireField& code) {
  std::vector<StackFrame> stack;
  const StringId unset = Find(0);
  code.ForEach([&](const base::WireField& message) {
    if (message.number() != proto::tfprof::Code::kFrames) return;
    StackFrame frame{.file = unset, .function = unset};
    message.ForEach([&](const base::WireField& field) {
      const std::uint32_t number = field.number();
      if (number == CodeFrame::kFileId) frame.file = Find(field.Int());
      if (number == CodeFrame::kFunctionId) frame.function = Find(field.Int());
      if (number == CodeFrame::kLine) frame.line = static_cast<std::int32_t>(field.Int());
      if (number == CodeFrame::kFile)
        frame.file = strings_->Intern(base::ToValidUtf8(field.Bytes()));
      if (number == CodeFrame::kFunction)
        frame.function = strings_->Intern(base::ToValidUtf8(field.Bytes()));
    });
    stack.push_back(frame);
  });
  return stack;
}

}  // namespace stepscope::internal::model
