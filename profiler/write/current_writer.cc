#include "profiler/write/current_writer.h"

#include "base/thread_slots.h"
#include "profiler/write/step_feed.h"

namespace stepscope::internal::profiler {

std::atomic<int> recorded_level{0};
std::atomic<Epoch> running_epoch{0};
std::atomic<Epoch> first_continued_epoch{0};
// GCC takes the model from the definition, so it must be repeated here.
constinit thread_local ThreadWriter* this_thread_writer __attribute__((tls_model("initial-exec"))) =
    nullptr;

namespace {

struct Slot {
  explicit Slot(std::uint32_t number) noexcept : writer(number) {}
  void ThreadEnded() noexcept;

  ThreadWriter writer;
  std::atomic<int> open_steps{0};
};

constinit base::ThreadSlots<Slot> slots;
constinit thread_local Slot* this_thread_slot __attribute__((tls_model("initial-exec"))) = nullptr;
std::atomic<TraceBuffer*> running_buffer{nullptr};
std::atomic<void (*)(bool) noexcept> awaited_start{nullptr};
std::atomic<bool> starts_eagerly{false};
std::atomic<std::uint64_t> dropped_elsewhere{0};

void Slot::ThreadEnded() noexcept {
  if (IsInSession(writer)) writer.EndThread();
  this_thread_writer = nullptr;
  this_thread_slot = nullptr;
}

Slot* SlotOfThisThread() noexcept {
  if (this_thread_slot == nullptr) this_thread_slot = slots.Take();
  return this_thread_slot;
}

ThreadWriter* WriterOfThisThread() noexcept {
  if (this_thread_writer != nullptr) return this_thread_writer;
  Slot* const slot = SlotOfThisThread();
  if (slot == nullptr) return nullptr;
  slot->writer.BeginThread(IsInSession(slot->writer));
  return this_thread_writer = &slot->writer;
}

}  // namespace

void EnableRecording(TraceBuffer& buffer, Epoch epoch, int level, bool continues) noexcept {
  if (!continues) first_continued_epoch = epoch;
  running_buffer = &buffer;
  running_epoch = epoch;
  SetRecordedLevel(buffer, level);
}

void SetRecordedLevel(TraceBuffer& buffer, int level) noexcept {
  buffer.header().level = static_cast<Word>(level);
  recorded_level = level;
}

void AwaitFirstEvent(void (*start)(bool may_wait) noexcept, int level) noexcept {
  awaited_start = start;
  if (running_epoch == 0) recorded_level = level;
}

void StartAwaitedRecorder(bool may_wait) noexcept {
  // Starting allocates, and the allocator may record events.
  static thread_local bool starting __attribute__((tls_model("initial-exec"))) = false;
  const auto start = awaited_start.load();
  if (start == nullptr || std::exchange(starting, true)) return;
  const int callers_errno = errno;
  start(may_wait);
  errno = callers_errno;
  starting = false;
}

void RequireEagerStart() noexcept { starts_eagerly = true; }

bool MustStartEagerly() noexcept { return starts_eagerly || running_epoch != 0; }

void CountDroppedElsewhere(std::uint64_t events) noexcept { dropped_elsewhere += events; }

std::uint64_t DroppedByWriters() noexcept {
  std::uint64_t dropped = dropped_elsewhere;
  slots.ForEach([&dropped](const Slot& slot) { dropped += slot.writer.dropped(); });
  return dropped;
}

void StopNewEvents() noexcept { recorded_level = 0; }

void DisableRecording() noexcept {
  recorded_level = 0;
  running_epoch = 0;
}

void ForgetWritersAfterFork() noexcept {
  DisableRecording();
  starts_eagerly = false;
  slots.Forget();
  this_thread_writer = nullptr;
  this_thread_slot = nullptr;
}

Word SessionNow() noexcept { return base::ReadTicks(running_buffer.load()->tick_source()); }

std::size_t SlotCount() noexcept { return slots.size(); }

std::atomic<int>* OpenStepsOfThisThread() noexcept {
  Slot* const slot = SlotOfThisThread();
  return slot == nullptr ? nullptr : &slot->open_steps;
}

std::int64_t OpenSteps() noexcept {
  std::int64_t open = 0;
  slots.ForEach([&open](const Slot& slot) { open += slot.open_steps; });
  return open;
}

void NameThisThread(std::string_view name) noexcept {
  if (ThreadWriter* const writer = WriterOfThisThread()) {
    writer->SetThreadName(name, IsInSession(*writer));
  }
}

ThreadWriter* JoinRunningSession() noexcept {
  if (running_epoch == 0) StartAwaitedRecorder();
  if (running_epoch == 0) return nullptr;
  ThreadWriter* const writer = WriterOfThisThread();
  while (true) {
    // Read after taking the slot, whose last user cannot then have seen a later epoch.
    TraceBuffer& buffer = *running_buffer;
    const TraceBuffer::Pin pin(buffer);
    const Epoch epoch = buffer.open_epoch();
    // This thread may have stalled while the others moved on, and a ring may be opening anew.
    if (running_epoch == 0) return nullptr;
    if (running_buffer != &buffer) continue;
    if (epoch == 0) return nullptr;
    if (writer == nullptr) {
      ++buffer.header().loss.buffer_full;
      ++dropped_elsewhere;
    } else if (writer->epoch() != epoch) {
      writer->Join(buffer, epoch);
    }
    return writer;
  }
}

}  // namespace stepscope::internal::profiler
