#include "base/forks.h"

#include <pthread.h>

#include <atomic>

namespace stepscope::internal::base {
namespace {

constinit std::atomic<std::uint32_t> forks{0};

[[maybe_unused]] const int kForkHandlerStatus = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

std::uint32_t ForkCount() noexcept { return forks.load(std::memory_order_relaxed); }

}  // namespace stepscope::internal::base
