// Each op here is a function of elements. Only the loop over one row is compiled for each function
// and type; broadcasting and threads are handled once, for all. Integers wrap around.
#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/numeric.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {
namespace {

// How many additions a function of one element is worth.
constexpr std::int64_t kCheap = 1;
constexpr std::int64_t kSlow = 32;

// ---- Functions of one element ----

using UnaryRow = void (*)(const void* in, void* out, std::int64_t count);

template <auto Function, typename T>
void UnaryRowOf(const void* in, void* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<decltype(Function(T{}))*>(out)[i] = Function(static_cast<const T*>(in)[i]);
  }
}

void RunUnary(KernelContext& context, UnaryRow row, std::int64_t cost) {
  const Tensor& input = context.input(0);
  const char* const in = input.bytes().data();
  char* const out = static_cast<char*>(context.ReuseInputForOutput(0));
  const std::size_t in_width = ElementBytes(input.dtype());
  const std::size_t out_width = ElementBytes(ResultType(context));
  context.ParallelFor(input.size(), cost, [&](std::int64_t first, std::int64_t last) {
    row(in + (first * in_width), out + (first * out_width), last - first);
  });
}

template <typename Types, auto Function, std::int64_t Cost>
void UnaryKernel(KernelContext& context) {
  UnaryRow row = nullptr;
  Types::Dispatch(context.input(0).dtype(),
                  [&]<typename T>(T /*zero*/) { row = UnaryRowOf<Function, T>; });
  RunUnary(context, row, Cost);
}

template <typename Types, auto Function, std::int64_t Cost = kCheap>
constexpr BuiltInKernel Unary(std::string_view op) {
  return For<Types>(op, UnaryKernel<Types, Function, Cost>);
}

template <auto Float32Routine, auto Float64Routine>
void VectorizedKernel(KernelContext& context) {
  constexpr UnaryRow kFloat32 = [](const void* in, void* out, std::int64_t count) {
    (Numeric().float32.*Float32Routine)(static_cast<const float*>(in), static_cast<float*>(out),
                                        count);
  };
  constexpr UnaryRow kFloat64 = [](const void* in, void* out, std::int64_t count) {
    (Numeric().float64.*Float64Routine)(static_cast<const double*>(in), static_cast<double*>(out),
                                        count);
  };
  RunUnary(context, ResultType(context) == DType::kFloat32 ? kFloat32 : kFloat64, 4);
}

// A number too large for an integer type becomes its lowest value, as on x86.
template <typename To>
constexpr auto kCast = []<typename From>(From x) -> To {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && std::is_signed_v<To>) {
    constexpr auto kLowest = std::numeric_limits<To>::lowest();
    return x >= static_cast<From>(kLowest) && x < -static_cast<From>(kLowest) ? static_cast<To>(x)
                                                                              : kLowest;
  } else {
    return static_cast<To>(x);
  }
};

// Drops the bits that a float has no room for, instead of rounding.
constexpr auto kTruncate = [](double x) {
  constexpr std::uint64_t kKept = ~std::uint64_t{0} << 29U;
  return static_cast<float>(
      std::isnan(x) ? x : std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & kKept));
};

void Cast(KernelContext& context) {
  if (context.input(0).dtype() == ResultType(context))
    return context.SetOutput(0, context.input(0));
  if (context.Attr("Truncate").AsBool() && context.input(0).dtype() == DType::kFloat64 &&
      ResultType(context) == DType::kFloat32) {
    return RunUnary(context, UnaryRowOf<kTruncate, double>, kCheap);
  }
  graph::AllTypes::Dispatch(ResultType(context), [&]<typename To>(To /*zero*/) {
    UnaryKernel<graph::AllTypes, kCast<To>, kCheap>(context);
  });
}

// LeakyRelu and its gradient both scale their first input by the sign of their last.
void Leak(KernelContext& context) {
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const T alpha = context.Attr("alpha").AsFloat();
    const T* feature = InputData<T>(context, context.input_count() - 1);
    T* out = static_cast<T*>(context.ReuseInputForOutput(0));
    for (const T x : context.input(0).values<T>()) *out++ = *feature++ > 0 ? x : x * alpha;
  });
}

void CheckNumerics(KernelContext& context) {
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    for (const T x : context.input(0).values<T>()) {
      if (!std::isfinite(x)) {
        throw base::InvalidArgument("{}: the tensor holds {}", context.Attr("message").AsString(),
                                    x);
      }
    }
  });
  context.SetOutput(0, context.input(0));
}

constexpr auto kNeg = [](auto x) { return -x; };
constexpr auto kAbs = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x < 0 ? -x : x;
  } else {
    return std::abs(x);
  }
};
constexpr auto kSign = []<typename T>(T x) -> T { return x > 0 ? 1 : (x < 0 ? -1 : x); };
constexpr auto kSquare = [](auto x) { return x * x; };
constexpr auto kSqrt = [](auto x) { return std::sqrt(x); };
constexpr auto kRsqrt = [](auto x) { return 1 / std::sqrt(x); };
constexpr auto kReciprocal = [](auto x) { return 1 / x; };
constexpr auto kExpm1 = [](auto x) { return std::expm1(x); };
constexpr auto kLog = [](auto x) { return std::log(x); };
constexpr auto kLog1p = [](auto x) { return std::log1p(x); };
constexpr auto kSin = [](auto x) { return std::sin(x); };
constexpr auto kCos = [](auto x) { return std::cos(x); };
constexpr auto kErf = [](auto x) { return std::erf(x); };
constexpr auto kErfc = [](auto x) { return std::erfc(x); };
constexpr auto kFloor = [](auto x) { return std::floor(x); };
constexpr auto kCeil = [](auto x) { return std::ceil(x); };
constexpr auto kRound = []<typename T>(T x) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};
constexpr auto kIsNan = [](auto x) -> bool { return std::isnan(x); };
constexpr auto kIsInf = [](auto x) -> bool { return std::isinf(x); };
constexpr auto kIsFinite = [](auto x) -> bool { return std::isfinite(x); };
constexpr auto kNot = [](bool x) { return !x; };
constexpr auto kRelu = []<typename T>(T x) -> T { return x < 0 ? 0 : x; };
constexpr auto kRelu6 = []<typename T>(T x) -> T { return std::min<T>(std::max<T>(x, 0), 6); };
constexpr auto kElu = [](auto x) { return x < 0 ? std::expm1(x) : x; };
constexpr double kSeluSlope = 1.0507009873554805;
constexpr double kSeluDepth = 1.7580993408473768;
constexpr auto kSelu = []<typename T>(T x) -> T {
  return x < 0 ? static_cast<T>(kSeluDepth) * std::expm1(x) : static_cast<T>(kSeluSlope) * x;
};
constexpr auto kSoftsign = [](auto x) { return x / (1 + std::abs(x)); };
constexpr auto kSoftplus = []<typename T>(T x) -> T {
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
};

// ---- Functions of two elements ----

// A step is 1, or 0 for an operand that is repeated. They are never both 0.
using BinaryRow = void (*)(const void* x, std::int64_t x_step, const void* y, std::int64_t y_step,
                           void* out, std::int64_t count);

template <auto Function, typename T>
void BinaryRowOf(const void* x_data, std::int64_t x_step, const void* y_data, std::int64_t y_step,
                 void* out_data, std::int64_t count) {
  assert(x_step == 1 || y_step == 1);
  const T* const x = static_cast<const T*>(x_data);
  const T* const y = static_cast<const T*>(y_data);
  auto* const out = static_cast<decltype(Function(T{}, T{}))*>(out_data);
  if (x_step == 0) {
    const T repeated = *x;
    for (std::int64_t i = 0; i < count; ++i) out[i] = Function(repeated, y[i]);
  } else if (y_step == 0) {
    const T repeated = *y;
    for (std::int64_t i = 0; i < count; ++i) out[i] = Function(x[i], repeated);
  } else {
    for (std::int64_t i = 0; i < count; ++i) out[i] = Function(x[i], y[i]);
  }
}

// Combines inputs 0 and 1, the second as if it were of `y_shape`.
void RunBinary(KernelContext& context, BinaryRow row, std::int64_t cost, const Shape& y_shape) {
  constexpr std::int64_t kSmall = 4096;
  const Tensor& x = context.input(0);
  const Tensor& y = context.input(1);
  char* const out = static_cast<char*>(context.ReuseInputForOutput(0));
  if (x.size() == 0 || y.size() == 0) return;
  if (y.size() == 1 && x.size() <= kSmall) return row(x.data(), 1, y.data(), 0, out, x.size());

  const Shape& shape = context.OutputShape(0);
  const RowWalk walk(shape, {BroadcastStrides(x.shape(), shape.size()),
                             BroadcastStrides(y_shape, shape.size()), RowMajorStrides(shape)});
  const std::size_t in_width = ElementBytes(x.dtype());
  const std::size_t out_width = ElementBytes(ResultType(context));
  const char* const x_data = x.bytes().data();
  const char* const y_data = y.bytes().data();
  const auto visit = [&](const RowWalk::Offsets& at, std::int64_t length) {
    row(x_data + (at[0] * in_width), walk.step(0), y_data + (at[1] * in_width), walk.step(1),
        out + (at[2] * out_width), length);
  };
  context.ParallelFor(walk.size(), cost, [&](std::int64_t first, std::int64_t last) {
    walk.ForEachRow(first, last, std::cref(visit));
  });
}

template <typename Types, auto Function>
BinaryRow BinaryRowFor(DType dtype) {
  BinaryRow row = nullptr;
  Types::Dispatch(dtype, [&]<typename T>(T /*zero*/) { row = BinaryRowOf<Function, T>; });
  return row;
}

template <typename Types, auto Function, std::int64_t Cost>
void BinaryKernel(KernelContext& context) {
  RunBinary(context, BinaryRowFor<Types, Function>(context.input(0).dtype()), Cost,
            context.input(1).shape());
}

template <typename Types, auto Function, std::int64_t Cost = kCheap>
constexpr BuiltInKernel Binary(std::string_view op) {
  return For<Types>(op, BinaryKernel<Types, Function, Cost>);
}

constexpr auto kAdd = [](auto x, auto y) { return x + y; };
constexpr auto kSub = [](auto x, auto y) { return x - y; };
constexpr auto kMul = [](auto x, auto y) { return x * y; };
constexpr auto kDiv = []<typename T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (y == 0) throw base::InvalidArgument("integer division by zero");
    if (y == -1) return -x;  // the processor would trap on the lowest x
  }
  return x / y;
};
constexpr auto kDivNoNan = []<typename T>(T x, T y) -> T { return y == 0 ? 0 : x / y; };
constexpr auto kFloorDiv = []<typename T>(T x, T y) -> T {
  const T quotient = kDiv(x, y);
  if constexpr (std::is_integral_v<T>) {
    return quotient * y != x && (x < 0) != (y < 0) ? quotient - 1 : quotient;
  } else {
    return std::floor(quotient);
  }
};
constexpr auto kFloorMod = []<typename T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    return x - (kFloorDiv(x, y) * y);
  } else {
    const T rest = std::fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
  }
};
constexpr auto kPow = []<typename T>(T x, T y) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (y < 0)
      throw base::InvalidArgument("an integer cannot be raised to the negative power {}", y);
    T power = 1;
    for (; y > 0; y /= 2, x *= x) power *= y % 2 == 1 ? x : 1;
    return power;
  } else {
    return std::pow(x, y);
  }
};
constexpr auto kMaximum = [](auto x, auto y) { return x < y || std::isnan(y) ? y : x; };
constexpr auto kMinimum = [](auto x, auto y) { return y < x || std::isnan(y) ? y : x; };
constexpr auto kSquaredDifference = [](auto x, auto y) { return (x - y) * (x - y); };
constexpr auto kLess = [](auto x, auto y) { return x < y; };
constexpr auto kLessEqual = [](auto x, auto y) { return x <= y; };
constexpr auto kGreater = [](auto x, auto y) { return x > y; };
constexpr auto kGreaterEqual = [](auto x, auto y) { return x >= y; };
constexpr auto kEqual = [](auto x, auto y) { return x == y; };
constexpr auto kNotEqual = [](auto x, auto y) { return x != y; };
constexpr auto kAnd = [](bool x, bool y) { return x && y; };
constexpr auto kOr = [](bool x, bool y) { return x || y; };
constexpr auto kReluGrad = []<typename T>(T dy, T x) -> T { return dy * (x > 0 ? T{1} : T{0}); };
constexpr auto kRelu6Grad = []<typename T>(T dy, T x) -> T {
  return dy * (x > 0 && x < 6 ? T{1} : T{0});
};
constexpr auto kEluGrad = [](auto dy, auto y) { return y < 0 ? dy * (y + 1) : dy; };
constexpr auto kSeluGrad = []<typename T>(T dy, T y) -> T {
  return dy * (y < 0 ? y + static_cast<T>(kSeluDepth) : static_cast<T>(kSeluSlope));
};
constexpr auto kSoftplusGrad = [](auto dy, auto x) { return dy / (1 + std::exp(-x)); };
constexpr auto kSigmoidGrad = [](auto y, auto dy) { return dy * y * (1 - y); };
constexpr auto kTanhGrad = [](auto y, auto dy) { return dy * (1 - (y * y)); };
constexpr auto kSqrtGrad = [](auto y, auto dy) { return dy / (2 * y); };
constexpr auto kRsqrtGrad = [](auto y, auto dy) { return dy * y * y * y / -2; };

// The shape function lets shapes that do not broadcast through only if the node asks for that.
template <auto Function>
void Equality(KernelContext& context) {
  if (graph::CanBroadcast(context.InputShape(0), context.InputShape(1))) {
    return BinaryKernel<graph::AllTypes, Function, kCheap>(context);
  }
  context.AllocateOutput<bool>(0)[0] = Function(0, 1);
}

void BiasAdd(KernelContext& context) {
  const std::int64_t rank = context.InputShape(0).rank();
  Shape bias = Shape::Filled(rank, 1);
  bias[graph::ChannelAxis(context, rank)] = context.input(1).size();
  RunBinary(context, BinaryRowFor<graph::NumberTypes, kAdd>(ResultType(context)), kCheap, bias);
}

void AddN(KernelContext& context) {
  if (context.input_count() == 1) return context.SetOutput(0, context.input(0));
  const BinaryRow add = BinaryRowFor<graph::NumberTypes, kAdd>(ResultType(context));
  const std::size_t width = ElementBytes(ResultType(context));
  char* const out = static_cast<char*>(context.AllocateOutputBytes(0));
  const auto add_range = [&](std::int64_t first, std::int64_t last) {
    const char* sum = context.input(0).bytes().data() + (first * width);
    for (std::size_t i = 1; i < context.input_count(); ++i) {
      add(sum, 1, context.input(i).bytes().data() + (first * width), 1, out + (first * width),
          last - first);
      sum = out + (first * width);
    }
  };
  context.ParallelFor(context.input(0).size(), context.Attr("N").AsInt(), add_range);
}

void SelectBy(KernelContext& context, const Shape& condition_shape) {
  graph::AllTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    T* const out = context.AllocateOutput<T>(0).data();
    const Shape& shape = context.OutputShape(0);
    const RowWalk walk(
        shape, {BroadcastStrides(condition_shape, shape.size()),
                BroadcastStrides(context.InputShape(1), shape.size()),
                BroadcastStrides(context.InputShape(2), shape.size()), RowMajorStrides(shape)});
    const bool* const condition = InputData<bool>(context, 0);
    const T* const yes = InputData<T>(context, 1);
    const T* const no = InputData<T>(context, 2);
    const RowWalk::Offsets step = {walk.step(0), walk.step(1), walk.step(2), 1};
    walk.ForEachRow(context, [&](const RowWalk::Offsets& at, std::int64_t length) {
      for (std::int64_t i = 0; i < length; ++i) {
        out[at[3] + i] = condition[at[0] + (i * step[0])] ? yes[at[1] + (i * step[1])]
                                                          : no[at[2] + (i * step[2])];
      }
    });
  });
}

void Select(KernelContext& context) {
  Shape condition = context.InputShape(0);
  while (condition.size() < context.OutputShape(0).size()) condition.push_back(1);
  SelectBy(context, condition);
}

void SelectV2(KernelContext& context) { SelectBy(context, context.InputShape(0)); }

using Float32 = FloatRoutines<float>;
using Float64 = FloatRoutines<double>;

constexpr BuiltInKernel kElementwiseKernels[] = {
    For<graph::AllTypes>("Cast", Cast, "SrcT"),
    For<graph::FloatTypes>("CheckNumerics", CheckNumerics),
    For<graph::FloatTypes>("Exp", VectorizedKernel<&Float32::exp, &Float64::exp>),
    For<graph::FloatTypes>("Tanh", VectorizedKernel<&Float32::tanh, &Float64::tanh>),
    For<graph::FloatTypes>("Sigmoid", VectorizedKernel<&Float32::sigmoid, &Float64::sigmoid>),
    For<graph::FloatTypes>("LeakyRelu", Leak),
    For<graph::FloatTypes>("LeakyReluGrad", Leak),
    Unary<graph::NumberTypes, kNeg>("Neg"),
    Unary<graph::NumberTypes, kAbs>("Abs"),
    Unary<graph::NumberTypes, kSign>("Sign"),
    Unary<graph::NumberTypes, kSquare>("Square"),
    Unary<graph::NumberTypes, kRound>("Round"),
    Unary<graph::NumberTypes, kRelu>("Relu"),
    Unary<graph::NumberTypes, kRelu6>("Relu6"),
    Unary<graph::FloatTypes, kSqrt>("Sqrt"),
    Unary<graph::FloatTypes, kRsqrt>("Rsqrt"),
    Unary<graph::FloatTypes, kReciprocal>("Reciprocal"),
    Unary<graph::FloatTypes, kSoftsign>("Softsign"),
    Unary<graph::FloatTypes, kFloor>("Floor"),
    Unary<graph::FloatTypes, kCeil>("Ceil"),
    Unary<graph::FloatTypes, kIsNan>("IsNan"),
    Unary<graph::FloatTypes, kIsInf>("IsInf"),
    Unary<graph::FloatTypes, kIsFinite>("IsFinite"),
    Unary<graph::FloatTypes, kExpm1, kSlow>("Expm1"),
    Unary<graph::FloatTypes, kLog, kSlow>("Log"),
    Unary<graph::FloatTypes, kLog1p, kSlow>("Log1p"),
    Unary<graph::FloatTypes, kSin, kSlow>("Sin"),
    Unary<graph::FloatTypes, kCos, kSlow>("Cos"),
    Unary<graph::FloatTypes, kErf, kSlow>("Erf"),
    Unary<graph::FloatTypes, kErfc, kSlow>("Erfc"),
    Unary<graph::FloatTypes, kElu, kSlow>("Elu"),
    Unary<graph::FloatTypes, kSelu, kSlow>("Selu"),
    Unary<graph::FloatTypes, kSoftplus, kSlow>("Softplus"),
    {"LogicalNot", UnaryKernel<graph::BoolType, kNot, kCheap>},
    {"LogicalAnd", BinaryKernel<graph::BoolType, kAnd, kCheap>},
    {"LogicalOr", BinaryKernel<graph::BoolType, kOr, kCheap>},
    Binary<graph::NumberTypes, kAdd>("Add"),
    Binary<graph::NumberTypes, kAdd>("AddV2"),
    Binary<graph::NumberTypes, kSub>("Sub"),
    Binary<graph::NumberTypes, kMul>("Mul"),
    Binary<graph::NumberTypes, kDiv>("Div"),
    Binary<graph::FloatTypes, kDiv>("RealDiv"),
    Binary<graph::FloatTypes, kDivNoNan>("DivNoNan"),
    Binary<graph::NumberTypes, kFloorDiv>("FloorDiv"),
    Binary<graph::NumberTypes, kFloorMod, kSlow>("FloorMod"),
    Binary<graph::NumberTypes, kPow, kSlow>("Pow"),
    Binary<graph::NumberTypes, kMaximum>("Maximum"),
    Binary<graph::NumberTypes, kMinimum>("Minimum"),
    Binary<graph::NumberTypes, kSquaredDifference>("SquaredDifference"),
    Binary<graph::NumberTypes, kLess>("Less"),
    Binary<graph::NumberTypes, kLessEqual>("LessEqual"),
    Binary<graph::NumberTypes, kGreater>("Greater"),
    Binary<graph::NumberTypes, kGreaterEqual>("GreaterEqual"),
    Binary<graph::NumberTypes, kReluGrad>("ReluGrad"),
    Binary<graph::NumberTypes, kRelu6Grad>("Relu6Grad"),
    Binary<graph::FloatTypes, kEluGrad>("EluGrad"),
    Binary<graph::FloatTypes, kSeluGrad>("SeluGrad"),
    Binary<graph::FloatTypes, kSoftplusGrad, kSlow>("SoftplusGrad"),
    Binary<graph::FloatTypes, kSigmoidGrad>("SigmoidGrad"),
    Binary<graph::FloatTypes, kTanhGrad>("TanhGrad"),
    Binary<graph::FloatTypes, kSqrtGrad>("SqrtGrad"),
    Binary<graph::FloatTypes, kRsqrtGrad>("RsqrtGrad"),
    For<graph::AllTypes>("Equal", Equality<kEqual>),
    For<graph::AllTypes>("NotEqual", Equality<kNotEqual>),
    For<graph::NumberTypes>("BiasAdd", BiasAdd),
    For<graph::NumberTypes>("AddN", AddN),
    For<graph::AllTypes>("Select", Select),
    For<graph::AllTypes>("SelectV2", SelectV2),
};

}  // namespace

std::span<const BuiltInKernel> ElementwiseKernels() { return kElementwiseKernels; }

}  // namespace stepscope::internal::runtime
