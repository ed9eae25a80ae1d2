#include "profiler/control/recorder.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <thread>

#include "profiler/sources/gpu/gpu.h"
#include "profiler/write/current_writer.h"
#include "recording/decoder.h"
#include "stepscope/monitoring.h"

namespace stepscope::internal::profiler {
namespace {

using Purpose = Reader::Purpose;

// The program must go on if a copy of its events does not fit in memory.
template <typename Action>
void OrGiveUp(Reader& reader, const Action& action) noexcept {
  try {
    action();
  } catch (const std::exception&) {
    reader.GiveUp();
  }
}

// Never destroyed; `used` keeps the pointer, for leak checkers to find.
[[gnu::used]] const auto* const kDroppedMetric = new CallbackCounter(
    "/stepscope/profiler/dropped_events", "Events that recordings and their readers have lost.",
    [] { return static_cast<double>(DroppedByWriters() + Stage::Get().missed_by_readers()); });

[[maybe_unused]] const Stage& made_before_any_fork = Stage::Get();

}  // namespace

Stage& Stage::Get() {
  static Stage* const stage = [] {
    // The parent's recordings are not the child's, and a thread that is gone may hold the mutex.
    pthread_atfork(nullptr, nullptr, [] {
      new (&Get()) Stage(Get().epoch_);
      ForgetWritersAfterFork();
    });
    return new Stage(0);
  }();
  return *stage;
}

// The one whose wishes a pool is opened for: the newest of the highest rank.
const Reader* Stage::LeadReader() const noexcept {
  const Reader* lead = nullptr;
  for (const Reader* reader : readers_) {
    const Purpose purpose = reader->wishes().purpose;
    if (purpose != Purpose::kDump && (lead == nullptr || purpose >= lead->wishes().purpose)) {
      lead = reader;
    }
  }
  return lead;
}

// A monitor makes do with the level that it finds, so as to change nobody's trace.
int Stage::WantedLevel() const noexcept {
  int level = ring_ != nullptr ? ring_level_ : 0;
  for (const Reader* reader : readers_) {
    if (reader->wishes().purpose >= Purpose::kCapture)
      level = std::max(level, reader->wishes().level);
  }
  const Reader* const lead = LeadReader();
  return level == 0 && lead != nullptr ? lead->wishes().level : level;
}

// Even beside a ring, so that nothing can fail when the threads have to move.
void Stage::ReservePool(Pool*& pool, std::size_t max_bytes) {
  constexpr std::size_t kSpareBytes = std::size_t{64} << 20U;  // address space for more threads
  // Threads that stay idle keep a table and a chunk from earlier epochs, beside the budget.
  std::size_t needed = max_bytes + (SlotCount() * 2 * Pool::kBlockBytes);

  if (pool != nullptr && pool->bytes().size() >= needed) return;
  needed += kSpareBytes;
  if (pool != nullptr) {
    // Old pools keep their address space. Doubling bounds the total at twice the last one's.
    needed = std::max(needed, 2 * pool->bytes().size());
    if (pool != current_) pool->Trim(0);
  }
  pool = Pool::Create(needed);
}

void Stage::Add(Reader& reader, Word since_ticks) {
  if (reader.wishes().purpose != Purpose::kDump) StartAwaitedRecorder();
  GpuOptions gpu = reader.wishes().gpu;
  if (gpu.enabled) AcquireGpu(gpu);  // first, so that loading CUPTI is no part of the trace
  try {
    Attach(reader, since_ticks);
  } catch (...) {
    gpu.grace = {};
    gpu.synchronize = false;
    if (gpu.enabled) ReleaseGpu(gpu);
    throw;
  }
}

void Stage::Attach(Reader& reader, Word since_ticks) {
  const Purpose purpose = reader.wishes().purpose;
  const std::scoped_lock lock(mutex_);
  if (const Reader* const lead = LeadReader(); purpose == Purpose::kCapture && lead != nullptr &&
                                               lead->wishes().purpose >= Purpose::kCapture) {
    throw Error(ErrorCode::kUnavailable,
                lead->wishes().purpose == Purpose::kSession
                    ? "the profiler is busy: the program is recording a session of its own"
                    : "the profiler is busy with another capture");
  }
  if (purpose == Purpose::kSession) ReservePool(session_pool_, reader.wishes().max_bytes);
  if (purpose == Purpose::kCapture || purpose == Purpose::kMonitor) {
    for (Pool*& pool : guest_pools_) ReservePool(pool, reader.wishes().max_bytes);
  }
  readers_.push_back(&reader);
  if (ring_ == nullptr && LeadReader() == &reader) return Move(nullptr);
  if (current_ == nullptr) return;
  SetRecordedLevel(*current_, WantedLevel());
  OrGiveUp(reader, [&] {
    reader.Attach(*current_,
                  since_ticks != 0 ? since_ticks : base::ReadTicks(current_->tick_source()));
  });
  changed_.notify_all();
}

void Stage::Remove(Reader& reader) noexcept {
  const Reader::Wishes& wishes = reader.wishes();
  // The device's records come later than the host's, but the trace still ends now.
  const Word stop_tsc = base::ReadTicks(base::TickSource::kTsc);
  const Word stop_ns = base::ReadTicks(base::TickSource::kMonotonic);
  {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::count(readers_, &reader) == 0) return;
    // Or the host's later events could take the room that they need.
    if (wishes.gpu.enabled && readers_.size() == 1 && ring_ == nullptr) StopNewEvents();
  }
  const bool is_dump = wishes.purpose == Purpose::kDump;
  const std::string_view gpu_status =
      wishes.gpu.enabled ? ReleaseGpu(wishes.gpu) : (is_dump ? FlushGpu() : "");
  Detach(reader);
  for (Snapshot& snapshot : reader.snapshots()) {
    snapshot.with_devices = wishes.gpu.enabled;
    if (!wishes.gpu.enabled) continue;
    snapshot.to_ticks = std::min(
        snapshot.to_ticks, snapshot.tick_source == base::TickSource::kTsc ? stop_tsc : stop_ns);
  }
  if (!reader.snapshots().empty())
    OrGiveUp(reader, [&] { reader.snapshots().back().device_status += gpu_status; });
}

void Stage::Detach(Reader& reader) noexcept {
  const std::scoped_lock lock(mutex_);
  const bool led = ring_ == nullptr && LeadReader() == &reader;
  std::erase(readers_, &reader);
  if (led) {
    Move(&reader);
  } else {
    OrGiveUp(reader, [&] { reader.Detach(); });
    if (current_ != nullptr) SetRecordedLevel(*current_, WantedLevel());
  }
  missed_by_readers_ += reader.missed();
}

Trace Stage::Finish(Reader& reader) {
  Remove(reader);
  Trace trace;
  OrGiveUp(reader, [&] { trace = Decode(std::move(reader.snapshots())); });
  if (reader.was_lapped()) {
    trace.notes.emplace_back(
        "the flight recorder's ring went round before all of it was copied; a larger ring drops "
        "less");
  }
  if (reader.wishes().purpose == Purpose::kSession) {
    const std::scoped_lock lock(mutex_);
    session_pool_->Trim(reader.gave_up() ? 0 : Pool::kWarmBytes);
  }
  if (reader.gave_up()) {
    throw Error(ErrorCode::kResourceExhausted,
                "the profiler stopped, but there is no memory for its trace; lower max_bytes");
  }
  return trace;
}

void Stage::SetRing(Ring& ring, int level) noexcept {
  const std::scoped_lock lock(mutex_);
  ring_ = &ring;
  ring_level_ = level;
  Move(nullptr);
}

void Stage::RemoveRing() noexcept {
  const std::scoped_lock lock(mutex_);
  ring_ = nullptr;
  Move(nullptr);
  changed_.notify_all();
}

// Opens the recording that is wanted now, if any, and sends the threads there.
Recording* Stage::OpenNext() noexcept {
  const Reader* const lead = LeadReader();
  Recording* next = ring_;
  if (ring_ != nullptr) {
    ring_->Open(++epoch_, base::BestTickSource());
  } else if (lead != nullptr) {
    Pool* const pool = lead->wishes().purpose == Purpose::kSession
                           ? session_pool_
                           : guest_pools_[guest_pools_[0] == current_ ? 1 : 0];
    pool->Open(++epoch_, lead->bytes_left(),
               lead->wishes().force_monotonic_clock ? base::TickSource::kMonotonic
                                                    : base::BestTickSource());
    next = pool;
  } else {
    DisableRecording();
    return nullptr;
  }
  next->header().SetDeviceStatus(device_status_);
  // Late ends matter only to readers that have seen the recording before.
  const bool continues = current_ != nullptr && !readers_.empty();
  EnableRecording(*next, epoch_, WantedLevel(), continues);
  return next;
}

// Ends the current epoch and begins the next. `leaving` has been taken off the list.
void Stage::Move(Reader* leaving) noexcept {
  Recording* const last = current_;
  Recording* const next = OpenNext();
  if (last != nullptr) {
    // Lets threads finish the event that they are in, which the next recording will not have.
    if (next != nullptr && !readers_.empty())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    last->Close();
    for (Reader* reader : readers_) OrGiveUp(*reader, [&] { reader->Detach(); });
    if (leaving != nullptr) {
      OrGiveUp(*leaving, [&] {
        leaving->wishes().purpose == Purpose::kSession ? leaving->DetachAndBorrow()
                                                       : leaving->Detach();
      });
    }
    if (!last->recycles() && last != session_pool_) static_cast<Pool*>(last)->Trim(0);
  }
  current_ = next;
  if (current_ == nullptr) return;
  for (Reader* reader : readers_) reader->AttachAtStart(*current_);
}

void Stage::SetDeviceStatus(std::string text) {
  const std::scoped_lock lock(mutex_);
  device_status_ = std::move(text);
  if (current_ != nullptr) current_->header().SetDeviceStatus(device_status_);
}

void Stage::TendRing(const Ring& ring) noexcept {
  constexpr std::chrono::milliseconds kClockInterval{100};
  // Several looks in the time that one thread at full speed takes to go round.
  const std::chrono::nanoseconds read_interval{
      std::min<std::size_t>(ring.bytes().size() / 4, 20'000'000)};
  std::unique_lock lock(mutex_);
  while (ring_ == &ring) {
    ring.NoteTime();
    for (Reader* reader : readers_) OrGiveUp(*reader, [&] { reader->Poll(); });
    changed_.wait_for(lock, readers_.empty() ? kClockInterval : read_interval);
  }
}

}  // namespace stepscope::internal::profiler
