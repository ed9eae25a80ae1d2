// Plain, grouped and depthwise convolution, and their gradients.
#include <algorithm>
#include <cstring>

#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/fusion.h"
#include "runtime/kernels/numeric.h"
#include "runtime/kernels/sliding_window.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {
namespace {

// The ops that follow see the images with their channels where the node has them.
template <typename T>
Finishing<T> FinishingOf(KernelContext& context, const graph::Window& window, const T* out) {
  return window.channels_first ? Finishing<T>{out, 1} : TakeOnFusedOps(context, out);
}

// ---- Convolution, as products of the filter with blocks of patches ----

class Convolution {
 public:
  // Some positions, for one group of channels.
  template <typename T>
  struct Block {
    std::int64_t first;
    std::int64_t count;
    std::int64_t channel;  // the group's first, in the images
    std::int64_t filter;   // and among the filters
    T* patches;            // room for a row for each position
  };

  Convolution(KernelContext& context, const Shape& images, const Shape& filter)
      : window(graph::ConvolutionWindow(context, images, filter)),
        depth(filter[2]),
        patch_size(Area(window) * depth),
        all_filters(filter[3]),
        filters(depth == 0 ? 0 : all_filters / (window.channels / depth)),
        context_(&context) {}

  // Each pixel is then its own patch.
  [[nodiscard]] bool is_pointwise() const {
    const auto is_plain = [](const graph::Window::Axis& axis) {
      return axis.size == 1 && axis.stride == 1 && axis.input == axis.output;
    };
    return is_plain(window.rows) && is_plain(window.columns);
  }

  [[nodiscard]] std::int64_t cost_per_position() const {
    return patch_size * (1 + (all_filters / kProductSpeedup));
  }

  // Blocks are small enough for their patches to stay in the cache.
  template <typename T, typename Visit>
  void ForEachBlock(std::int64_t first, std::int64_t last, const Visit& visit) const {
    constexpr std::int64_t kBlockElements = 1 << 16;
    constexpr std::int64_t kLeastPositions = 96;
    const std::int64_t size =
        is_pointwise() ? last - first
                       : std::min(last - first,
                                  std::max(kLeastPositions, kBlockElements / patch_size / 24 * 24));
    Tensor room =
        context_->AllocateTemporary(DTypeOf<T>(), {is_pointwise() ? 0 : size, patch_size});
    for (std::int64_t at = first; at < last; at += size) {
      for (std::int64_t group = 0; group * depth < window.channels; ++group) {
        visit(Block<T>{at, std::min(size, last - at), group * depth, group * filters,
                       room.mutable_values<T>().data()});
      }
    }
  }

  template <typename T>
  MatrixView<const T> Patches(const T* images, const Block<T>& block) const {
    if (is_pointwise())
      return {images + (block.first * window.channels) + block.channel, window.channels};
    const bool rows_are_dense = depth == window.channels && window.columns.dilation == 1;
    Patch patch(window, block.first);
    for (std::int64_t i = 0; i < block.count; ++i, patch.Advance()) {
      T* const row = block.patches + (i * patch_size);
      if (patch.tap_count() != Area(window)) std::fill_n(row, patch_size, T{0});
      const auto copy = [&](std::int64_t tap, std::int64_t pixel, std::int64_t count = 1) {
        std::copy_n(images + (pixel * window.channels) + block.channel, count * depth,
                    row + (tap * depth));
      };
      rows_are_dense ? patch.ForEachRow(copy) : patch.ForEachTap(copy);
    }
    return {block.patches, patch_size};
  }

  template <typename T>
  void AddPatchesTo(T* images, const Block<T>& block) const {
    Patch patch(window, block.first);
    for (std::int64_t i = 0; i < block.count; ++i, patch.Advance()) {
      patch.ForEachTap([&](std::int64_t tap, std::int64_t pixel) {
        const T* const in = block.patches + (i * patch_size) + (tap * depth);
        T* const out = images + (pixel * window.channels) + block.channel;
        for (std::int64_t c = 0; c < depth; ++c) out[c] += in[c];
      });
    }
  }

  // A block's part of the convolution's result, or of the gradient of that.
  template <typename Element, typename T>
  MatrixView<Element> Results(Element* results, const Block<T>& block) const {
    return {results + (block.first * all_filters) + block.filter, all_filters};
  }

  const graph::Window window;
  const std::int64_t depth;  // the channels in a group
  const std::int64_t patch_size;
  const std::int64_t all_filters;
  const std::int64_t filters;  // in a group

 private:
  KernelContext* context_;
};

void Conv2D(KernelContext& context) {
  const Convolution conv(context, context.InputShape(0), context.InputShape(1));
  const Tensor images = ChannelsLast(context, conv.window, 0);
  MakeImages<graph::NumberTypes>(context, conv.window, false, [&]<typename T>(T* out) {
    const Finishing<T> finishing = FinishingOf(context, conv.window, out);
    // Some positions, for some of the filters of each group.
    const auto convolve = [&](std::int64_t first, std::int64_t last, std::int64_t filter,
                              std::int64_t filters) {
      conv.ForEachBlock<T>(first, last, [&](const Convolution::Block<T>& block) {
        Multiply<T>({.rows = block.count,
                     .depth = conv.patch_size,
                     .columns = filters,
                     .a = conv.Patches(images.values<T>().data(), block),
                     .b = {InputData<T>(context, 1) + block.filter + filter, conv.all_filters},
                     .product = {conv.Results(out, block).data + filter, conv.all_filters},
                     .finishing = &finishing});
      });
    };
    // Each thread reads all of whichever is not shared out, so that should be the smaller.
    constexpr std::int64_t kStrip = 64;
    const std::int64_t positions = Positions(conv.window);
    if (positions >= conv.filters) {
      return context.ParallelFor(
          positions, conv.cost_per_position(),
          [&](std::int64_t first, std::int64_t last) { convolve(first, last, 0, conv.filters); });
    }
    const std::int64_t strips = (conv.filters + kStrip - 1) / kStrip;
    context.ParallelFor(strips, positions * conv.cost_per_position() / strips,
                        [&](std::int64_t first, std::int64_t last) {
                          convolve(0, positions, first * kStrip,
                                   std::min(last * kStrip, conv.filters) - (first * kStrip));
                        });
  });
}

void Conv2DBackpropInput(KernelContext& context) {
  const Convolution conv(context, context.OutputShape(0), context.InputShape(1));
  const graph::Window& window = conv.window;
  const Tensor gradient = ChannelsLast(context, window, 2);
  MakeImages<graph::FloatTypes>(context, window, true, [&]<typename T>(T* out) {
    const auto spread = [&](const Convolution::Block<T>& block) {
      MatrixView<T> patches{block.patches, conv.patch_size};
      if (conv.is_pointwise())
        patches = {out + (block.first * window.channels) + block.channel, window.channels};
      Multiply<T>({.rows = block.count,
                   .depth = conv.filters,
                   .columns = conv.patch_size,
                   .a = conv.Results(gradient.values<T>().data(), block),
                   .b = {InputData<T>(context, 1) + block.filter, conv.all_filters, true},
                   .product = patches});
      if (!conv.is_pointwise()) conv.AddPatchesTo(out, block);
    };
    const std::int64_t per_image = PositionsPerImage(window);
    context.ParallelFor(window.batch, per_image * conv.cost_per_position(),
                        [&](std::int64_t first, std::int64_t last) {
                          conv.ForEachBlock<T>(first * per_image, last * per_image, spread);
                        });
  });
}

// Calls add(first, last, sums) for ranges of positions, and leaves the total in output 0. The
// ranges do not depend on the number of threads, so neither does the rounding.
template <typename Add>
void SumOverPositions(KernelContext& context, const graph::Window& window, std::int64_t cost,
                      const Add& add) {
  constexpr std::int64_t kMostParts = 8;
  constexpr std::int64_t kLeastPositions = 512;
  const Shape& shape = context.OutputShape(0);
  if (ElementCount(shape) == 0 || context.input(0).size() == 0 || context.input(2).size() == 0) {
    AllocateZeros(context, 0);
    return;
  }
  const std::int64_t positions = Positions(window);
  const std::int64_t parts = std::clamp<std::int64_t>(positions / kLeastPositions, 1, kMostParts);
  Tensor sums = context.AllocateTemporary(ResultType(context), {parts, ElementCount(shape)});
  std::memset(sums.mutable_data(), 0, sums.bytes().size());
  graph::FloatTypes::Dispatch(sums.dtype(), [&]<typename T>(T /*zero*/) {
    T* const out = sums.mutable_values<T>().data();
    context.ParallelFor(parts, cost * (positions / parts),
                        [&](std::int64_t first, std::int64_t last) {
                          for (std::int64_t part = first; part < last; ++part) {
                            add(positions * part / parts, positions * (part + 1) / parts,
                                out + (part * sums.shape()[1]));
                          }
                        });
  });
  context.SetOutput(0, (parts == 1 ? sums : SumAlong(context, sums, {1, 0})).Reshaped(shape));
}

void Conv2DBackpropFilter(KernelContext& context) {
  ElementCount(context.OutputShape(0));  // refuses an absurd filter
  const Convolution conv(context, context.InputShape(0), context.OutputShape(0));
  const Tensor images = ChannelsLast(context, conv.window, 0);
  const Tensor gradient = ChannelsLast(context, conv.window, 2);
  const auto add = [&]<typename T>(std::int64_t first, std::int64_t last, T* sums) {
    conv.ForEachBlock<T>(first, last, [&](const Convolution::Block<T>& block) {
      MatrixView<const T> patches = conv.Patches(images.values<T>().data(), block);
      patches.transposed = true;
      Multiply<T>({.rows = conv.patch_size,
                   .depth = block.count,
                   .columns = conv.filters,
                   .a = patches,
                   .b = conv.Results(gradient.values<T>().data(), block),
                   .product = {sums + block.filter, conv.all_filters},
                   .accumulate = true});
    });
  };
  SumOverPositions(context, conv.window, conv.cost_per_position(), add);
}

// ---- Depthwise convolution. Channel c of the images goes to c * multiplier and on. ----

// out[i] += wide[i] * narrow[i / multiplier]
template <typename T>
void AddWidened(const T* narrow, const T* wide, T* out, std::int64_t channels,
                std::int64_t multiplier) {
  if (multiplier == 1) {
    for (std::int64_t c = 0; c < channels; ++c) out[c] += narrow[c] * wide[c];
    return;
  }
  for (std::int64_t c = 0; c < channels; ++c) {
    for (std::int64_t i = c * multiplier; i < (c + 1) * multiplier; ++i)
      out[i] += narrow[c] * wide[i];
  }
}

// With one filter for each channel, which is the usual case.
template <typename T>
void DepthwiseByRows(KernelContext& context, const graph::Window& window, const T* images, T* out) {
  const Finishing<T> finishing = FinishingOf(context, window, out);
  const graph::Window::Axis& down = window.rows;
  const graph::Window::Axis& across = window.columns;
  const std::int64_t line = across.input * window.channels;
  const std::int64_t row_size = across.output * window.channels;
  const auto compute = [&](std::int64_t row) {
    const TapRange taps(down, row % down.output);
    const std::int64_t top =
        taps.first == taps.last ? 0 : taps.origin + (taps.first * down.dilation);
    RoutinesFor<T>().depthwise_row(
        {.in = images + (((row / down.output * down.input) + top) * line),
         .filter = InputData<T>(context, 1) + (taps.first * across.size * window.channels),
         .lines = taps.last - taps.first,
         .line_step = down.dilation * line,
         .channels = window.channels,
         .across = {across.input, across.size, across.stride, across.dilation, across.padding},
         .out = out + (row * row_size),
         .outputs = across.output,
         .finishing = &finishing});
  };
  context.ParallelFor(window.batch * down.output, row_size * (1 + (Area(window) / 4)),
                      [&](std::int64_t first, std::int64_t last) {
                        for (std::int64_t row = first; row < last; ++row) compute(row);
                      });
}

void Depthwise(KernelContext& context) {
  const graph::Window window =
      graph::ConvolutionWindow(context, context.InputShape(0), context.InputShape(1));
  const std::int64_t multiplier = context.InputShape(1)[3];
  const std::int64_t width = window.channels * multiplier;
  const Tensor images = ChannelsLast(context, window, 0);
  MakeImages<graph::FloatTypes>(context, window, multiplier != 1, [&]<typename T>(T* out) {
    const T* const in = images.values<T>().data();
    if (multiplier == 1) return DepthwiseByRows(context, window, in, out);
    const T* const filter = InputData<T>(context, 1);
    ForEachPatch(context, window, [&](std::int64_t at, const Patch& patch) {
      patch.ForEachTap([&](std::int64_t tap, std::int64_t pixel) {
        AddWidened(in + (pixel * window.channels), filter + (tap * width), out + (at * width),
                   window.channels, multiplier);
      });
    });
  });
}

void DepthwiseBackpropInput(KernelContext& context) {
  const graph::Window window =
      graph::ConvolutionWindow(context, context.OutputShape(0), context.InputShape(1));
  const std::int64_t multiplier = context.InputShape(1)[3];
  const std::int64_t width = window.channels * multiplier;
  const Tensor gradient = ChannelsLast(context, window, 2);
  MakeImages<graph::FloatTypes>(context, window, true, [&]<typename T>(T* out) {
    const T* const in = gradient.values<T>().data();
    const T* const filter = InputData<T>(context, 1);
    ForEachPatchByImage(context, window, [&](std::int64_t at, const Patch& patch) {
      patch.ForEachTap([&](std::int64_t tap, std::int64_t pixel) {
        for (std::int64_t m = 0; m < multiplier; ++m) {
          for (std::int64_t c = 0, i = m; i < width; ++c, i += multiplier) {
            out[(pixel * window.channels) + c] += in[(at * width) + i] * filter[(tap * width) + i];
          }
        }
      });
    });
  });
}

void DepthwiseBackpropFilter(KernelContext& context) {
  ElementCount(context.OutputShape(0));  // refuses an absurd filter
  const graph::Window window =
      graph::ConvolutionWindow(context, context.InputShape(0), context.OutputShape(0));
  const std::int64_t multiplier = context.OutputShape(0)[3];
  const std::int64_t width = window.channels * multiplier;
  const Tensor images = ChannelsLast(context, window, 0);
  const Tensor gradient = ChannelsLast(context, window, 2);
  const auto add = [&]<typename T>(std::int64_t first, std::int64_t last, T* sums) {
    const T* const in = images.values<T>().data();
    const T* const weights = gradient.values<T>().data();
    for (std::int64_t at = first; at < last; ++at) {
      Patch(window, at).ForEachTap([&](std::int64_t tap, std::int64_t pixel) {
        AddWidened(in + (pixel * window.channels), weights + (at * width), sums + (tap * width),
                   window.channels, multiplier);
      });
    }
  };
  SumOverPositions(context, window, Area(window) * width, add);
}

constexpr BuiltInKernel kConvolutionKernels[] = {
    For<graph::NumberTypes>("Conv2D", Conv2D),
    For<graph::FloatTypes>("Conv2DBackpropInput", Conv2DBackpropInput),
    For<graph::FloatTypes>("Conv2DBackpropFilter", Conv2DBackpropFilter),
    For<graph::FloatTypes>("DepthwiseConv2dNative", Depthwise),
    For<graph::FloatTypes>("DepthwiseConv2dNativeBackpropInput", DepthwiseBackpropInput),
    For<graph::FloatTypes>("DepthwiseConv2dNativeBackpropFilter", DepthwiseBackpropFilter),
};

}  // namespace

std::span<const BuiltInKernel> ConvolutionKernels() { return kConvolutionKernels; }

}  // namespace stepscope::internal::runtime
