// Depthwise convolution in Eigen's vector packets. Only for numeric.cc, which is built for each
// instruction set.
#pragma once

#include <algorithm>
#include <cstdint>

#include <Eigen/Core>

#include "runtime/kernels/numeric.h"
#include "runtime/kernels/vector_maps.h"

namespace stepscope::internal::runtime {

template <typename T>
class DepthwiseRowKernel {
 public:
  static void Compute(const DepthwiseRow<T>& row) {
    // Pixels whose results are still in the first cache when they are finished.
    const std::int64_t group = row.channels <= 128 ? 24 : 6;
    for (std::int64_t first = 0; first < row.outputs; first += group) {
      const std::int64_t count = std::min(group, row.outputs - first);
      for (std::int64_t x = first; x < first + count; ++x) ComputePixel(row, x);
      if (row.finishing->count == 0) continue;
      VectorMaps<T>::ApplyFinishing(*row.finishing, row.out + (first * row.channels), count,
                                    row.channels);
    }
  }

 private:
  using Packet = typename Eigen::internal::packet_traits<T>::type;
  static constexpr std::int64_t kLanes = Eigen::internal::packet_traits<T>::size;

  // The taps of one pixel's window that are inside the image.
  struct Taps {
    const T* in;
    const T* filter;
    std::int64_t lines;
    std::int64_t count;  // in each line
    std::int64_t in_step;
    std::int64_t in_line_step;
    std::int64_t filter_step;
    std::int64_t filter_line_step;
  };

  static void ComputePixel(const DepthwiseRow<T>& row, std::int64_t x) {
    const TapRange range(row.across, x);
    const std::int64_t channels = row.channels;
    T* const out = row.out + (x * channels);
    if (range.first == range.last) return void(std::fill_n(out, channels, T{0}));
    const Taps taps{
        .in = row.in + ((range.origin + (range.first * row.across.dilation)) * channels),
        .filter = row.filter + (range.first * channels),
        .lines = row.lines,
        .count = range.last - range.first,
        .in_step = row.across.dilation * channels,
        .in_line_step = row.line_step,
        .filter_step = channels,
        .filter_line_step = row.across.size * channels};
    std::int64_t c = 0;
    for (; c + (4 * kLanes) <= channels; c += 4 * kLanes) Sum<Packet, 4>(taps, c, out);
    for (; c + (2 * kLanes) <= channels; c += 2 * kLanes) Sum<Packet, 2>(taps, c, out);
    for (; c + kLanes <= channels; c += kLanes) Sum<Packet, 1>(taps, c, out);
    for (; c < channels; ++c) Sum<T, 1>(taps, c, out);
  }

  // Some channels, from `channel` on. Their sums stay in registers.
  template <typename Unit, std::int64_t Units>
  [[gnu::always_inline]] static void Sum(const Taps& taps, std::int64_t channel, T* out) {
    using Eigen::internal::ploadu;
    constexpr std::int64_t kWidth = std::is_same_v<Unit, T> ? 1 : kLanes;
    Unit sums[Units];
#pragma GCC unroll 4
    for (Unit& sum : sums) sum = Eigen::internal::pset1<Unit>(0);
    for (std::int64_t line = 0; line < taps.lines; ++line) {
      for (std::int64_t tap = 0; tap < taps.count; ++tap) {
        const T* const in = taps.in + (line * taps.in_line_step) + (tap * taps.in_step) + channel;
        const T* const filter =
            taps.filter + (line * taps.filter_line_step) + (tap * taps.filter_step) + channel;
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < Units; ++i) {
          sums[i] = Eigen::internal::pmadd(ploadu<Unit>(in + (i * kWidth)),
                                           ploadu<Unit>(filter + (i * kWidth)), sums[i]);
        }
      }
    }
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < Units; ++i)
      Eigen::internal::pstoreu(out + channel + (i * kWidth), sums[i]);
  }
};

}  // namespace stepscope::internal::runtime
