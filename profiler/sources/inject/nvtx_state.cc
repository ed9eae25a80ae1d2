#include "profiler/sources/inject/nvtx_state.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <set>
#include <utility>

#include "base/encoding.h"
#include "base/forks.h"
#include "base/mutex.h"
#include "stepscope/events.h"

namespace stepscope::internal::profiler::nvtx {
namespace {

struct Shared {
  base::Mutex mutex;
  std::set<std::string, std::less<>> texts STEPSCOPE_GUARDED_BY(mutex);
  std::map<std::pair<Domain, std::uint32_t>, const std::string*> categories
      STEPSCOPE_GUARDED_BY(mutex);
  std::map<std::uint32_t, std::string> waiting_thread_names STEPSCOPE_GUARDED_BY(mutex);
  std::atomic<std::uint64_t> threads_named{0};
  pthread_key_t thread_key = 0;
};

struct ThreadState {
  std::map<Domain, std::vector<Span>> ranges;
  std::uint64_t threads_named = 0;
};

Shared& TheShared() {
  static Shared* const shared = [] {
    auto* const made = new Shared;
    pthread_key_create(&made->thread_key,
                       [](void* state) { delete static_cast<ThreadState*>(state); });
    base::HandleForks(
        base::ForkParticipant::kNvtxNames,
        {.before = []() STEPSCOPE_UNCHECKED_LOCKING { TheShared().mutex.lock(); },
         .in_parent = []() STEPSCOPE_UNCHECKED_LOCKING { TheShared().mutex.unlock(); },
         .in_child = []() STEPSCOPE_UNCHECKED_LOCKING { TheShared().mutex.unlock(); }});
    return made;
  }();
  return *shared;
}

}  // namespace

const std::string* Keep(std::string_view text) {
  const base::MutexLock lock(TheShared().mutex);
  return &*TheShared().texts.emplace(text).first;
}

void NameCategory(Domain domain, std::uint32_t category, std::string_view name) {
  const std::string* const kept = Keep(name);
  const base::MutexLock lock(TheShared().mutex);
  TheShared().categories[{domain, category}] = kept;
}

const std::string* CategoryName(Domain domain, std::uint32_t category) {
  const base::MutexLock lock(TheShared().mutex);
  const auto found = TheShared().categories.find({domain, category});
  return found == TheShared().categories.end() ? nullptr : found->second;
}

void NameThread(std::uint32_t tid, std::string_view name) {
  if (tid == static_cast<std::uint32_t>(gettid())) return SetThreadName(name);
  const base::MutexLock lock(TheShared().mutex);
  TheShared().waiting_thread_names[tid] = name;
  ++TheShared().threads_named;
}

std::vector<Span>& RangesOf(Domain domain) {
  Shared& shared = TheShared();
  auto* state = static_cast<ThreadState*>(pthread_getspecific(shared.thread_key));
  if (state == nullptr) pthread_setspecific(shared.thread_key, state = new ThreadState);
  if (const std::uint64_t named = shared.threads_named;
      std::exchange(state->threads_named, named) != named) {
    const base::MutexLock lock(shared.mutex);
    if (const auto own = shared.waiting_thread_names.extract(static_cast<std::uint32_t>(gettid())))
      SetThreadName(own.mapped());
  }
  return state->ranges[domain];
}

std::string ToUtf8(const wchar_t* text) {
  return text == nullptr ? std::string() : base::WideToUtf8(text);
}

}  // namespace stepscope::internal::profiler::nvtx
