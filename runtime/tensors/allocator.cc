#include "runtime/tensors/allocator.h"

#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cstdlib>
#include <map>
#include <new>
#include <utility>

#include <fmt/core.h>

#include "base/mutex.h"
#include "runtime/execution/metrics.h"
#include "stepscope/events.h"

#ifdef STEPSCOPE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace stepscope::internal::runtime {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr int kAllocationLevel = 2;

// malloc returns large blocks to the system, and the next step would fault every page in again.
constexpr std::int64_t kLeastSpareBytes = 64 << 10;
constexpr std::int64_t kMaxSpareBytes = 128 << 20;
constexpr std::size_t kMaxSpares = 64;

// Lets AddressSanitizer see a kernel stray into the slack that alignment leaves around a tensor.
void FenceOffSlack([[maybe_unused]] const Block& block) {
#ifdef STEPSCOPE_ADDRESS_SANITIZER
  ASAN_POISON_MEMORY_REGION(&block + 1, kAlignment + block.bytes);
  ASAN_UNPOISON_MEMORY_REGION(block.data, block.bytes);
#endif
}

void SortLargestFirst(std::vector<MemoryTrace::Block>& blocks) {
  std::ranges::sort(blocks, [](const MemoryTrace::Block& a, const MemoryTrace::Block& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.op < b.op;
  });
}

}  // namespace

std::int64_t MachineMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE); }

void FreeBytes(SharedBytes* bytes) noexcept { Allocator::Free(static_cast<Block*>(bytes)); }

Allocator& Allocator::Host() {
  static const auto* const host =
      new std::shared_ptr(std::make_shared<Allocator>("host", "", MachineMemoryBytes()));
  return **host;
}

Allocator::Allocator(std::string name, std::string device, std::int64_t limit)
    : name_(std::move(name)),
      device_(std::move(device)),
      limit_(limit),
      gauge_(RuntimeMetrics::Get().allocator_bytes.Cell({name_})) {
  spares_.reserve(kMaxSpares);
}

Allocator::~Allocator() {
  assert(newest_ == nullptr && in_use_ == 0);  // each block keeps its allocator alive
  for (const Spare& spare : spares_) std::free(spare.memory);
}

BytesOwner Allocator::Allocate(std::int64_t bytes, const OpName& op_name) {
  const base::MutexLock lock(mutex_);
  void* const memory = bytes > limit_ - in_use_ ? nullptr : TakeMemory(bytes);
  if (memory == nullptr) Refuse(bytes);
  auto* const block = new (memory) Block;
  void* data = block + 1;
  std::size_t room = bytes + kAlignment;
  block->data = static_cast<char*>(std::align(kAlignment, bytes, data, room));
  block->bytes = bytes;
  FenceOffSlack(*block);
  block->allocator = shared_from_this();
  block->op_name = op_name;
  block->serial = ++last_serial_;
  block->older = std::exchange(newest_, block);
  if (block->older != nullptr) block->older->newer = block;
  Account(*block, bytes);
  return BytesOwner(block);
}

void Allocator::Free(Block* block) noexcept {
  // These outlast the lock: letting go of a variable or a list frees what it holds.
  const std::shared_ptr<Allocator> self = std::move(block->allocator);
  const std::shared_ptr<Variable> variable = std::move(block->variable);
  const std::shared_ptr<TensorList> list = std::move(block->list);
  const base::MutexLock lock(self->mutex_);
  assert((block->newer == nullptr) == (block == self->newest_));
  (block->newer == nullptr ? self->newest_ : block->newer->older) = block->older;
  if (block->older != nullptr) block->older->newer = block->newer;
  const std::int64_t bytes = block->bytes;
  self->Account(*block, -bytes);
  block->~Block();
  self->GiveBack(block, bytes);
}

void* Allocator::TakeMemory(std::int64_t bytes) {
  for (std::size_t i = bytes < kLeastSpareBytes ? 0 : spares_.size(); i-- > 0;) {
    if (spares_[i].bytes != bytes) continue;
    void* const memory = spares_[i].memory;
    spares_.erase(spares_.begin() + static_cast<std::ptrdiff_t>(i));
    spare_bytes_ -= bytes;
    return memory;
  }
  return std::malloc(sizeof(Block) + kAlignment + bytes);
}

void Allocator::GiveBack(void* memory, std::int64_t bytes) noexcept {
  const std::int64_t room = std::min(kMaxSpareBytes, limit_ - in_use_);
  if (bytes < kLeastSpareBytes || bytes > room) return std::free(memory);
  while (spares_.size() == kMaxSpares || spare_bytes_ + bytes > room) {
    std::free(spares_.front().memory);
    spare_bytes_ -= spares_.front().bytes;
    spares_.erase(spares_.begin());
  }
  assert(spares_.size() < spares_.capacity());  // so adding one cannot throw
  spares_.push_back({.memory = memory, .bytes = bytes});
  spare_bytes_ += bytes;
}

void Allocator::Account(const Block& block, std::int64_t change) noexcept {
  if (change == 0) return;
  in_use_ += change;
  assert(in_use_ >= 0 && in_use_ <= limit_);
  gauge_.Add(change);
  const AllocatorState state{.bytes_in_use = in_use_, .bytes_limit = limit_};
  (change > 0 ? RecordAllocation : RecordDeallocation)(name_, block.data, block.bytes, state,
                                                       kAllocationLevel);
  if (!tracing_) return;
  try {
    AddToTrace(*tracing_, block, change);
  } catch (const std::bad_alloc&) {
    ++tracing_->trace.dropped_events;
  }
}

void Allocator::AddToTrace(Tracing& tracing, const Block& block, std::int64_t change) const {
  MemoryTrace& trace = tracing.trace;
  if (in_use_ > trace.peak_bytes) {
    trace.peak_bytes = in_use_;
    trace.live_at_peak.clear();
    tracing.peak_serial = last_serial_;
  } else if (change < 0 && block.serial <= tracing.peak_serial) {
    trace.live_at_peak.push_back({.op = *block.op_name, .bytes = block.bytes});
  }
  if (trace.events.size() >= tracing.max_events) {
    ++trace.dropped_events;
    return;
  }
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  trace.events.push_back({.unix_ns = now.count(),
                          .op = *block.op_name,
                          .bytes = change,
                          .live_bytes = in_use_,
                          .peak_bytes = trace.peak_bytes});
}

void Allocator::Refuse(std::int64_t bytes) const {
  constexpr std::size_t kMostListed = 5;
  std::map<std::string_view, std::int64_t> held;
  for (const Block* block = newest_; block != nullptr; block = block->older) {
    if (block->bytes > 0) held[*block->op_name] += block->bytes;
  }
  std::vector<MemoryTrace::Block> holders;
  holders.reserve(held.size());
  for (const auto& [op, total] : held) holders.push_back({.op = std::string(op), .bytes = total});
  SortLargestFirst(holders);
  std::string message = fmt::format("cannot allocate {} bytes on {}, which has {} of {} in use",
                                    bytes, name_, in_use_, limit_);
  for (std::size_t i = 0; i < std::min(holders.size(), kMostListed); ++i) {
    message += fmt::format("{} '{}' ({} bytes)", i == 0 ? "; the largest holders are" : ",",
                           holders[i].op, holders[i].bytes);
  }
  throw Error(ErrorCode::kResourceExhausted, message);
}

std::int64_t Allocator::bytes_in_use() const {
  const base::MutexLock lock(mutex_);
  return in_use_;
}

Allocator::Tracing Allocator::NewTracing(std::size_t max_events) const {
  return {.max_events = max_events,
          .trace = {.device = device_, .peak_bytes = in_use_},
          .peak_serial = last_serial_};
}

void Allocator::StartTrace(std::size_t max_events) {
  const base::MutexLock lock(mutex_);
  if (!tracing_) tracing_ = NewTracing(max_events);
}

void Allocator::StopTrace() {
  const base::MutexLock lock(mutex_);
  tracing_.reset();
}

MemoryTrace Allocator::ReadTrace(bool restart) {
  const base::MutexLock lock(mutex_);
  if (!tracing_) {
    throw Error(ErrorCode::kFailedPrecondition,
                "memory is not being traced; call EnableMemoryTrace() first");
  }
  Tracing read = restart ? std::exchange(*tracing_, NewTracing(tracing_->max_events)) : *tracing_;
  read.trace.live_bytes = in_use_;
  for (const Block* block = newest_; block != nullptr; block = block->older) {
    if (block->bytes > 0 && block->serial <= read.peak_serial) {
      read.trace.live_at_peak.push_back({.op = *block->op_name, .bytes = block->bytes});
    }
  }
  SortLargestFirst(read.trace.live_at_peak);
  return std::move(read.trace);
}

}  // namespace stepscope::internal::runtime
