// Each thread has an array of cells, indexed by a series' slot, that only it writes. Readers sum
// over all arrays. An ended thread's array goes on to the next thread, so nothing is lost or
// merged.
//
// A cell says which series it counts for. A thread that finds a lower id there knows that that
// series is gone, and takes the cell over; with a higher id, its own handle is the stale one.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "base/mutex.h"
#include "stepscope/metric_cells.h"

namespace stepscope::internal::monitoring {

/// One thread's part of a sampler's series. A count is stored last, so a reader that sees it also
/// sees the extremes and sums that include its sample.
struct alignas(64) ThreadSamples {
  explicit ThreadSamples(std::size_t limits) : counts(2 * limits) {}

  std::atomic<double> min{std::numeric_limits<double>::max()};
  std::atomic<double> max{std::numeric_limits<double>::lowest()};
  std::atomic<double> sum{0};
  std::atomic<double> sum_squares{0};
  /// For each limit, the samples below it and above the one before, and then those on it.
  std::vector<std::atomic<std::uint64_t>> counts;
};

/// Guards all that changes rarely: registries, the adding of series, and slots. One lock for all,
/// so that fork() can hold it. It is never held while a callback runs.
base::Mutex& MetricsMutex();

SeriesKey AcquireSlot() STEPSCOPE_REQUIRES(MetricsMutex());
void ReleaseSlot(SeriesKey key) noexcept STEPSCOPE_REQUIRES(MetricsMutex());
bool IsLive(SeriesKey key) noexcept STEPSCOPE_REQUIRES(MetricsMutex());

/// The calling thread's cell for a series; null if the key is stale or there is no memory.
ThreadCell* TakeCell(SeriesKey key) noexcept;

/// Calls visit(cell) for each thread's part of a series, which must stay live meanwhile.
void ForEachCell(SeriesKey key, const std::function<void(const ThreadCell&)>& visit);

/// One member of those cells, summed.
std::uint64_t SumOfCells(SeriesKey key, std::atomic<std::uint64_t> ThreadCell::* member);

}  // namespace stepscope::internal::monitoring
