#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "profiler/write/format.h"
#include "recording/gpu/device_record.h"
#include "recording/metadata.h"

namespace stepscope::internal::profiler {

/// What is known of GPU tracing since its last start, which it keeps in every recording's metadata.
/// Any thread may call it, except from a CUPTI callback.
class GpuStatus {
 public:
  /// It is never destroyed, and starts empty in a forked child.
  static GpuStatus& Get();

  void Reset();

  /// Says that the collector has started, and with what.
  void SetAttributes(SourceStatus::Attributes attributes);
  void SetDevice(std::uint32_t device, SourceStatus::Attributes properties);

  /// `lead` is kGpuIsOff or kGpuIsIncomplete. The process prints each sentence once.
  void Note(std::string_view lead, std::string_view sentence) noexcept;

 private:
  void Publish() const STEPSCOPE_REQUIRES(mutex_);

  base::Mutex mutex_;
  SourceStatus status_ STEPSCOPE_GUARDED_BY(mutex_);
  std::set<std::string> printed_ STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::profiler
