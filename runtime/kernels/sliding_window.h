// For kernels that slide a window over images. They work with channels last, and transpose images
// that have them first. A position is an output pixel, counted across the whole batch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/numeric.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {

/// The window at one position.
class Patch {
 public:
  Patch(const graph::Window& window, std::int64_t position)
      : window_(&window),
        image_(position / window.columns.output / window.rows.output),
        row_((position / window.columns.output) % window.rows.output),
        column_(position % window.columns.output),
        rows_(window.rows, row_),
        columns_(window.columns, column_) {}

  /// Moves to the next position, without dividing.
  void Advance() {
    if (++column_ == window_->columns.output) {
      column_ = 0;
      if (++row_ == window_->rows.output) {
        row_ = 0;
        ++image_;
      }
      rows_ = TapRange(window_->rows, row_);
    }
    columns_ = TapRange(window_->columns, column_);
  }

  [[nodiscard]] std::int64_t tap_count() const {
    return (rows_.last - rows_.first) * (columns_.last - columns_.first);
  }

  /// Calls visit(tap, pixel, count) for each row of taps that are inside the image.
  template <typename Visit>
  void ForEachRow(const Visit& visit) const {
    const graph::Window::Axis& across = window_->columns;
    if (columns_.first == columns_.last) return;
    for (std::int64_t row = rows_.first; row < rows_.last; ++row) {
      const std::int64_t line =
          (image_ * window_->rows.input) + rows_.origin + (row * window_->rows.dilation);
      visit((row * across.size) + columns_.first,
            (line * across.input) + columns_.origin + (columns_.first * across.dilation),
            columns_.last - columns_.first);
    }
  }

  /// Calls visit(tap, pixel) for each of those taps.
  template <typename Visit>
  void ForEachTap(const Visit& visit) const {
    ForEachRow([&](std::int64_t tap, std::int64_t pixel, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i)
        visit(tap + i, pixel + (i * window_->columns.dilation));
    });
  }

 private:
  const graph::Window* window_;
  std::int64_t image_;
  std::int64_t row_;
  std::int64_t column_;
  TapRange rows_;
  TapRange columns_;
};

inline std::int64_t PositionsPerImage(const graph::Window& window) {
  return window.rows.output * window.columns.output;
}
inline std::int64_t Positions(const graph::Window& window) {
  return window.batch * PositionsPerImage(window);
}
inline std::int64_t Area(const graph::Window& window) {
  return window.rows.size * window.columns.size;
}

inline Tensor ChannelsLast(KernelContext& context, const graph::Window& window, std::size_t input) {
  return window.channels_first ? Transposed(context, context.input(input), {0, 2, 3, 1})
                               : context.input(input);
}

/// Sets output 0 to the images that `fill` writes, with channels last. They start as zeros if it
/// adds to them, or if it has nothing to read.
template <typename Types, typename Fill>
void MakeImages(KernelContext& context, const graph::Window& window, bool adds, const Fill& fill) {
  const Shape& shape = context.OutputShape(0);
  Tensor images = context.AllocateTemporary(
      ResultType(context),
      window.channels_first ? Shape{shape[0], shape[2], shape[3], shape[1]} : shape);
  bool has_input = images.size() > 0;
  for (std::size_t i = 0; i < context.input_count(); ++i)
    has_input = has_input && context.input(i).size() > 0;
  if (adds || !has_input) std::memset(images.mutable_data(), 0, images.bytes().size());
  if (has_input) {
    Types::Dispatch(images.dtype(),
                    [&]<typename T>(T /*zero*/) { fill(images.mutable_values<T>().data()); });
  }
  context.SetOutput(
      0, window.channels_first ? Transposed(context, images, {0, 3, 1, 2}) : std::move(images));
}

/// Calls visit(position, patch) for all positions. Threads take whole images, so `visit` may add to
/// the pixels under the patch.
template <typename Visit>
void ForEachPatchByImage(KernelContext& context, const graph::Window& window, const Visit& visit) {
  const std::int64_t per_image = PositionsPerImage(window);
  context.ParallelFor(window.batch, per_image * window.channels * 8,
                      [&](std::int64_t first, std::int64_t last) {
                        for (std::int64_t at = first * per_image; at < last * per_image; ++at)
                          visit(at, Patch(window, at));
                      });
}

/// The same, for a `visit` that writes only at its position.
template <typename Visit>
void ForEachPatch(KernelContext& context, const graph::Window& window, const Visit& visit) {
  context.ParallelFor(Positions(window), window.channels * std::min<std::int64_t>(Area(window), 64),
                      [&](std::int64_t first, std::int64_t last) {
                        for (std::int64_t at = first; at < last; ++at) visit(at, Patch(window, at));
                      });
}

}  // namespace stepscope::internal::runtime
