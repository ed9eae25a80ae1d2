#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "profiler/write/format.h"
#include "recording/gpu/device_record.h"

namespace stepscope::internal::profiler {

/// What is known of GPU tracing since its last start, which it keeps in every recording's header.
/// Any thread may call it, except from a CUPTI callback.
class GpuStatus {
 public:
  /// It is never destroyed, and starts empty in a forked child.
  static GpuStatus& Get();

  void Reset();
  void SetMetadata(const std::string& key, const std::string& value);
  void SetDevice(std::uint32_t device, const std::string& properties_and_name);

  /// `lead` is kGpuIsOff or kGpuIsIncomplete. The process prints each sentence once.
  void Note(std::string_view lead, std::string_view sentence) noexcept;

 private:
  void Publish() const;

  std::mutex mutex_;
  std::vector<std::string> notes_;
  std::map<std::string, std::string> metadata_;
  std::map<std::uint32_t, std::string> devices_;
  std::set<std::string> printed_;
};

}  // namespace stepscope::internal::profiler
