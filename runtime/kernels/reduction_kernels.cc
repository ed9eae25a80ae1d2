// Kernels that combine the elements along axes.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {
namespace {

// A reducer says what a running total is held in, what it starts as, and how it takes in a value.
// Sums are held in 64 bits, so that their rounding does not grow with their length.
template <typename T>
struct Adding {
  using Total = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
  static constexpr Total kStart = 0;
  static Total Combine(Total a, Total b) { return a + b; }
};

template <typename T>
struct Multiplying {
  using Total = T;
  static constexpr Total kStart = 1;
  static Total Combine(Total a, Total b) { return a * b; }
};

template <typename T>
struct Largest {
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static bool Beats(T b, T a) { return b > a; }
  static T Combine(T a, T b) { return b > a || std::isnan(b) ? b : a; }
};

template <typename T>
struct Smallest {
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T kStart = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static bool Beats(T b, T a) { return b < a; }
  static T Combine(T a, T b) { return b < a || std::isnan(b) ? b : a; }
};

template <typename Reducer, typename T>
auto TotalOf(const T* in, std::int64_t count) {
  using Total = typename Reducer::Total;
  constexpr std::int64_t kLanes = 8;  // independent totals, which the processor works on at once
  std::array<Total, kLanes> lanes;
  lanes.fill(Reducer::kStart);
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] = Reducer::Combine(lanes[lane], in[i + lane]);
  }
  Total total = Reducer::kStart;
  for (; i < count; ++i) total = Reducer::Combine(total, in[i]);
  for (const Total lane : lanes) total = Reducer::Combine(total, lane);
  return total;
}

Shape KeptShape(const Shape& input, const Shape& reduced) {
  Shape kept = input;
  for (std::size_t axis = 0; axis < kept.size(); ++axis)
    kept[axis] = reduced[axis] == 0 ? kept[axis] : 1;
  return kept;
}

template <typename Reducer, typename T>
Tensor Reduce(KernelContext& context, const Tensor& input, const Shape& reduced, bool mean) {
  using Total = typename Reducer::Total;
  const Shape& shape = input.shape();
  const Shape kept = KeptShape(shape, reduced);
  Tensor totals = context.AllocateTemporary(DTypeOf<Total>(), kept);
  const std::span<Total> out = totals.mutable_values<Total>();
  std::fill(out.begin(), out.end(), Reducer::kStart);
  const T* const in = input.values<T>().data();
  const RowWalk walk(shape, {RowMajorStrides(shape), BroadcastStrides(kept, kept.size())});
  walk.ForEachRow(0, walk.size(), [&](const RowWalk::Offsets& at, std::int64_t length) {
    Total* const total = &out[at[1]];
    const T* const row = in + at[0];
    if (walk.step(1) == 0) {
      *total = Reducer::Combine(*total, TotalOf<Reducer>(row, length));
    } else {
      for (std::int64_t i = 0; i < length; ++i) total[i] = Reducer::Combine(total[i], row[i]);
    }
  });
  if constexpr (std::is_same_v<Reducer, Adding<T>>) {
    Tensor result = context.AllocateTemporary(DTypeOf<T>(), kept);
    const std::int64_t count = mean && !out.empty() ? input.size() / std::ssize(out) : 1;
    const auto divisor = static_cast<Total>(std::is_integral_v<T> && count == 0 ? 1 : count);
    T* value = result.mutable_values<T>().data();
    for (const Total total : out) *value++ = static_cast<T>(total / divisor);
    return result;
  } else {
    return totals;
  }
}

template <typename Types, template <typename> typename Reducer, bool Mean = false>
void Reduction(KernelContext& context) {
  if (context.input(0).size() == ElementCount(context.OutputShape(0)))
    return context.SetOutput(0, context.input(0).Reshaped(context.OutputShape(0)));
  Types::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    context.SetOutput(
        0, Reduce<Reducer<T>, T>(context, context.input(0), graph::ChosenAxes(context), Mean)
               .Reshaped(context.OutputShape(0)));
  });
}

void BiasAddGrad(KernelContext& context) {
  Shape reduced = Shape::Filled(context.InputShape(0).size(), 1);
  reduced[graph::ChannelAxis(context, reduced.rank())] = 0;
  context.SetOutput(0,
                    SumAlong(context, context.input(0), reduced).Reshaped(context.OutputShape(0)));
}

// NaN beats nothing, as in TensorFlow.
template <template <typename> typename Order>
void ArgExtreme(KernelContext& context) {
  const Shape& shape = context.InputShape(0);
  const AxisSplit split(shape, graph::CheckedAxis(context.Integer(1), shape.rank()));
  Shape indices;
  graph::AllTypes::Dispatch(context.input(0).dtype(), [&]<typename T>(T /*zero*/) {
    const T* const in = InputData<T>(context, 0);
    for (std::int64_t i = 0; i < split.outer * split.inner; ++i) {
      const T* const line = in + split.LineStart(i);
      T best = Order<T>::kStart;
      std::int64_t where = 0;
      for (std::int64_t k = 0; k < split.size; ++k) {
        if (!Order<T>::Beats(line[k * split.inner], best)) continue;
        best = line[k * split.inner];
        where = k;
      }
      indices.push_back(where);
    }
  });
  SetIntegers(context, 0, indices);
}

void Cumsum(KernelContext& context) {
  const Shape& shape = context.InputShape(0);
  const AxisSplit split(shape, graph::CheckedAxis(context.Integer(1), shape.rank()));
  const bool exclusive = context.Attr("exclusive").AsBool();
  const bool reverse = context.Attr("reverse").AsBool();
  graph::NumberTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const T* const in = InputData<T>(context, 0);
    const std::span<T> out = context.AllocateOutput<T>(0);
    for (std::int64_t i = 0; i < split.outer * split.inner && !out.empty(); ++i) {
      T sum = 0;
      for (std::int64_t k = 0; k < split.size; ++k) {
        const std::int64_t at =
            split.LineStart(i) + ((reverse ? split.size - 1 - k : k) * split.inner);
        out[at] = exclusive ? sum : sum + in[at];
        sum += in[at];
      }
    }
  });
}

void L2Loss(KernelContext& context) {
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    double sum = 0;
    for (const double x : context.input(0).values<T>()) sum += x * x;
    context.AllocateOutput<T>(0)[0] = static_cast<T>(sum / 2);
  });
}

template <typename T, typename Index>
void AddSegments(const T* row, std::span<const Index> ids, const AxisSplit& sums, T* out) {
  for (const Index id : ids) {
    if (id >= sums.size)
      throw base::InvalidArgument("id {} is out of range for {} segments", id, sums.size);
    for (std::int64_t i = 0; id >= 0 && i < sums.inner; ++i) out[(id * sums.inner) + i] += row[i];
    row += sums.inner;
  }
}

void UnsortedSegmentSum(KernelContext& context) {
  void* const out = AllocateZeros(context, 0);
  graph::NumberTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    graph::IndexTypes::Dispatch(context.input(1).dtype(), [&]<typename Index>(Index /*zero*/) {
      AddSegments(InputData<T>(context, 0), context.input(1).values<Index>(),
                  AxisSplit(context.OutputShape(0), 0), static_cast<T*>(out));
    });
  });
}

constexpr BuiltInKernel kReductionKernels[] = {
    For<graph::NumberTypes>("Sum", Reduction<graph::NumberTypes, Adding>),
    For<graph::NumberTypes>("Mean", Reduction<graph::NumberTypes, Adding, true>),
    For<graph::NumberTypes>("Prod", Reduction<graph::NumberTypes, Multiplying>),
    For<graph::NumberTypes>("Max", Reduction<graph::NumberTypes, Largest>),
    For<graph::NumberTypes>("Min", Reduction<graph::NumberTypes, Smallest>),
    {"Any", Reduction<graph::BoolType, Largest>},
    {"All", Reduction<graph::BoolType, Smallest>},
    For<graph::AllTypes>("ArgMax", ArgExtreme<Largest>),
    For<graph::AllTypes>("ArgMin", ArgExtreme<Smallest>),
    For<graph::NumberTypes>("BiasAddGrad", BiasAddGrad),
    For<graph::NumberTypes>("Cumsum", Cumsum),
    For<graph::FloatTypes>("L2Loss", L2Loss),
    For<graph::NumberTypes>("UnsortedSegmentSum", UnsortedSegmentSum),
};

}  // namespace

Tensor SumAlong(KernelContext& context, const Tensor& input, const Shape& reduced) {
  Tensor sum;
  graph::NumberTypes::Dispatch(input.dtype(), [&]<typename T>(T /*zero*/) {
    sum = Reduce<Adding<T>, T>(context, input, reduced, false);
  });
  return sum;
}

std::span<const BuiltInKernel> ReductionKernels() { return kReductionKernels; }

}  // namespace stepscope::internal::runtime
