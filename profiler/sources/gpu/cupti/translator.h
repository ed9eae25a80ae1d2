#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <unordered_map>

#include "profiler/sources/gpu/cupti/buffers.h"
#include "profiler/sources/gpu/cupti/library.h"
#include "profiler/sources/gpu/device_clock.h"
#include "profiler/write/format.h"
#include "recording/gpu/device_record.h"

namespace stepscope::internal::profiler {

class ThreadWriter;

/// Turns CUPTI's buffers into device records in the running recording. For one thread. It borrows
/// both arguments, and the clock must have an anchor from after a buffer came back.
class Translator {
 public:
  /// `generation` counts the process's recordings, from 1.
  Translator(const Cupti& cupti, const DeviceClock& clock, std::uint64_t generation);

  void Translate(const Buffers::Buffer& buffer);

  void Count(DeviceLoss loss, std::uint64_t count) noexcept { losses_[loss] += count; }

  /// Writes what has been counted, or keeps it for when there is room.
  void WriteLosses() noexcept;

 private:
  void TranslateRecord(const CUpti_Activity& activity);
  void TranslateRareRecord(const CUpti_Activity& activity);
  template <typename Source>
  void WriteWork(DeviceRecordType type, std::string_view name, const Source& source,
                 DeviceRecord record);
  void WriteTimed(DeviceRecordType type, std::string_view name, std::uint64_t start,
                  std::uint64_t end, DeviceRecord record);
  const std::string& CallName(CUpti_ActivityKind kind, std::uint32_t id);
  void Dump(const Buffers::Buffer& buffer) const;
  void DumpString(const char* text) const;

  const Cupti* cupti_;
  const DeviceClock* clock_;
  bool graph_links_are_uncertain_;
  ThreadWriter* writer_ = nullptr;  // null while nothing is recording
  std::array<std::uint64_t, kDeviceLosses.size()> losses_{};
  std::unordered_map<std::uint64_t, std::string> call_names_;
  std::shared_ptr<std::FILE> dump_;  // for STEPSCOPE_CUPTI_DUMP
};

}  // namespace stepscope::internal::profiler
