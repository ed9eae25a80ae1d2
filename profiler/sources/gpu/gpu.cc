#include "profiler/sources/gpu/gpu.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <string>
#include <thread>

#include "profiler/sources/gpu/collector.h"
#include "profiler/sources/gpu/status.h"
#include "profiler/write/current_writer.h"

namespace stepscope::internal::profiler {
namespace {

// Counts the collector's users, and serialises its starts and stops. No CUPTI callback comes here.
struct Control {
  std::mutex mutex;
  int users = 0;
  Collector* collector = nullptr;  // while it runs; not destroyed at exit
  GpuOptions options;              // that it began with
  bool has_exit_handler = false;
  bool has_exited = false;
};

constinit Control control;
constinit std::atomic<bool> held_until_exit{false};

// Starting CUPTI may initialise the driver, which then calls the injection on the same thread.
constinit thread_local bool is_starting __attribute__((tls_model("initial-exec"))) = false;

[[maybe_unused]] const int kForkHandlerStatus = pthread_atfork(nullptr, nullptr, [] {
  NoteForkInChild();
  new (&control) Control;
  held_until_exit = false;
});

void Stop() noexcept { delete std::exchange(control.collector, nullptr); }

// A line of device status. It is never destroyed, as a recording may end during exit.
const std::string* const kWorkIsKept = new std::string(
    std::string(kStatusNote) + "=" + std::string(kGpuIsIncomplete) +
    "Its latest work is missing, as CUPTI keeps a buffer until all in it has finished, and tracing "
    "goes on for another recording (cuptiActivityFlushAll)\n");

// Only a stop may force CUPTI to hand over everything.
std::string_view Flush() noexcept {
  if (control.collector == nullptr || control.collector->Flush()) return {};
  return *kWorkIsKept;
}

void StopAtExit() {
  // The thread that calls exit() may be in the middle of starting it.
  if (is_starting) return;
  const std::scoped_lock lock(control.mutex);
  control.has_exited = true;
  Stop();
}

void Start(const GpuOptions& options) noexcept {
  if (control.collector != nullptr || control.has_exited) return;
  is_starting = true;
  try {
    GpuStatus::Get().Reset();
    control.options = options;
    control.collector = StartCollector(options).release();
  } catch (const std::exception& error) {
    GpuStatus::Get().Note(kGpuIsOff, error.what());
  }
  is_starting = false;
  if (control.collector != nullptr && !std::exchange(control.has_exit_handler, true))
    std::atexit(StopAtExit);
}

}  // namespace

void AcquireGpu(const GpuOptions& options) noexcept {
  const std::scoped_lock lock(control.mutex);
  ++control.users;
  const GpuOptions& running = control.options;
  if (control.collector != nullptr &&
      ((options.waits && !running.waits) || (options.overhead && !running.overhead) ||
       (options.memory && !running.memory) || options.whole_graphs != running.whole_graphs)) {
    GpuStatus::Get().Note(kGpuIsIncomplete,
                          "The collector was running already, and goes on with the kinds of record "
                          "that it began with (cuptiActivityEnable was not called)");
  }
  Start(options);
}

std::string_view ReleaseGpu(const GpuOptions& options) noexcept {
  std::unique_lock lock(control.mutex);
  if (control.users == 0) return {};  // a forked child, giving back its parent's
  if (control.collector != nullptr) {
    if (control.users == 1 && !held_until_exit) control.collector->StopFollowingSpans();
    lock.unlock();
    if (options.synchronize) {
      SynchronizeContext();
    } else {
      std::this_thread::sleep_for(options.grace);
    }
    lock.lock();
  }
  if (--control.users == 0 && !held_until_exit) Stop();
  if (control.collector != nullptr) control.collector->FollowSpans();
  return Flush();
}

std::string_view FlushGpu() noexcept {
  const std::scoped_lock lock(control.mutex);
  return Flush();
}

void ForgetUnusedGpuStatus() {
  const std::unique_lock lock(control.mutex, std::try_to_lock);
  if (lock && control.users == 0 && control.collector == nullptr) GpuStatus::Get().Reset();
}

bool IsGpuHeldUntilExit() noexcept { return held_until_exit; }

// The driver is initialising on this thread, and whoever has a mutex may be waiting for that.
void AcquireGpuUntilExit() noexcept {
  held_until_exit = true;
  if (is_starting) return;
  StartAwaitedRecorder(/*may_wait=*/false);
  const std::unique_lock lock(control.mutex, std::try_to_lock);
  if (lock) Start({.enabled = true});
}

bool UsesCuda() noexcept {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver != nullptr) dlclose(driver);
  return driver != nullptr;
}

}  // namespace stepscope::internal::profiler
