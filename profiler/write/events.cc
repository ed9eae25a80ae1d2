#include "stepscope/events.h"

#include "profiler/write/current_writer.h"
#include "profiler/write/thread_writer.h"

namespace stepscope {

void SetThreadName(std::string_view name) noexcept { internal::profiler::NameThisThread(name); }

namespace internal::profiler {
namespace {

template <typename... Words>
void Write(Word head, std::string_view name, Words... words) noexcept {
  if (ThreadWriter* const writer = CurrentWriter()) writer->WriteEvent(head, name, words...);
}

// Returns the new id, or 0 if the event was not recorded.
std::uint64_t WriteWithNewId(RecordKind kind, std::string_view name) noexcept {
  ThreadWriter* const writer = CurrentWriter();
  if (writer == nullptr) return 0;
  const Word id = writer->NewId();
  return writer->WriteEvent(KindField::Pack(kind), name, id) ? id : 0;
}

}  // namespace

void WriteInstant(std::string_view name, const NamedArg* first_arg,
                  const NamedArg* end_of_args) noexcept {
  ThreadWriter* const writer = CurrentWriter();
  if (writer == nullptr) return;
  OpenSpan* const entry = writer->Open(RecordKind::kInstant, name).entry;
  if (entry == nullptr) return;
  for (const NamedArg& arg : std::span(first_arg, end_of_args))
    writer->AddArg(*entry, arg.key, arg.value);
  writer->Close(*entry, entry->start.load(std::memory_order_relaxed));
}

void WriteCounter(std::string_view name, const ArgValue& value) noexcept {
  Write(KindField::Pack(RecordKind::kCounter) | TypeField::Pack(TypeOf(value)), name,
        value.stored().bits);
}

std::uint64_t WriteFlowBegin(std::string_view name) noexcept {
  return WriteWithNewId(RecordKind::kFlowBegin, name);
}

void WriteFlowEnd(std::uint64_t id) noexcept {
  Write(KindField::Pack(RecordKind::kFlowEnd), {}, id);
}

std::uint64_t WriteAsyncBegin(std::string_view name) noexcept {
  return WriteWithNewId(RecordKind::kAsyncBegin, name);
}

void WriteAsyncArg(std::uint64_t id, std::string_view key, const ArgValue& value) noexcept {
  if (ThreadWriter* const writer = CurrentWriter()) writer->AddAsyncArg(id, key, value);
}

void WriteAsyncEnd(std::uint64_t id) noexcept {
  Write(KindField::Pack(RecordKind::kAsyncEnd), {}, id);
}

void WriteAllocation(std::string_view allocator, const void* address, std::uint64_t bytes,
                     AllocatorState state, bool freed) noexcept {
  Write(KindField::Pack(RecordKind::kAllocation) | FreedField::Pack(freed), allocator,
        reinterpret_cast<std::uintptr_t>(address), bytes, state.bytes_in_use, state.bytes_limit);
}

}  // namespace internal::profiler
}  // namespace stepscope
