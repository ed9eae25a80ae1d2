#include "runtime/kernels/strided.h"

#include <algorithm>
#include <cstring>

namespace stepscope::internal::runtime {
namespace {

// The elements are of any type that is as wide as Word.
template <typename Word>
void CopyRows(KernelContext& context, const RowWalk& walk, const char* from, char* to) {
  constexpr std::int64_t kWidth = sizeof(Word);
  const std::int64_t from_step = walk.step(0) * kWidth;
  const std::int64_t to_step = walk.step(1) * kWidth;
  walk.ForEachRow(context, [=](const RowWalk::Offsets& at, std::int64_t length) {
    const char* const in = from + (at[0] * kWidth);
    char* const out = to + (at[1] * kWidth);
    if (from_step == kWidth && to_step == kWidth) {
      std::memcpy(out, in, length * kWidth);
    } else if (from_step == 0 && to_step == kWidth) {
      Word value = 0;
      std::memcpy(&value, in, kWidth);
      for (std::int64_t i = 0; i < length; ++i) std::memcpy(out + (i * kWidth), &value, kWidth);
    } else {
      const std::int64_t in_step = from_step;  // a store through `out` could change a capture
      const std::int64_t out_step = to_step;
      for (std::int64_t i = 0; i < length; ++i)
        std::memcpy(out + (i * out_step), in + (i * in_step), kWidth);
    }
  });
}

}  // namespace

Shape RowMajorStrides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape BroadcastStrides(const Shape& shape, std::size_t rank) {
  Shape strides = RowMajorStrides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return Shape::Filled(rank - shape.size(), 0).Append(strides);
}

RowWalk::RowWalk(const Shape& sizes, std::initializer_list<Shape> strides) {
  const auto stride_at = [&](std::size_t tensor, std::size_t axis) {
    return tensor < strides.size() ? strides.begin()[tensor][axis] : 0;
  };
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    size_ *= sizes[axis];
    if (sizes[axis] == 1) continue;
    bool continues = !sizes_.empty();
    for (std::size_t i = 0; continues && i < strides.size(); ++i) {
      continues = stride_at(i, axis) == strides_[i].back() * sizes_.back();
    }
    if (continues) {
      sizes_[sizes_.size() - 1] *= sizes[axis];
      continue;
    }
    sizes_.push_back(sizes[axis]);
    for (std::size_t i = 0; i < strides_.size(); ++i) strides_[i].push_back(stride_at(i, axis));
  }
  if (!sizes_.empty()) return;
  sizes_.push_back(1);
  strides_.fill({1});
}

void RowWalk::ForEachRow(std::int64_t first, std::int64_t last, const Visit& visit) const {
  if (first >= last) return;
  Shape position = sizes_;
  Offsets at{};
  const auto move = [&](std::size_t axis, std::int64_t distance) {
    for (std::size_t i = 0; i < at.size(); ++i) at[i] += distance * strides_[i][axis];
  };
  std::int64_t rest = first;
  for (std::size_t axis = 0; axis < sizes_.size(); ++axis) {
    position[axis] = rest % sizes_[axis];
    rest /= sizes_[axis];
    move(axis, position[axis]);
  }
  for (std::int64_t skipped = position[0]; true; skipped = 0) {
    const std::int64_t length = std::min(sizes_[0] - skipped, last - first);
    visit(at, length);
    first += length;
    if (first == last) return;
    if (skipped != 0) move(0, -skipped);
    std::size_t axis = 1;
    for (; ++position[axis] == sizes_[axis]; ++axis) {
      position[axis] = 0;
      move(axis, 1 - sizes_[axis]);
    }
    move(axis, 1);
  }
}

void RowWalk::ForEachRow(KernelContext& context, const Visit& visit) const {
  context.ParallelFor(
      size_, 1, [&](std::int64_t first, std::int64_t last) { ForEachRow(first, last, visit); });
}

void CopyBox(KernelContext& context, const Shape& sizes, const Tensor& source, const Strided& from,
             void* destination, const Strided& to) {
  const RowWalk walk(sizes, {from.strides, to.strides});
  if (walk.size() == 0) return;
  const std::size_t width = ElementBytes(source.dtype());
  const auto copy = width == 1 ? CopyRows<std::uint8_t>
                               : (width == 4 ? CopyRows<std::uint32_t> : CopyRows<std::uint64_t>);
  copy(context, walk, static_cast<const char*>(source.data()) + (from.offset * width),
       static_cast<char*>(destination) + (to.offset * width));
}

Tensor Gathered(KernelContext& context, const Shape& sizes, const Tensor& source,
                const Strided& from) {
  Tensor result = context.AllocateTemporary(source.dtype(), sizes);
  CopyBox(context, sizes, source, from, result.mutable_data(), {0, RowMajorStrides(sizes)});
  return result;
}

Tensor Transposed(KernelContext& context, const Tensor& source, const Shape& order) {
  const Shape source_strides = RowMajorStrides(source.shape());
  Shape sizes;
  Shape strides;
  Shape moving;
  for (const std::int64_t axis : order) {
    sizes.push_back(source.shape()[axis]);
    strides.push_back(source_strides[axis]);
    if (sizes.back() != 1) moving.push_back(axis);
  }
  if (std::ranges::is_sorted(moving)) return source.Reshaped(sizes);
  return Gathered(context, sizes, source, {0, strides});
}

void* AllocateZeros(KernelContext& context, std::size_t output) {
  void* const data = context.AllocateOutputBytes(output);
  return std::memset(data, 0,
                     ElementCount(context.OutputShape(output)) *
                         ElementBytes(context.node().outputs()[output].dtype));
}

}  // namespace stepscope::internal::runtime
