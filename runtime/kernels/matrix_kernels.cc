// Products of matrices, of batches of them, and Einsum, which comes down to those.
#include <algorithm>
#include <cstring>
#include <optional>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/fusion.h"
#include "runtime/kernels/numeric.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {
namespace {

struct Factor {
  Tensor tensor;
  bool transposed;
};

// Shares one product among threads, by its rows or by its columns.
template <typename T>
void MultiplyInParallel(KernelContext& context, const MatrixProduct<T>& whole) {
  constexpr std::int64_t kStrip = 16;
  const bool by_rows = whole.rows >= whole.columns;
  const std::int64_t length = by_rows ? whole.rows : whole.columns;
  const std::int64_t cost =
      kStrip * whole.depth * (by_rows ? whole.columns : whole.rows) / kProductSpeedup;
  context.ParallelFor(
      (length + kStrip - 1) / kStrip, cost, [&](std::int64_t first, std::int64_t last) {
        MatrixProduct<T> part = whole;
        const std::int64_t start = first * kStrip;
        (by_rows ? part.rows : part.columns) = std::min(last * kStrip, length) - start;
        MatrixView<const T>& factor = by_rows ? part.a : part.b;
        factor.data += start * (by_rows == factor.transposed ? 1 : factor.stride);
        part.product.data += start * (by_rows ? part.product.stride : 1);
        Multiply(part);
      });
}

template <typename T>
void MultiplyBatchesOf(KernelContext& context, const Factor& a, const Factor& b, Tensor& result) {
  const Shape& shape = result.shape();
  const auto batch_of = [](const Shape& sizes) { return sizes.Slice(0, sizes.size() - 2); };
  const Shape& a_shape = a.tensor.shape();
  MatrixProduct<T> one{.rows = shape[shape.size() - 2],
                       .depth = a_shape[a_shape.size() - (a.transposed ? 2 : 1)],
                       .columns = shape.back(),
                       .a = {a.tensor.values<T>().data(), a_shape.back(), a.transposed},
                       .b = {b.tensor.values<T>().data(), b.tensor.shape().back(), b.transposed},
                       .product = {result.mutable_values<T>().data(), shape.back()}};
  std::optional<Finishing<T>> finishing;
  if (Invocation::Of(context).fusion != nullptr)
    one.finishing = &finishing.emplace(TakeOnFusedOps<T>(context, one.product.data));
  const Shape batch = batch_of(shape);
  const std::int64_t count = ElementCount(batch);
  if (count == 1 || (b.tensor.size() == one.depth * one.columns && !a.transposed)) {
    one.rows *= count;
    return MultiplyInParallel(context, one);
  }
  const RowWalk walk(
      batch, {BroadcastStrides(batch_of(a_shape), batch.size()),
              BroadcastStrides(batch_of(b.tensor.shape()), batch.size()), RowMajorStrides(batch)});
  const auto multiply_run = [&](const RowWalk::Offsets& at, std::int64_t length) {
    for (std::int64_t i = 0; i < length; ++i) {
      MatrixProduct<T> part = one;
      part.a.data += (at[0] + (i * walk.step(0))) * one.rows * one.depth;
      part.b.data += (at[1] + (i * walk.step(1))) * one.depth * one.columns;
      part.product.data += (at[2] + i) * one.rows * one.columns;
      Multiply(part);
    }
  };
  context.ParallelFor(count, 1 + (one.rows * one.depth * one.columns / kProductSpeedup),
                      [&](std::int64_t first, std::int64_t last) {
                        walk.ForEachRow(first, last, std::cref(multiply_run));
                      });
}

Tensor MultiplyBatches(KernelContext& context, const Factor& a, const Factor& b,
                       const Shape& shape) {
  Tensor result = context.AllocateTemporary(a.tensor.dtype(), shape);
  if (a.tensor.size() == 0 || b.tensor.size() == 0) {
    std::memset(result.mutable_data(), 0, result.bytes().size());
    return result;
  }
  graph::NumberTypes::Dispatch(
      result.dtype(), [&]<typename T>(T /*zero*/) { MultiplyBatchesOf<T>(context, a, b, result); });
  return result;
}

void MultiplyInputs(KernelContext& context, std::string_view flip_a, std::string_view flip_b) {
  if (context.input(0).dtype() != ResultType(context) ||
      context.input(1).dtype() != ResultType(context)) {
    throw Error(ErrorCode::kUnimplemented, "a product of mixed element types is not supported");
  }
  context.SetOutput(0, MultiplyBatches(context, {context.input(0), context.Attr(flip_a).AsBool()},
                                       {context.input(1), context.Attr(flip_b).AsBool()},
                                       context.OutputShape(0)));
}

void MatMul(KernelContext& context) { MultiplyInputs(context, "transpose_a", "transpose_b"); }
void BatchMatMul(KernelContext& context) { MultiplyInputs(context, "adj_x", "adj_y"); }

bool Has(const Shape& labels, std::int64_t label) {
  return std::ranges::find(labels, label) != labels.end();
}

Shape Joined(Shape first, const Shape& second, const Shape& third = {}) {
  return first.Append(second).Append(third);
}

class Contraction {
 public:
  explicit Contraction(KernelContext& context)
      : context_(&context), einsum_(graph::EinsumOf(context)) {}

  Tensor Compute() {
    Shape kept;
    for (const std::int64_t label : einsum_.output) {
      if (!Has(kept, label)) kept.push_back(label);
    }
    if (einsum_.inputs.size() == 1) return ToOutput(Arranged(0, kept), kept);

    Shape batch;
    Shape rows;
    Shape columns;
    Shape summed;
    for (const std::int64_t label : kept) {
      const bool in_a = Has(einsum_.inputs[0], label);
      (in_a && Has(einsum_.inputs[1], label) ? batch : (in_a ? rows : columns)).push_back(label);
    }
    for (const std::int64_t label : einsum_.inputs[0]) {
      if (Has(einsum_.inputs[1], label) && !Has(kept, label) && !Has(summed, label))
        summed.push_back(label);
    }
    const Tensor product = MultiplyBatches(*context_, Matrices(0, batch, rows, summed),
                                           Matrices(1, batch, summed, columns),
                                           {CountOf(batch), CountOf(rows), CountOf(columns)});
    return ToOutput(product, Joined(batch, rows, columns));
  }

 private:
  [[nodiscard]] Shape SizesOf(const Shape& labels) const {
    Shape sizes;
    for (const std::int64_t label : labels) sizes.push_back(einsum_.sizes[label]);
    return sizes;
  }

  [[nodiscard]] std::int64_t CountOf(const Shape& labels) const {
    return ElementCount(SizesOf(labels));
  }

  // The stride of each of `wanted` in a tensor with these axes. A repeated label walks a diagonal.
  static Shape StridesOf(const Shape& wanted, const Shape& labels, const Shape& shape) {
    const Shape axis_strides = BroadcastStrides(shape, shape.size());
    Shape strides = Shape::Filled(wanted.size(), 0);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      for (std::size_t axis = 0; axis < labels.size(); ++axis) {
        if (labels[axis] == wanted[i]) strides[i] += axis_strides[axis];
      }
    }
    return strides;
  }

  [[nodiscard]] Tensor Reordered(const Tensor& tensor, const Shape& labels,
                                 const Shape& wanted) const {
    const Shape sizes = SizesOf(wanted);
    const Shape strides = StridesOf(wanted, labels, tensor.shape());
    if (ElementCount(sizes) == tensor.size() && strides == BroadcastStrides(sizes, sizes.size())) {
      return tensor.Reshaped(sizes);
    }
    return Gathered(*context_, sizes, tensor, {0, strides});
  }

  // An input with its axes in the order of `wanted`, and the others summed away.
  [[nodiscard]] Tensor Arranged(std::size_t input, const Shape& wanted) const {
    Shape all = wanted;
    Shape reduced = Shape::Filled(wanted.size(), 0);
    for (const std::int64_t label : einsum_.inputs[input]) {
      if (Has(all, label)) continue;
      all.push_back(label);
      reduced.push_back(1);
    }
    const Tensor tensor = Reordered(context_->input(input), einsum_.inputs[input], all);
    return all.size() == wanted.size() ? tensor : SumAlong(*context_, tensor, reduced);
  }

  [[nodiscard]] Factor Matrices(std::size_t input, const Shape& batch, const Shape& rows,
                                const Shape& columns) const {
    const bool transposed = einsum_.inputs[input] == Joined(batch, columns, rows);
    const Shape& outer = transposed ? columns : rows;
    const Shape& inner = transposed ? rows : columns;
    return {.tensor = Arranged(input, Joined(batch, outer, inner))
                          .Reshaped({CountOf(batch), CountOf(outer), CountOf(inner)}),
            .transposed = transposed};
  }

  [[nodiscard]] Tensor ToOutput(const Tensor& result, const Shape& labels) const {
    const Shape sizes = SizesOf(labels);
    if (labels.size() == einsum_.output.size())
      return Reordered(result.Reshaped(sizes), labels, einsum_.output);
    // A label that the output repeats gives a diagonal, among zeros.
    Tensor output = context_->AllocateTemporary(result.dtype(), context_->OutputShape(0));
    std::memset(output.mutable_data(), 0, output.bytes().size());
    CopyBox(*context_, sizes, result, {0, RowMajorStrides(sizes)}, output.mutable_data(),
            {0, StridesOf(labels, einsum_.output, output.shape())});
    return output;
  }

  KernelContext* context_;
  graph::EinsumGeometry einsum_;
};

void Einsum(KernelContext& context) { context.SetOutput(0, Contraction(context).Compute()); }

constexpr BuiltInKernel kMatrixKernels[] = {
    For<graph::NumberTypes>("MatMul", MatMul),
    For<graph::NumberTypes>("BatchMatMul", BatchMatMul),
    For<graph::NumberTypes>("BatchMatMulV2", BatchMatMul),
    For<graph::NumberTypes>("BatchMatMulV3", BatchMatMul, "Tout"),
    For<graph::NumberTypes>("Einsum", Einsum),
};

}  // namespace

std::span<const BuiltInKernel> MatrixKernels() { return kMatrixKernels; }

}  // namespace stepscope::internal::runtime
