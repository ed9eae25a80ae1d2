#include "profiler/sources/gpu/status.h"

#include <algorithm>
#include <new>

#include "base/forks.h"
#include "base/quiet_write.h"
#include "base/text.h"
#include "profiler/control/recorder.h"

namespace stepscope::internal::profiler {
namespace {

// A fork in the middle of the first Get() would leave the child waiting for it for ever.
[[maybe_unused]] const GpuStatus& status_made_at_load = GpuStatus::Get();

}  // namespace

GpuStatus& GpuStatus::Get() {
  static GpuStatus* const status = [] {
    base::HandleForks(base::ForkParticipant::kGpuStatus,
                      {.in_child = [] { new (&Get()) GpuStatus; }});
    return new GpuStatus;
  }();
  return *status;
}

void GpuStatus::Reset() {
  const base::MutexLock lock(mutex_);
  status_ = {};
  Publish();
}

void GpuStatus::SetAttributes(SourceStatus::Attributes attributes) {
  const base::MutexLock lock(mutex_);
  status_.attributes = std::move(attributes);
  status_.note_if_unclosed = kGpuNoteIfUnclosed;
  Publish();
}

void GpuStatus::SetDevice(std::uint32_t device, SourceStatus::Attributes properties) {
  const base::MutexLock lock(mutex_);
  status_.devices[device] = std::move(properties);
  Publish();
}

void GpuStatus::Note(std::string_view lead, std::string_view sentence) noexcept {
  constexpr std::size_t kMostNotes = 8;  // More would crowd the devices out of the metadata.
  constexpr std::size_t kMostPrinted = 100;
  try {
    const std::string note = std::string(lead) + base::ToTerminalText(sentence);
    const base::MutexLock lock(mutex_);
    if (printed_.size() < kMostPrinted && printed_.insert(note).second) base::Warn(lead, sentence);
    if (status_.notes.size() == kMostNotes || std::ranges::count(status_.notes, note) != 0) return;
    status_.notes.push_back(note);
    Publish();
  } catch (const std::bad_alloc&) {
    base::Warn(kGpuIsIncomplete, "out of memory");
  }
}

void GpuStatus::Publish() const { Recorder::Get().SetStatus(SourceId::kGpu, status_); }

}  // namespace stepscope::internal::profiler
