#include "monitoring/metric.h"

#include <algorithm>
#include <cassert>

#include "base/hash.h"
#include "base/mutex.h"
#include "base/text.h"
#include "monitoring/names.h"
#include "monitoring/thread_cells.h"
#include "stepscope/monitoring.h"

namespace stepscope::internal::monitoring {
namespace {

constexpr std::string_view kOverflowLabel = "(overflow)";

[[gnu::always_inline]] inline std::uint64_t HashLabels(
    std::span<const std::string_view> labels) noexcept {
  std::uint64_t hash = 0;
  for (const std::string_view label : labels) hash = base::HashText(label, hash);
  return hash;
}

}  // namespace

Metric::Metric(MetricSnapshot description, std::size_t max_series)
    : description_(std::move(description)), max_series_(max_series) {
  CheckNames(description_);
  if (max_series == 0) {
    throw Error(ErrorCode::kInvalidArgument,
                "the max_series of metric '" + description_.name + "' must be at least 1");
  }
  index_ = indexes_.emplace_back(std::make_unique<Index>(3)).get();
}

Metric::~Metric() {
  const base::MutexLock lock(MetricsMutex());
  for (const auto& series : series_) ReleaseSlot(series->key);
}

void Metric::Index::Insert(Series& series) noexcept {
  std::size_t place = series.hash >> shift;
  while (places[place] != nullptr) place = (place + 1) & (places.size() - 1);
  places[place] = &series;
}

[[gnu::always_inline]] inline Series* Metric::Search(
    std::span<const std::string_view> labels) const noexcept {
  const std::uint64_t hash = HashLabels(labels);
  const Index& index = *index_.load(std::memory_order_acquire);
  for (std::size_t place = hash >> index.shift;; place = (place + 1) & (index.places.size() - 1)) {
    Series* const series = index.places[place].load(std::memory_order_acquire);
    if (series == nullptr) return nullptr;
    if (series->hash != hash || series->labels.size() != labels.size()) continue;
    std::size_t same = 0;
    while (same < labels.size() && base::SameText(labels[same], series->labels[same])) ++same;
    if (same == labels.size()) return series;
  }
}

Series& Metric::Find(std::span<const std::string_view> labels) {
  Series* const series = Search(labels);
  return series != nullptr ? *series : FindSlowly(labels);
}

[[gnu::noinline]] Series& Metric::FindSlowly(std::span<const std::string_view> labels) {
  if (labels.size() != description_.label_names.size()) {
    throw Error(ErrorCode::kInvalidArgument, "metric '" + description_.name + "' has " +
                                                 std::to_string(description_.label_names.size()) +
                                                 " labels, and was given " +
                                                 std::to_string(labels.size()) + " values");
  }
  // Values that differ only in ill-formed bytes would be exported alike, so they are one series.
  std::vector<std::string> texts;
  for (const std::string_view label : labels) texts.push_back(base::ToValidUtf8(label));
  std::vector<std::string_view> valid(texts.begin(), texts.end());

  // Once there is an overflow series the table never changes, so it is searched without the lock.
  if (overflow_ == nullptr) {
    const base::MutexLock lock(MetricsMutex());
    if (Series* const series = Search(valid)) return *series;
    if (series_.size() < max_series_) return Add(valid);
    if (overflow_ == nullptr) {
      std::ranges::fill(valid, kOverflowLabel);
      Series* const named_so = Search(valid);
      overflow_ = named_so != nullptr ? named_so : &Add(valid);
    }
  } else if (Series* const series = Search(valid)) {
    return *series;
  }
  ++overflowed_;
  return *overflow_;
}

Series& Metric::Add(std::span<const std::string_view> labels) {
  assert(overflow_ == nullptr && Search(labels) == nullptr);
  if (2 * (series_.size() + 1) > index_.load()->places.size()) {
    Index& larger = *indexes_.emplace_back(std::make_unique<Index>(65 - index_.load()->shift));
    for (const auto& series : series_) larger.Insert(*series);
    index_ = &larger;
  }
  std::vector<std::string> texts(labels.begin(), labels.end());
  Series& series = *series_.emplace_back(MakeSeries());
  series.labels = std::move(texts);
  series.hash = HashLabels(labels);
  assert(2 * series_.size() <= index_.load()->places.size());
  index_.load()->Insert(series);
  return series;
}

MetricSnapshot Metric::Collect() const {
  MetricSnapshot snapshot = description_;
  for (const std::atomic<Series*>& place : index_.load()->places) {
    const Series* const series = place;
    if (series == nullptr) continue;
    snapshot.series.push_back({.labels = series->labels, .value = series->Read()});
    snapshot.refused += SumOfCells(series->key, &ThreadCell::refused);
  }
  std::ranges::sort(snapshot.series, {}, &MetricSnapshot::Series::labels);
  snapshot.overflowed = overflowed_;
  return snapshot;
}

[[gnu::flatten]] const void* FindCell(Metric& metric, const std::string_view* labels,
                                      std::size_t count) {
  return metric.Find({labels, count}).cell;
}

}  // namespace stepscope::internal::monitoring
