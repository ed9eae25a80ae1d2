#include "profiler/sources/gpu/cupti/drain.h"

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/quiet_thread.h"
#include "profiler/sources/gpu/status.h"

namespace stepscope::internal::profiler {
namespace {

constexpr std::chrono::milliseconds kFlushInterval{250};

struct Mailbox {
  base::Mutex mutex;
  std::vector<std::string> messages STEPSCOPE_GUARDED_BY(mutex);
};

Mailbox& TheMailbox() {
  static auto* const mailbox = new Mailbox;
  return *mailbox;
}

void TellMessages() {
  base::MutexLock lock(TheMailbox().mutex);
  const std::vector<std::string> messages = std::exchange(TheMailbox().messages, {});
  lock.unlock();
  for (const std::string& message : messages) GpuStatus::Get().Note(kGpuIsIncomplete, message);
}

}  // namespace

void PostCuptiMessage(bool fatal, CUptiResult result, const char* message) noexcept {
  constexpr std::size_t kMost = 8;
  if (fatal) Cupti::failed = true;
  try {
    const base::MutexLock lock(TheMailbox().mutex);
    std::vector<std::string>& messages = TheMailbox().messages;
    if (messages.size() >= kMost && !fatal) return;
    messages.push_back((fatal ? "CUPTI shut itself down: " : "CUPTI says: ") +
                       std::string(message == nullptr ? "" : message).substr(0, 200) +
                       " (its state callback gave " + std::to_string(result) + ")");
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a callback must not throw
  }
}

Drain::Drain(const Cupti& cupti, std::uint64_t generation)
    : cupti_(&cupti), translator_(cupti, clock_, generation) {
  // Three, some way apart, so that a foreign clock shows before any record is read.
  for (int i = 0; i < 3; ++i) {
    if (i > 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (const CUptiResult result = TakeAnchor(); result != CUPTI_SUCCESS) {
      throw Error(ErrorCode::kUnavailable, cupti.Explain("cuptiGetTimestamp", result));
    }
  }
  thread_ = base::StartQuietThread("stepscope-gpu", [this] { Run(); });
}

Drain::~Drain() {
  {
    const base::MutexLock lock(mutex_);
    stopping_ = true;
  }
  Buffers::Get().Wake();
  thread_.join();
}

void Drain::CatchUp() noexcept {
  base::MutexLock lock(mutex_);
  const std::uint64_t mine = ++asked_for_;
  Buffers::Get().Wake();
  answered_.wait(lock, [&]() STEPSCOPE_REQUIRES(mutex_) { return done_ >= mine; });
}

void Drain::StopFlushing() noexcept {
  {
    const base::MutexLock lock(mutex_);
    flushes_ = false;
  }
  CatchUp();
}

// Of several tries, the one with the closest pair of host readings was not interrupted.
CUptiResult Drain::TakeAnchor() {
  constexpr int kTries = 16;
  DeviceClock::Anchor best;
  std::int64_t best_gap = std::numeric_limits<std::int64_t>::max();
  for (int i = 0; i < kTries && Cupti::IsUsable(); ++i) {
    std::uint64_t device_ns = 0;
    const std::int64_t before_ns = base::MonotonicNanos();
    const std::uint64_t before = base::ReadTicks(base::TickSource::kTsc);
    if (const CUptiResult result = cupti_->get_timestamp(&device_ns); result != CUPTI_SUCCESS)
      return result;
    const std::uint64_t after = base::ReadTicks(base::TickSource::kTsc);
    const std::int64_t gap = base::MonotonicNanos() - before_ns;
    if (gap >= best_gap) continue;
    best_gap = gap;
    best = {.device_ns = device_ns,
            .monotonic_ns = before_ns + (gap / 2),
            .tsc = before + ((after - before) / 2)};
  }
  if (!Cupti::IsUsable()) return CUPTI_ERROR_NOT_INITIALIZED;
  clock_.Add(best);
  return CUPTI_SUCCESS;
}

void Drain::ReadFullBuffers() {
  Buffers& buffers = Buffers::Get();
  GpuStatus& status = GpuStatus::Get();
  const auto check = [&](std::string_view call, CUptiResult result) {
    if (result != CUPTI_SUCCESS && Cupti::IsUsable())
      status.Note(kGpuIsIncomplete, cupti_->Explain(call, result));
  };
  const auto count_dropped = [&] {
    std::size_t dropped = 0;
    if (Cupti::IsUsable())
      check("cuptiActivityGetNumDroppedRecords", cupti_->get_dropped(nullptr, 0, &dropped));
    translator_.Count(kDroppedByCupti, dropped);
  };
  std::list<Buffers::Buffer> full = buffers.TakeFull();
  check("cuptiGetTimestamp", TakeAnchor());
  while (!full.empty()) {
    std::list<Buffers::Buffer> one;
    one.splice(one.end(), full, full.begin());
    translator_.Translate(one.front());
    buffers.Recycle(std::move(one));
    count_dropped();
  }
  count_dropped();
  const Buffers::Strays strays = buffers.TakeStrays();
  translator_.Count(kLateBuffers, strays.late);
  translator_.Count(kForeignBuffers, strays.foreign);
  translator_.WriteLosses();
  if (clock_.was_stepped())
    status.Note(kGpuIsIncomplete,
                "The wall clock was set while recording, so GPU times near then may be misplaced "
                "(cuptiGetTimestamp jumped)");
  if (clock_.is_foreign())
    status.Note(kGpuIsIncomplete,
                "Another tool has given CUPTI a clock of its own, so GPU times may be wrong "
                "(cuptiGetTimestamp runs at another rate)");
  TellMessages();
}

void Drain::Run() noexcept {
  auto next_flush = std::chrono::steady_clock::now() + kFlushInterval;
  for (bool last_round = false; !last_round;) {
    Buffers::Get().Wait(kFlushInterval);
    base::MutexLock lock(mutex_);
    const std::uint64_t asked_for = asked_for_;
    const bool flushes = flushes_ && !stopping_ && std::chrono::steady_clock::now() >= next_flush;
    last_round = stopping_;
    lock.unlock();
    try {
      if (flushes && Cupti::IsUsable()) {
        if (const CUptiResult result = cupti_->flush_all(0); result != CUPTI_SUCCESS) {
          GpuStatus::Get().Note(kGpuIsIncomplete, cupti_->Explain("cuptiActivityFlushAll", result));
        }
        next_flush = std::chrono::steady_clock::now() + kFlushInterval;
      }
      ReadFullBuffers();
    } catch (const std::exception& error) {
      GpuStatus::Get().Note(kGpuIsIncomplete, error.what());
    }
    lock.lock();
    done_ = asked_for;
    answered_.notify_all();
  }
}

}  // namespace stepscope::internal::profiler
