#include "profiler/sources/gpu/cupti/buffers.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace stepscope::internal::profiler {

Buffers& Buffers::Get() {
  static auto* const buffers = new Buffers;
  return *buffers;
}

std::uint64_t Buffers::Open(std::size_t max_bytes, bool may_decline) {
  const base::MutexLock lock(mutex_);
  most_ = std::max<std::size_t>(max_bytes / kBytes, 1);
  may_decline_ = may_decline;
  in_use_ = 0;
  is_open_ = true;
  return ++generation_;
}

std::size_t Buffers::Close() noexcept {
  const base::MutexLock lock(mutex_);
  is_open_ = false;
  strays_.late += full_.size();
  free_.splice(free_.end(), full_);
  for (const Buffer& buffer : free_) std::free(buffer.bytes);
  free_.clear();
  return static_cast<std::size_t>(std::ranges::count(lent_, generation_, &Buffer::generation));
}

std::uint8_t* Buffers::Lend() noexcept {
  constexpr std::size_t kAlignment = 64;
  const base::MutexLock lock(mutex_);
  const bool is_over_cap = !is_open_ || in_use_ >= most_;
  if (is_over_cap && may_decline_) return nullptr;
  if (free_.empty()) {
    try {
      free_.emplace_back();
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }
  Buffer& buffer = free_.front();
  if (buffer.bytes == nullptr)
    buffer.bytes = static_cast<std::uint8_t*>(std::aligned_alloc(kAlignment, kBytes));
  if (buffer.bytes == nullptr) return nullptr;
  buffer.generation = generation_;
  buffer.is_over_cap = is_over_cap;
  buffer.number = ++times_lent_;
  if (!is_over_cap) ++in_use_;
  lent_.splice(lent_.end(), free_, free_.begin());
  return buffer.bytes;
}

void Buffers::TakeBack(std::uint8_t* bytes, std::size_t valid_bytes) noexcept {
  if (bytes == nullptr) return;  // one that was declined
  const base::MutexLock lock(mutex_);
  const auto buffer = std::ranges::find(lent_, bytes, &Buffer::bytes);
  if (buffer == lent_.end()) {
    ++strays_.foreign;  // not ours to read or to free
  } else if (!is_open_ || buffer->generation != generation_) {
    ++strays_.late;
    std::free(bytes);
    lent_.erase(buffer);
  } else {
    buffer->valid_bytes = std::min(valid_bytes, kBytes);
    buffer->completed_on = gettid();
    full_.splice(full_.end(), lent_, buffer);
    wake_.notify_all();
  }
}

void Buffers::Wait(std::chrono::milliseconds most) {
  base::MutexLock lock(mutex_);
  wake_.wait_for(lock, most,
                 [this]() STEPSCOPE_REQUIRES(mutex_) { return woken_ || !full_.empty(); });
  woken_ = false;
}

void Buffers::Wake() noexcept {
  const base::MutexLock lock(mutex_);
  woken_ = true;
  wake_.notify_all();
}

std::list<Buffers::Buffer> Buffers::TakeFull() noexcept {
  const base::MutexLock lock(mutex_);
  return std::exchange(full_, {});
}

void Buffers::Recycle(std::list<Buffer> buffers) noexcept {
  buffers.remove_if([](const Buffer& buffer) {
    if (buffer.is_over_cap) std::free(buffer.bytes);
    return buffer.is_over_cap;
  });
  const base::MutexLock lock(mutex_);
  in_use_ -= buffers.size();
  free_.splice(free_.begin(), buffers);
}

std::uint64_t Buffers::times_lent() noexcept {
  const base::MutexLock lock(mutex_);
  return times_lent_;
}

bool Buffers::StillLendsAnyOf(std::uint64_t times) noexcept {
  const base::MutexLock lock(mutex_);
  return std::ranges::any_of(lent_, [times, generation = generation_](const Buffer& buffer) {
    return buffer.generation == generation && buffer.number <= times;
  });
}

Buffers::Strays Buffers::TakeStrays() noexcept {
  const base::MutexLock lock(mutex_);
  return std::exchange(strays_, {});
}

}  // namespace stepscope::internal::profiler
