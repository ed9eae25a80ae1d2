// Functions of each element, in vector instructions. Only for numeric.cc, which is built for each
// instruction set.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>

#include <Eigen/Core>

#include "runtime/kernels/numeric.h"

namespace stepscope::internal::runtime {

template <typename T>
class VectorMaps {
 public:
  // Eigen's exp stops at a tiny number instead of reaching 0, so a masked weight would not vanish.
  static void Exp(const T* in, T* out, std::int64_t count) {
    constexpr T kSmallest = std::numeric_limits<T>::min();
    Out(out, count) = In(in, count).exp();
    for (std::int64_t i = 0; i < count; ++i) out[i] = out[i] < kSmallest ? 0 : out[i];
  }

  static void Tanh(const T* in, T* out, std::int64_t count) {
    Out(out, count) = In(in, count).tanh();
  }

  static void Sigmoid(const T* in, T* out, std::int64_t count) {
    Out(out, count) = (T{1} + (-In(in, count)).exp()).inverse();
  }

  static void Softmax(const T* in, T* out, std::int64_t count) {
    Out(out, count) = In(in, count) - In(in, count).maxCoeff();
    Exp(out, out, count);
    Out(out, count) *= T{1} / In(out, count).sum();
  }

  /// Applies the steps to a block of results that starts at `out`. No two steps are combined, so
  /// each rounds as its own op would.
  static void ApplyFinishing(const Finishing<T>& finishing, T* out, std::int64_t rows,
                             std::int64_t columns) {
    const Finish last = finishing.steps[finishing.count - 1].finish;
    Strip strip{.finishing = &finishing,
                .out = out,
                .row = (out - finishing.origin) / finishing.width,
                .column = (out - finishing.origin) % finishing.width,
                .rows = 0};
    for (; rows > 0; rows -= kRows, strip.row += kRows) {
      strip.rows = std::min(rows, kRows);
      const std::int64_t in_vectors = FinishColumns<Vector>(strip, 0, columns);
      if (in_vectors < columns)
        FinishColumns<T>(strip, FinishColumns<ShortVector>(strip, in_vectors, columns), columns);
      for (std::int64_t i = 0; i < strip.rows; ++i, strip.out += finishing.width) {
        if (IsFinal(last)) (last == Finish::kTanh ? Tanh : Sigmoid)(strip.out, strip.out, columns);
      }
    }
  }

 private:
  using In = Eigen::Map<const Eigen::ArrayX<T>>;
  using Out = Eigen::Map<Eigen::ArrayX<T>>;
  using Step = typename Finishing<T>::Step;

  // Unlike Eigen's packets, the compiler's vectors take the same expressions as a scalar does.
  using Vector [[gnu::vector_size(Eigen::internal::packet_traits<T>::size * sizeof(T))]] = T;
  using ShortVector [[gnu::vector_size(16)]] = T;

  static constexpr std::int64_t kRows = 6;

  struct Strip {
    const Finishing<T>* finishing;
    T* out;
    std::int64_t row;  // where `out` is among all the results
    std::int64_t column;
    std::int64_t rows;  // up to kRows
  };

  template <typename Unit>
  [[gnu::always_inline]] static Unit Load(const T* from) {
    Unit unit;
    std::memcpy(&unit, from, sizeof(unit));
    return unit;
  }

  // Takes a unit of each row through all the steps in registers, and returns the column at which
  // no whole unit is left. A short strip does its last row more than once.
  template <typename Unit>
  [[gnu::flatten]] static std::int64_t FinishColumns(const Strip strip, std::int64_t j,
                                                     std::int64_t columns) {
    constexpr std::int64_t kBytes = sizeof(Unit);
    constexpr std::int64_t kWidth = kBytes / sizeof(T);
    const Finishing<T>& finishing = *strip.finishing;
    std::int64_t offsets[kRows];
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kRows; ++i)
      offsets[i] = std::min(i, strip.rows - 1) * finishing.width;

    for (; j + kWidth <= columns; j += kWidth) {
      Unit x[kRows];
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kRows; ++i) x[i] = Load<Unit>(strip.out + offsets[i] + j);
      for (std::size_t at = 0; at < finishing.count; ++at)
        Apply(finishing.steps[at], strip.row, strip.column + j, offsets, x);
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kRows; ++i) {
        const Unit result = x[i];
        std::memcpy(strip.out + offsets[i] + j, &result, sizeof(result));
      }
    }
    return j;
  }

  template <typename Unit>
  [[gnu::always_inline]] static void Apply(const Step& step, std::int64_t row, std::int64_t column,
                                           const std::int64_t (&offsets)[kRows], Unit (&x)[kRows]) {
    const auto map = [&](auto function) {
#pragma GCC unroll 8
      for (std::int64_t i = 0; i < kRows; ++i) x[i] = function(x[i], offsets[i]);
    };
    const auto combine = [&](auto function) {
      if (step.row_stride != 0) {
        const T* const first = step.operand + (row * step.row_stride) + column;
        return map(
            [&](Unit a, std::int64_t offset) { return function(a, Load<Unit>(first + offset)); });
      }
      const Unit b = step.is_scalar ? *step.operand - Unit{} : Load<Unit>(step.operand + column);
      map([&](Unit a, std::int64_t /*offset*/) { return function(a, b); });
    };
    const Unit zero{};
    const Unit six = T{6} - zero;
    if (step.finish == Finish::kAdd) {
      combine([](Unit a, Unit b) { return a + b; });
    } else if (step.finish == Finish::kMultiply) {
      combine([](Unit a, Unit b) { return a * b; });
    } else if (step.finish == Finish::kRelu) {
      map([&](Unit a, std::int64_t /*offset*/) { return a < zero ? zero : a; });
    } else if (step.finish == Finish::kRelu6) {
      map([&](Unit a, std::int64_t /*offset*/) { return a < zero ? zero : a; });
      map([&](Unit a, std::int64_t /*offset*/) { return six < a ? six : a; });
    } else if (step.finish == Finish::kSubtract) {
      combine([](Unit a, Unit b) { return a - b; });
    } else if (step.finish == Finish::kLeakyRelu) {
      map([&](Unit a, std::int64_t /*offset*/) { return a > zero ? a : a * step.slope; });
    }
  }
};

}  // namespace stepscope::internal::runtime
