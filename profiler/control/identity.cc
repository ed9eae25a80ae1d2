#include "profiler/control/identity.h"

#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/forks.h"
#include "base/mutex.h"
#include "base/quiet_write.h"
#include "profiler/control/launchers.h"
#include "profiler/control/option_tables.h"
#include "profiler/control/recorder.h"
#include "stepscope/profiler.h"

namespace stepscope {
namespace internal::profiler {
namespace {

// Early in a machine's life there may be no random bytes yet. The clock then tells processes apart.
std::uint64_t RandomId() noexcept {
  std::uint64_t id = 0;
  [[maybe_unused]] const ssize_t filled = getrandom(&id, sizeof(id), GRND_NONBLOCK);
  return id ^ static_cast<std::uint64_t>(base::UnixNanos());
}

// No other lock is taken while its own is held. It is never destroyed.
class ThisProcess {
 public:
  static ThisProcess& Get() {
    static auto* const process = new ThisProcess;
    return *process;
  }

  [[nodiscard]] Identity identity() {
    const base::MutexLock lock(mutex_);
    return Overlay(from_program_, from_environment_);
  }

  void Set(const Identity& identity) {
    const base::MutexLock lock(mutex_);
    from_program_ = identity;
  }

  /// Returns whether the environment says something else than it did.
  bool ReadEnvironment() {
    std::vector<std::string> problems;
    const Identity found = IdentityFromEnvironment(secure_getenv, problems);
    base::MutexLock lock(mutex_);
    const bool has_changed = std::exchange(from_environment_, found) != found;
    const bool is_news = std::exchange(problems_, problems) != problems;
    lock.unlock();
    if (is_news) {
      for (const std::string& problem : problems) base::Warn("", problem);
    }
    return has_changed;
  }

  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  [[nodiscard]] std::int64_t start_unix_ns() const noexcept { return start_unix_ns_; }
  [[nodiscard]] pid_t parent_pid() const noexcept { return parent_pid_; }

 private:
  ThisProcess() {
    // The lock is held across a fork, because the child inherits the identity and needs it whole.
    base::HandleForks(base::ForkParticipant::kIdentity,
                      {.before =
                           []() STEPSCOPE_UNCHECKED_LOCKING {
                             Get().mutex_.lock();
                             Get().forking_pid_ = getpid();
                           },
                       .in_parent = []() STEPSCOPE_UNCHECKED_LOCKING { Get().mutex_.unlock(); },
                       .in_child =
                           []() STEPSCOPE_UNCHECKED_LOCKING {
                             Get().id_ = RandomId();
                             Get().start_unix_ns_ = base::UnixNanos();
                             Get().parent_pid_ = Get().forking_pid_;
                             Get().mutex_.unlock();
                           }});
    ReadEnvironment();
  }

  base::Mutex mutex_;
  Identity from_program_ STEPSCOPE_GUARDED_BY(mutex_);
  Identity from_environment_ STEPSCOPE_GUARDED_BY(mutex_);
  std::vector<std::string> problems_ STEPSCOPE_GUARDED_BY(mutex_);
  pid_t forking_pid_ STEPSCOPE_GUARDED_BY(mutex_) = 0;
  // These change only in a forked child, while it has one thread.
  std::uint64_t id_ = RandomId();
  pid_t parent_pid_ = getppid();
  std::int64_t start_unix_ns_ = base::UnixNanos();
};

// The parent may have ended by the time that anything is recorded.
[[maybe_unused]] const ThisProcess& process_read_at_load = ThisProcess::Get();

}  // namespace

Identity KnownIdentity() { return ThisProcess::Get().identity(); }

void RereadIdentity() {
  if (ThisProcess::Get().ReadEnvironment()) Recorder::Get().UpdateIdentity();
}

std::int64_t ParentPid() { return ThisProcess::Get().parent_pid(); }

std::int64_t ProcessStartUnixNanos() { return ThisProcess::Get().start_unix_ns(); }

std::string ProcessId() {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, ThisProcess::Get().id());
  return digits.data();
}

}  // namespace internal::profiler

void SetIdentity(const Identity& identity) {
  internal::profiler::CheckOptions(identity);
  internal::profiler::ThisProcess::Get().Set(identity);
  internal::profiler::Recorder::Get().UpdateIdentity();
}

Identity GetIdentity() {
  internal::profiler::RereadIdentity();
  return internal::profiler::KnownIdentity();
}

}  // namespace stepscope
