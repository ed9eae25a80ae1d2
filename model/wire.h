// Reading the messages that a profile is made from.
#pragma once

#include <string_view>
#include <unordered_map>

#include "base/invalid_argument.h"
#include "base/wire_field.h"
#include "model/profile.h"

namespace stepscope::internal::model {

/// Calls read(message) for the message that is the whole of `bytes`. Throws Error, which calls it
/// `what`, if it is damaged or cut short.
template <typename Read>
void ReadWhole(std::string_view bytes, std::string_view what, const Read& read) {
  bool was_cut = false;
  try {
    read(base::WireField::Root(bytes, was_cut));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDataLoss) throw;
    throw base::InvalidArgument("this is not a binary {}: {}", what, error.what());
  }
  if (was_cut) throw base::InvalidArgument("this is not a binary {}, or it is cut short", what);
}

/// A time, a count or a size. One that is negative means nothing, and is taken as 0.
inline std::int64_t FigureIn(const base::WireField& field) {
  return std::max<std::int64_t>(field.Int(), 0);
}

/// From an AllocationRecord.
NodeStep::Allocation ReadAllocation(const base::WireField& record);

/// The strings that the stacks of one file refer to by number.
class StackReader {
 public:
  explicit StackReader(StringTable& strings) : strings_(&strings) {}

  /// From an entry of the file's map.
  void AddString(const base::WireField& entry);
  [[nodiscard]] std::string_view StringAt(std::int64_t id) const { return (*strings_)[Find(id)]; }

  /// From a CodeDef.
  std::vector<StackFrame> Read(const base::WireField& code);

 private:
  [[nodiscard]] StringId Find(std::int64_t id) const;

  StringTable* strings_;
  std::unordered_map<std::int64_t, StringId> by_id_;
};

}  // namespace stepscope::internal::model
