// Start() and Stop(): the program's own session, of which there is one at a time.
#include <pthread.h>

#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "profiler/control/option_checks.h"
#include "profiler/control/recorder.h"
#include "profiler/sources/step_usage.h"
#include "stepscope/profiler.h"

namespace stepscope {
namespace {

using internal::profiler::Reader;
using internal::profiler::Stage;

class Sessions {
 public:
  std::uint32_t Start(const ProfilerOptions& options) {
    const std::scoped_lock lock(mutex_);
    if (reader_ != nullptr) throw AlreadyRunningError();
    internal::profiler::CheckLevel(options.level, "the profiler's level");
    internal::profiler::CheckRecordingBytes(options.max_bytes, "the profiler's max_bytes");
    internal::profiler::CheckGpuOptions(options.gpu);
    auto reader = std::make_unique<Reader>(
        Reader::Wishes{.purpose = Reader::Purpose::kSession,
                       .level = options.level,
                       .max_bytes = options.max_bytes,
                       .force_monotonic_clock = options.force_monotonic_clock,
                       .gpu = options.gpu});
    Stage::Get().Add(*reader);
    reader_ = reader.release();
    WantStepUsage(internal::profiler::UsageReader::kSession, options.step_usage);
    return ++number_;
  }

  /// Stops the running session if there is one and, where `only` is given, it is that one.
  std::optional<Trace> Stop(std::optional<std::uint32_t> only) {
    const std::scoped_lock lock(mutex_);
    if (reader_ == nullptr || only.value_or(number_) != number_) return std::nullopt;
    const std::unique_ptr<Reader> reader(std::exchange(reader_, nullptr));
    WantStepUsage(internal::profiler::UsageReader::kSession, false);
    return Stage::Get().Finish(*reader);
  }

  /// The parent's session is not ours, and a thread that did not survive may hold the mutex.
  void ResetInForkedChild() noexcept {
    new (&mutex_) std::mutex;
    reader_ = nullptr;
    WantStepUsage(internal::profiler::UsageReader::kSession, false);
  }

 private:
  std::mutex mutex_;
  Reader* reader_ = nullptr;  // owned, but not destroyed at exit, when other threads may use it
  std::uint32_t number_ = 0;
};

// Has no destructor to run, so it can be used at any point of start-up or exit.
constinit Sessions sessions;

[[maybe_unused]] const int kForkHandlerStatus =
    pthread_atfork(nullptr, nullptr, [] { sessions.ResetInForkedChild(); });

}  // namespace

void Start(const ProfilerOptions& options) { sessions.Start(options); }

Trace Stop() {
  std::optional<Trace> trace = sessions.Stop(std::nullopt);
  if (!trace) throw NotRunningError();
  return std::move(*trace);
}

ScopedProfiler::ScopedProfiler(Trace& result, const ProfilerOptions& options)
    : result_(&result), session_(sessions.Start(options)) {}

ScopedProfiler::~ScopedProfiler() {
  try {
    if (std::optional<Trace> trace = sessions.Stop(session_)) *result_ = std::move(*trace);
  } catch (const std::exception&) {
    // A destructor cannot throw, so the trace itself says that its events were lost.
    *result_ = Trace();
    result_->loss.unreadable = 1;
  }
}

}  // namespace stepscope
