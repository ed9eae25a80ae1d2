#include "profiler/sources/gpu/status.h"

#include <pthread.h>

#include <algorithm>
#include <new>

#include "base/quiet_write.h"
#include "base/text.h"
#include "profiler/control/recorder.h"

namespace stepscope::internal::profiler {
namespace {

[[maybe_unused]] const GpuStatus& made_before_any_fork = GpuStatus::Get();

}  // namespace

GpuStatus& GpuStatus::Get() {
  static GpuStatus* const status = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&Get()) GpuStatus; });
    return new GpuStatus;
  }();
  return *status;
}

void GpuStatus::Reset() {
  const std::scoped_lock lock(mutex_);
  notes_.clear();
  metadata_.clear();
  devices_.clear();
  Publish();
}

void GpuStatus::SetMetadata(const std::string& key, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  metadata_[key] = base::ToTerminalText(value);
  Publish();
}

void GpuStatus::SetDevice(std::uint32_t device, const std::string& properties_and_name) {
  const std::scoped_lock lock(mutex_);
  devices_[device] = base::ToTerminalText(properties_and_name);
  Publish();
}

void GpuStatus::Note(std::string_view lead, std::string_view sentence) noexcept {
  constexpr std::size_t kMostNotes = 8;  // the header has room for no more
  constexpr std::size_t kMostPrinted = 100;
  try {
    const std::string note = std::string(lead) + base::ToTerminalText(sentence);
    const std::scoped_lock lock(mutex_);
    if (printed_.size() < kMostPrinted && printed_.insert(note).second) base::Warn(lead, sentence);
    if (notes_.size() == kMostNotes || std::ranges::count(notes_, note) != 0) return;
    notes_.push_back(note);
    Publish();
  } catch (const std::bad_alloc&) {
    base::Warn(kGpuIsIncomplete, "out of memory");
  }
}

// The most important first, as the end may be cut off.
void GpuStatus::Publish() const {
  std::string text;
  const auto add = [&](std::string_view key, const std::string& value) {
    text.append(key).append("=").append(value).append("\n");
  };
  for (const std::string& note : notes_) add(kStatusNote, note);
  for (const auto& [key, value] : metadata_) add(key, value);
  for (const auto& [device, rest] : devices_)
    add(kStatusDevice, std::to_string(device) + " " + rest);
  Stage::Get().SetDeviceStatus(std::move(text));
}

}  // namespace stepscope::internal::profiler
