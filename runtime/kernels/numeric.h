// The arithmetic that needs Eigen, in the widest vector instructions that this processor has.
//
// numeric.cc is compiled once for each instruction set. Each object file then has every symbol but
// its table made local, so the linker cannot give one set's inline functions to another's callers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace stepscope::internal::runtime {

/// A row-major matrix within a larger one.
template <typename T>
struct MatrixView {
  T* data;
  std::int64_t stride;      ///< From one stored row to the next.
  bool transposed = false;  ///< Its stored rows are its columns.
};

enum class Finish : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kTanh,
  kSigmoid
};

/// Whether no other step may follow this one.
constexpr bool IsFinal(Finish finish) {
  return finish == Finish::kTanh || finish == Finish::kSigmoid;
}

inline constexpr std::size_t kMaxFusedOps = 8;

/// Element-wise work on a matrix of results, which may be done a block at a time.
template <typename T>
struct Finishing {
  struct Step {
    Finish finish{};
    const T* operand = nullptr;
    bool is_scalar = false;
    std::int64_t row_stride = 0;  ///< Of the operand; 0 if one row serves for all.
    T slope = 0;
  };

  const T* origin;  ///< The first of all the results.
  std::int64_t width;
  std::array<Step, kMaxFusedOps> steps{};
  std::size_t count = 0;
};

/// `product` = `a` times `b`, or that added to it. `product` is never transposed, and
/// `depth` is never 0.
template <typename T>
struct MatrixProduct {
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  MatrixView<const T> a;
  MatrixView<const T> b;
  MatrixView<T> product;
  bool accumulate = false;
  const Finishing<T>* finishing = nullptr;
};

/// A window's path along one axis of an image.
struct Sweep {
  std::int64_t input;
  std::int64_t size;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t padding;
};

/// The taps of a window, along one axis, that fall inside the image.
struct TapRange {
  template <typename Axis>
  TapRange(const Axis& axis, std::int64_t output) : origin((output * axis.stride) - axis.padding) {
    const auto taps_before = [&](std::int64_t pixel) {
      const std::int64_t distance = std::max<std::int64_t>(pixel - origin, 0);
      return std::min(
          axis.dilation == 1 ? distance : (distance + axis.dilation - 1) / axis.dilation,
          axis.size);
    };
    first = taps_before(0);
    last = taps_before(axis.input);
  }

  std::int64_t origin;
  std::int64_t first;
  std::int64_t last;
};

/// One row of the result of a depthwise convolution that has one filter for each channel.
template <typename T>
struct DepthwiseRow {
  const T* in;             ///< The first line of the image that is under the window,
  const T* filter;         ///< and that line's taps.
  std::int64_t lines;      ///< How many are under it.
  std::int64_t line_step;  ///< From one of those to the next.
  std::int64_t channels;
  Sweep across;
  T* out;
  std::int64_t outputs;  ///< In pixels.
  const Finishing<T>* finishing;
};

template <typename T>
struct FloatRoutines {
  /// `in` may be `out`.
  using Map = void (*)(const T* in, T* out, std::int64_t count);

  void (*multiply)(const MatrixProduct<T>&);
  void (*depthwise_row)(const DepthwiseRow<T>&);
  Map exp;
  Map tanh;
  Map sigmoid;
  Map softmax;
};

struct NumericTable {
  const char* instruction_set;
  FloatRoutines<float> float32;
  FloatRoutines<double> float64;
};

extern "C" const NumericTable kStepscopeNumeric_baseline;
extern "C" const NumericTable kStepscopeNumeric_avx2;
extern "C" const NumericTable kStepscopeNumeric_avx512;

/// Throws Error if the environment variable STEPSCOPE_MAX_ISA names no instruction set.
const NumericTable& Numeric();

template <typename T>
const FloatRoutines<T>& RoutinesFor() {
  if constexpr (std::is_same_v<T, float>) {
    return Numeric().float32;
  } else {
    return Numeric().float64;
  }
}

/// For float32, float64, int32 and int64, on the calling thread.
template <typename T>
void Multiply(const MatrixProduct<T>& product) {
  if constexpr (std::is_floating_point_v<T>) {
    RoutinesFor<T>().multiply(product);
  } else {
    const auto at = [](const MatrixView<const T>& matrix, std::int64_t row, std::int64_t column) {
      return matrix.data[matrix.transposed ? (column * matrix.stride) + row
                                           : (row * matrix.stride) + column];
    };
    for (std::int64_t row = 0; row < product.rows; ++row) {
      T* const out = product.product.data + (row * product.product.stride);
      for (std::int64_t j = 0; j < product.columns && !product.accumulate; ++j) out[j] = 0;
      for (std::int64_t k = 0; k < product.depth; ++k) {
        const T factor = at(product.a, row, k);
        for (std::int64_t j = 0; j < product.columns; ++j) out[j] += factor * at(product.b, k, j);
      }
    }
  }
}

/// How many multiply-adds in a matrix product take as long as one addition elsewhere.
inline constexpr std::int64_t kProductSpeedup = 16;

}  // namespace stepscope::internal::runtime
