// The largest element and the mean under a window, and their gradients.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/sliding_window.h"

namespace stepscope::internal::runtime {
namespace {

void MaxPoolAcrossChannels(KernelContext& context, std::int64_t window) {
  graph::NumberTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const T* in = InputData<T>(context, 0);
    for (T& best : context.AllocateOutput<T>(0)) {
      best = *std::max_element(in, in + window);
      in += window;
    }
  });
}

void MaxPool(KernelContext& context) {
  if (graph::ChannelWindow(context) > 1)
    return MaxPoolAcrossChannels(context, graph::ChannelWindow(context));
  const graph::Window window = graph::PoolingWindow(context, context.InputShape(0));
  const std::int64_t channels = window.channels;
  const Tensor images = ChannelsLast(context, window, 0);
  MakeImages<graph::NumberTypes>(context, window, false, [&]<typename T>(T* out) {
    const T* const in = images.values<T>().data();
    ForEachPatch(context, window, [&](std::int64_t at, const Patch& patch) {
      T* const best = out + (at * channels);
      std::fill_n(best, channels, std::numeric_limits<T>::lowest());
      patch.ForEachTap([&](std::int64_t /*tap*/, std::int64_t pixel) {
        const T* const values = in + (pixel * channels);
        for (std::int64_t c = 0; c < channels; ++c)
          best[c] = values[c] > best[c] ? values[c] : best[c];
      });
    });
  });
}

constexpr std::int64_t kChannelsAtOnce = 64;

// Adds each of `count` weights at the pixel where its channel is first at its largest. The loops
// over channels have no branch, since any branch here would be taken at random.
template <typename T>
void AddAtLargest(const Patch& patch, std::int64_t channels, std::int64_t count, const T* in,
                  const T* weights, T* out) {
  std::array<T, kChannelsAtOnce> largest;
  std::array<std::int64_t, kChannelsAtOnce> where;
  bool is_first = true;
  patch.ForEachTap([&](std::int64_t /*tap*/, std::int64_t pixel) {
    const T* const values = in + (pixel * channels);
    if (std::exchange(is_first, false)) {
      std::copy_n(values, count, largest.begin());
      std::fill_n(where.begin(), count, pixel);
      return;
    }
    for (std::int64_t c = 0; c < count; ++c) {
      where[c] += (pixel - where[c]) & -static_cast<std::int64_t>(values[c] > largest[c]);
      largest[c] = std::max(largest[c], values[c]);
    }
  });
  for (std::int64_t c = 0; c < count && !is_first; ++c)
    out[(where[c] * channels) + c] += weights[c];
}

void MaxPoolGrad(KernelContext& context) {
  const graph::Window window = graph::PoolingWindow(context, context.InputShape(0));
  const std::int64_t channels = window.channels;
  const Tensor images = ChannelsLast(context, window, 0);
  const Tensor gradient = ChannelsLast(context, window, 2);
  MakeImages<graph::FloatTypes>(context, window, true, [&]<typename T>(T* out) {
    const T* const in = images.values<T>().data();
    const T* const weights = gradient.values<T>().data();
    ForEachPatchByImage(context, window, [&](std::int64_t at, const Patch& patch) {
      for (std::int64_t c = 0; c < channels; c += kChannelsAtOnce) {
        AddAtLargest(patch, channels, std::min(kChannelsAtOnce, channels - c), in + c,
                     weights + (at * channels) + c, out + c);
      }
    });
  });
}

template <typename T>
void AddShare(const T* in, T* out, std::int64_t count, const Patch& patch) {
  const T share = T{1} / static_cast<T>(patch.tap_count());
  for (std::int64_t i = 0; i < count; ++i) out[i] += in[i] * share;
}

void AvgPool(KernelContext& context) {
  const graph::Window window = graph::PoolingWindow(context, context.InputShape(0));
  const Tensor images = ChannelsLast(context, window, 0);
  MakeImages<graph::FloatTypes>(context, window, true, [&]<typename T>(T* out) {
    const T* const in = images.values<T>().data();
    ForEachPatch(context, window, [&](std::int64_t at, const Patch& patch) {
      patch.ForEachTap([&](std::int64_t /*tap*/, std::int64_t pixel) {
        AddShare(in + (pixel * window.channels), out + (at * window.channels), window.channels,
                 patch);
      });
    });
  });
}

void AvgPoolGrad(KernelContext& context) {
  const graph::Window window = graph::PoolingWindow(context, context.OutputShape(0));
  const Tensor gradient = ChannelsLast(context, window, 1);
  MakeImages<graph::FloatTypes>(context, window, true, [&]<typename T>(T* out) {
    const T* const in = gradient.values<T>().data();
    ForEachPatchByImage(context, window, [&](std::int64_t at, const Patch& patch) {
      patch.ForEachTap([&](std::int64_t /*tap*/, std::int64_t pixel) {
        AddShare(in + (at * window.channels), out + (pixel * window.channels), window.channels,
                 patch);
      });
    });
  });
}

constexpr BuiltInKernel kPoolingKernels[] = {
    For<graph::NumberTypes>("MaxPool", MaxPool),
    For<graph::FloatTypes>("MaxPoolGrad", MaxPoolGrad),
    For<graph::FloatTypes>("AvgPool", AvgPool),
    For<graph::FloatTypes>("AvgPoolGrad", AvgPoolGrad),
};

}  // namespace

std::span<const BuiltInKernel> PoolingKernels() { return kPoolingKernels; }

}  // namespace stepscope::internal::runtime
