// Which flight recorder a process has: the program's own, else the environment's, else a client's.
#include "stepscope/flight_recorder.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <thread>
#include <utility>

#include "base/file.h"
#include "base/forks.h"
#include "base/mutex.h"
#include "base/quiet_write.h"
#include "profiler/control/identity.h"
#include "profiler/control/recorder.h"
#include "profiler/flight/environment.h"
#include "profiler/flight/flight_session.h"
#include "profiler/flight/remote.h"
#include "profiler/write/current_writer.h"
#include "recording/decoder.h"

namespace stepscope {
namespace internal::profiler {
namespace {

// Nobody called, so there is nobody to throw to.
void WarnUnrecorded(const std::exception& error) noexcept {
  std::array<char, 64> lead{};
  std::snprintf(lead.data(), lead.size(),
                "process %d runs without its flight recorder: ", getpid());
  base::Warn(lead.data(), error.what());
}

class FlightController {
 public:
  static FlightController& Get() {
    static auto* const never_destroyed = new FlightController;
    return *never_destroyed;
  }

  void StartOwn(const FlightRecorderOptions& options) {
    FlightRecorderOptions checked = Checked(options);
    const base::MutexLock no_copies(copy_mutex_);
    const base::MutexLock lock(mutex_);
    if (own_) {
      throw Error(ErrorCode::kAlreadyExists, "this program has a flight recorder already");
    }
    SetAwaited(false);
    flight_.reset();  // it may have the same file or signal
    try {
      Start(checked, /*is_forked_child=*/false);
    } catch (...) {
      FallBackOnEnvironment();
      throw;
    }
    own_ = std::move(checked);
  }

  void StopOwn() noexcept {
    const base::MutexLock no_copies(copy_mutex_);
    const base::MutexLock lock(mutex_);
    SetAwaited(false);
    own_.reset();
    flight_.reset();
    FallBackOnEnvironment();
  }

  void StartRemote(const FlightRecorderOptions& options) {
    StartAwaitedRecorder();
    const base::MutexLock lock(mutex_);
    if (flight_ != nullptr) return;
    flight_ = std::make_unique<FlightSession>(Checked(options), false);
    is_remote_ = true;
  }

  bool StopRemote() {
    const base::MutexLock no_copies(copy_mutex_);
    const base::MutexLock lock(mutex_);
    const bool was_any = flight_ != nullptr || awaited_;
    if (std::exchange(is_remote_, false)) flight_.reset();
    return was_any;
  }

  /// Returns use(flight), or throws Error if there is none.
  template <typename Use>
  auto With(const Use& use) {
    StartAwaitedRecorder();
    const base::MutexLock lock(mutex_);
    if (flight_ == nullptr) {
      throw Error(
          ErrorCode::kNotFound,
          own_ ? "this forked child has no flight recorder: one needs a path that it can create"
               : "this process has no flight recorder; give it a FlightRecorder, or set "
                 "STEPSCOPE_FLIGHT_BYTES=16M");
    }
    return use(*flight_);
  }

  Snapshot Copy(std::optional<std::int64_t> last_ns) {
    const base::MutexLock lock(copy_mutex_);
    With([](const FlightSession& /*flight*/) {});
    return Recorder::Get().CopyRing(last_ns);
  }

  void Load() noexcept {
    // The child must find the options whole.
    base::HandleForks(base::ForkParticipant::kFlightRecorder,
                      {.before = []() STEPSCOPE_UNCHECKED_LOCKING { Get().mutex_.lock(); },
                       .in_parent = []() STEPSCOPE_UNCHECKED_LOCKING { Get().mutex_.unlock(); },
                       .in_child = [] { Get().ResetInForkedChild(); }});
    const base::MutexLock lock(mutex_);
    try {
      environment_ = ReadEnvironment(secure_getenv);
      if (environment_) {
        environment_->options = Checked(environment_->options);
        std::string& listing = environment_->directory;
        if (!listing.empty())
          listing = std::filesystem::absolute(listing);  // the program may chdir
        // Or it would kill a process that has made no event yet.
        if (const int signal = environment_->options.triggers.signal; signal != 0)
          HandleTriggerSignal(signal);
      }
      FallBackOnEnvironment();
    } catch (const std::exception& error) {
      environment_.reset();
      WarnUnrecorded(error);
    }
  }

  // Marks the file as closed, so that an exit is not taken for a crash.
  void Unload() noexcept STEPSCOPE_UNCHECKED_LOCKING {
    // exit() may have been called from a signal handler, on a thread that holds the mutex.
    constexpr int kTries = 2000;
    for (int i = 0; i < kTries; ++i) {
      if (std::try_lock(copy_mutex_, mutex_) < 0) {
        const std::scoped_lock lock(std::adopt_lock, copy_mutex_, mutex_);
        SetAwaited(false);
        environment_.reset();
        flight_.reset();
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

 private:
  [[nodiscard]] const FlightRecorderOptions* Wanted() const noexcept STEPSCOPE_REQUIRES(mutex_) {
    return own_ ? &*own_ : (environment_ ? &environment_->options : nullptr);
  }

  [[nodiscard]] std::string directory() const STEPSCOPE_REQUIRES(mutex_) {
    return environment_ ? environment_->directory : "";
  }

  [[nodiscard]] std::string ListedPath(const char* ending) const STEPSCOPE_REQUIRES(mutex_) {
    return directory() + "/" + std::to_string(getpid()) + "-" + std::to_string(base::UnixNanos()) +
           ending;
  }

  // Whoever reads the directory must learn that a process is missing. A full disk has room for an
  // empty file.
  void ListAsUnrecorded() const noexcept STEPSCOPE_REQUIRES(mutex_) {
    try {
      if (!directory().empty()) base::WriteFile(ListedPath(".unrecorded"), {});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the warning is all there is
    }
  }

  // With a directory, every recording of this process can be found there.
  void Start(FlightRecorderOptions options, bool is_forked_child) STEPSCOPE_REQUIRES(mutex_) {
    is_remote_ = false;
    RereadIdentity();
    const std::string listed = ListedPath(".stepscope");
    const bool only_there = !directory().empty() && options.path.empty();
    if (!directory().empty()) base::CreateDirectories(directory());
    if (only_there) options.path = listed;
    flight_ = std::make_unique<FlightSession>(options, is_forked_child && !only_there);
    if (directory().empty() || only_there) return;
    std::error_code error;
    std::filesystem::create_hard_link(flight_->path(), listed, error);
    if (error) std::filesystem::create_symlink(flight_->path(), listed, error);
  }

  // A recorder that nobody constructed starts at the first event. So a program that only links the
  // library, such as the one that reads the last run's file, sets no file aside.
  void SetAwaited(bool awaited) noexcept STEPSCOPE_REQUIRES(mutex_) {
    awaited_ = awaited;
    const FlightRecorderOptions* const options = Wanted();
    AwaitFirstEvent(awaited ? StartAtFirstEvent : nullptr,
                    awaited && options != nullptr ? options->level : 0);
  }

  void FallBackOnEnvironment() noexcept STEPSCOPE_REQUIRES(mutex_) {
    is_remote_ = false;
    if (!environment_) return;
    SetAwaited(true);
    if (MustStartEagerly()) StartAwaited();
  }

  void StartAwaited() noexcept STEPSCOPE_REQUIRES(mutex_) {
    const FlightRecorderOptions* const options = Wanted();
    if (!awaited_ || options == nullptr) return;
    try {
      Start(*options, is_forked_child_);
    } catch (const std::exception& error) {
      WarnUnrecorded(error);
      ListAsUnrecorded();
    }
    SetAwaited(false);
  }

  static void StartAtFirstEvent(bool may_wait) noexcept {
    FlightController& self = Get();
    if (may_wait) {
      self.mutex_.lock();
    } else if (!self.mutex_.try_lock()) {
      return;
    }
    self.StartAwaited();
    self.mutex_.unlock();
  }

  // The mutex has been held since before the fork, and the Recorder has been reset by now.
  void ResetInForkedChild() noexcept STEPSCOPE_UNCHECKED_LOCKING {
    if (flight_ != nullptr) flight_->CloseInheritedFile();
    Saver* const saver = flight_ == nullptr ? nullptr : flight_->saver();
    new (&copy_mutex_) base::Mutex;
    inherited_ = flight_.release();  // its threads are gone, and its ring is not mapped here
    is_forked_child_ = true;
    is_remote_ = false;
    const FlightRecorderOptions* const options = Wanted();
    SetAwaited(options != nullptr &&
               (!options->path.empty() || (environment_ && !environment_->directory.empty())));
    if (saver != nullptr && !awaited_) saver->RestoreSignal();
    mutex_.unlock();
  }

  // A snapshot holds only `copy_mutex_` while it copies, so that fork() and Trigger() need not wait
  // for it. Ending a session takes both, in this order.
  base::Mutex copy_mutex_;
  base::Mutex mutex_;
  std::optional<FlightRecorderOptions> own_ STEPSCOPE_GUARDED_BY(mutex_);
  std::optional<EnvironmentOptions> environment_ STEPSCOPE_GUARDED_BY(mutex_);
  std::unique_ptr<FlightSession> flight_ STEPSCOPE_GUARDED_BY(mutex_);
  const FlightSession* inherited_ = nullptr;  // It is kept only so that leak checkers find it.
  bool awaited_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  bool is_remote_ STEPSCOPE_GUARDED_BY(mutex_) = false;
  bool is_forked_child_ STEPSCOPE_GUARDED_BY(mutex_) = false;
};

const struct Lifetime {
  Lifetime() noexcept { FlightController::Get().Load(); }
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;
  ~Lifetime() { FlightController::Get().Unload(); }
} kLifetime;

}  // namespace

void StartRemoteFlight(const FlightRecorderOptions& options) {
  FlightController::Get().StartRemote(options);
}

bool StopRemoteFlight() { return FlightController::Get().StopRemote(); }

void CloseFlightForExit() noexcept { FlightController::Get().Unload(); }

Trace RecentPast(std::optional<std::int64_t> last_ns) {
  return Decode(FlightController::Get().Copy(last_ns));
}

}  // namespace internal::profiler

using internal::profiler::FlightController;
using internal::profiler::FlightSession;

FlightRecorder::FlightRecorder(const FlightRecorderOptions& options) {
  FlightController::Get().StartOwn(options);
}

FlightRecorder::~FlightRecorder() { FlightController::Get().StopOwn(); }

// NOLINTBEGIN(readability-convert-member-functions-to-static): the object stands for the recorder

Trace FlightRecorder::Snapshot() const { return internal::profiler::RecentPast(std::nullopt); }

Trace FlightRecorder::Snapshot(std::chrono::nanoseconds last) const {
  if (last.count() <= 0)
    throw Error(ErrorCode::kInvalidArgument, "a snapshot's time must be above 0");
  return internal::profiler::RecentPast(last.count());
}

void FlightRecorder::Trigger(std::string_view reason) const {
  FlightController::Get().With([&](FlightSession& flight) {
    if (flight.saver() == nullptr) {
      throw Error(ErrorCode::kFailedPrecondition,
                  "the flight recorder has no triggers.directory to save into");
    }
    flight.saver()->Trigger(std::string(reason));
  });
}

FlightRecorder::Saves FlightRecorder::saves() const {
  return FlightController::Get().With([](FlightSession& flight) {
    return flight.saver() == nullptr ? Saves() : flight.saver()->saves();
  });
}

std::string FlightRecorder::path() const {
  return FlightController::Get().With([](const FlightSession& flight) { return flight.path(); });
}

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace stepscope
