#pragma once

#include <condition_variable>
#include <cstdint>
#include <thread>

#include "base/mutex.h"
#include "profiler/sources/gpu/cupti/library.h"
#include "profiler/sources/gpu/cupti/translator.h"
#include "profiler/sources/gpu/device_clock.h"

namespace stepscope::internal::profiler {

/// Copies a message from CUPTI's state callback, for the drain to tell. Any thread, at any time.
void PostCuptiMessage(bool fatal, CUptiResult result, const char* message) noexcept;

/// The thread that reads CUPTI's buffers, flushes it a few times a second, and keeps its clock.
class Drain {
 public:
  /// Throws Error if CUPTI does not tell the time.
  Drain(const Cupti& cupti, std::uint64_t generation);
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;

  /// Reads what is left.
  ~Drain();

  /// Returns once the buffers that have come back are written.
  void CatchUp() noexcept;

  /// Returns once it is making no flush, and will make none.
  void StopFlushing() noexcept;

 private:
  void Run() noexcept;
  void ReadFullBuffers();
  CUptiResult TakeAnchor();

  const Cupti* cupti_;
  DeviceClock clock_;
  Translator translator_;

  base::Mutex mutex_;
  std::condition_variable answered_;
  std::uint64_t asked_for_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  std::uint64_t done_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  bool flushes_ STEPSCOPE_GUARDED_BY(mutex_) = true;
  bool stopping_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace stepscope::internal::profiler
