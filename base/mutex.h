// A mutex whose use Clang's thread safety analysis can check, which `make lint` runs. The standard
// library's classes carry no annotations, so these wrap them and add nothing else.
#pragma once

#include <mutex>

#ifdef __clang__
#define STEPSCOPE_LOCK_ATTRIBUTE(attribute) __attribute__((attribute))
#else
#define STEPSCOPE_LOCK_ATTRIBUTE(attribute)
#endif

/// After a variable: it may be read or written only while `mutex` is held.
#define STEPSCOPE_GUARDED_BY(mutex) STEPSCOPE_LOCK_ATTRIBUTE(guarded_by(mutex))

/// After a function or a lambda's parameters: the caller must hold these mutexes.
#define STEPSCOPE_REQUIRES(...) STEPSCOPE_LOCK_ATTRIBUTE(requires_capability(__VA_ARGS__))

/// After a function that the analysis cannot follow, such as a fork handler. Say why it is safe.
#define STEPSCOPE_UNCHECKED_LOCKING STEPSCOPE_LOCK_ATTRIBUTE(no_thread_safety_analysis)

namespace stepscope::internal::base {

class STEPSCOPE_LOCK_ATTRIBUTE(capability("mutex")) Mutex : public std::mutex {
 public:
  void lock() STEPSCOPE_LOCK_ATTRIBUTE(acquire_capability()) STEPSCOPE_UNCHECKED_LOCKING {
    std::mutex::lock();
  }
  void unlock() STEPSCOPE_LOCK_ATTRIBUTE(release_capability()) STEPSCOPE_UNCHECKED_LOCKING {
    std::mutex::unlock();
  }
  bool try_lock()
      STEPSCOPE_LOCK_ATTRIBUTE(try_acquire_capability(true)) STEPSCOPE_UNCHECKED_LOCKING {
    return std::mutex::try_lock();
  }
};

/// Holds a Mutex for its scope. A std::condition_variable can wait on it.
class STEPSCOPE_LOCK_ATTRIBUTE(scoped_lockable) MutexLock : public std::unique_lock<std::mutex> {
 public:
  [[nodiscard]] explicit MutexLock(Mutex& held) STEPSCOPE_LOCK_ATTRIBUTE(acquire_capability(held))
      : unique_lock(held) {}

  /// Takes over a mutex that the caller has locked, as by try_lock().
  [[nodiscard]] MutexLock(Mutex& held, std::adopt_lock_t adopt) STEPSCOPE_REQUIRES(held)
      : unique_lock(held, adopt) {}

  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  // NOLINTNEXTLINE(modernize-use-equals-default): a defaulted one takes no attribute
  ~MutexLock() STEPSCOPE_LOCK_ATTRIBUTE(release_capability()) {}

  void lock() STEPSCOPE_LOCK_ATTRIBUTE(acquire_capability()) STEPSCOPE_UNCHECKED_LOCKING {
    unique_lock::lock();
  }
  void unlock() STEPSCOPE_LOCK_ATTRIBUTE(release_capability()) STEPSCOPE_UNCHECKED_LOCKING {
    unique_lock::unlock();
  }
};

}  // namespace stepscope::internal::base
