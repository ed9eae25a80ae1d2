// Softmax, the losses on top of it, and batch normalisation.
#include <algorithm>
#include <cmath>
#include <vector>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/kernels/families.h"
#include "runtime/kernels/numeric.h"
#include "runtime/kernels/strided.h"

namespace stepscope::internal::runtime {
namespace {

// Calls visit(row) for each row along the last axis of `shape`, if they are not empty.
template <typename Visit>
void ForEachRow(KernelContext& context, const Shape& shape, const Visit& visit) {
  if (shape.back() == 0) return;
  context.ParallelFor(ElementCount(shape) / shape.back(), 8 * shape.back(),
                      [&](std::int64_t first, std::int64_t last) {
                        for (std::int64_t row = first; row < last; ++row) visit(row);
                      });
}

// The softmax of a row, and what turns one of its logits into a logarithm of that.
template <typename T>
class LogProbabilities {
 public:
  LogProbabilities(const T* logits, T* softmax, std::int64_t count) {
    const T* const largest = std::max_element(logits, logits + count);
    RoutinesFor<T>().softmax(logits, softmax, count);
    largest_ = *largest;
    log_of_largest_ = std::log(softmax[largest - logits]);
  }

  T operator()(T logit) const { return (logit - largest_) + log_of_largest_; }

 private:
  T largest_;
  T log_of_largest_;
};

void Softmax(KernelContext& context) {
  const std::int64_t width = context.InputShape(0).back();
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const T* const in = InputData<T>(context, 0);
    T* const out = static_cast<T*>(context.ReuseInputForOutput(0));
    ForEachRow(context, context.InputShape(0), [&](std::int64_t row) {
      RoutinesFor<T>().softmax(in + (row * width), out + (row * width), width);
    });
  });
}

void LogSoftmax(KernelContext& context) {
  const std::int64_t width = context.InputShape(0).back();
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    T* const out = context.AllocateOutput<T>(0).data();
    ForEachRow(context, context.InputShape(0), [&](std::int64_t row) {
      const T* const logits = InputData<T>(context, 0) + (row * width);
      std::transform(logits, logits + width, out + (row * width),
                     LogProbabilities(logits, out + (row * width), width));
    });
  });
}

void SparseCrossEntropy(KernelContext& context) {
  const std::int64_t classes = context.InputShape(0)[1];
  const bool is_wide = context.input(1).dtype() == DType::kInt64;
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    T* const loss = context.AllocateOutput<T>(0).data();
    T* const gradient = context.AllocateOutput<T>(1).data();
    ForEachRow(context, context.InputShape(0), [&](std::int64_t row) {
      const std::int64_t label = is_wide ? InputData<std::int64_t>(context, 1)[row]
                                         : InputData<std::int32_t>(context, 1)[row];
      if (label < 0 || label >= classes) {
        throw base::InvalidArgument("label {} is out of range for {} classes", label, classes);
      }
      const T* const logits = InputData<T>(context, 0) + (row * classes);
      loss[row] = -LogProbabilities(logits, gradient + (row * classes), classes)(logits[label]);
      gradient[(row * classes) + label] -= 1;
    });
  });
}

void CrossEntropy(KernelContext& context) {
  const Shape& shape = context.OutputShape(1);
  const auto whole = [&](const Tensor& input) {
    return input.shape() == shape
               ? input
               : Gathered(context, shape, input, {0, BroadcastStrides(input.shape(), 2)});
  };
  const Tensor logits = whole(context.input(0));
  const Tensor labels = whole(context.input(1));
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    T* const loss = static_cast<T*>(AllocateZeros(context, 0));
    T* const gradient = context.AllocateOutput<T>(1).data();
    const T* const in = logits.values<T>().data();
    const T* const wanted = labels.values<T>().data();
    ForEachRow(context, shape, [&](std::int64_t row) {
      const std::int64_t start = row * shape[1];
      const LogProbabilities log_probability(in + start, gradient + start, shape[1]);
      for (std::int64_t i = start; i < start + shape[1]; ++i) {
        loss[row] -= wanted[i] * log_probability(in[i]);
        gradient[i] -= wanted[i];
      }
    });
  });
}

// The elements of input 0 of a batch normalisation, by channel.
class Channels {
 public:
  explicit Channels(const KernelContext& context)
      : split_(context.InputShape(0), graph::ChannelAxis(context, context.InputShape(0).rank())) {
    if (context.node().outputs()[1].dtype != DType::kFloat32) {
      graph::RefuseType(context.node().outputs()[1].dtype, graph::TypeSet<float>::kMembers);
    }
  }

  [[nodiscard]] std::int64_t count() const { return split_.size; }
  [[nodiscard]] double length() const { return static_cast<double>(split_.outer * split_.inner); }

  // Calls visit(element, channel).
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    if (split_.size == 0 || split_.inner == 0) return;
    for (std::int64_t outer = 0; outer < split_.outer; ++outer) {
      const std::int64_t start = outer * split_.size;
      for (std::int64_t c = 0; c < split_.size && split_.inner == 1; ++c) visit(start + c, c);
      for (std::int64_t c = 0; c < split_.size && split_.inner > 1; ++c) {
        for (std::int64_t i = 0; i < split_.inner; ++i) visit(((start + c) * split_.inner) + i, c);
      }
    }
  }

  // The sum of term(element, channel) for each channel.
  template <typename Term>
  [[nodiscard]] std::vector<double> Sums(const Term& term) const {
    std::vector<double> sums(count());
    ForEach([&](std::int64_t i, std::int64_t c) { sums[c] += term(i, c); });
    return sums;
  }

 private:
  AxisSplit split_;
};

// Sets outputs 1 and 2 to the running estimates, and 3 and 4 to the batch's own mean and variance.
std::pair<const float*, const float*> MeasureBatch(KernelContext& context,
                                                   const Channels& channels) {
  const auto* const x = InputData<float>(context, 0);
  std::vector<double> means =
      channels.Sums([&](std::int64_t i, std::int64_t /*c*/) { return x[i]; });
  for (double& mean : means) mean /= channels.length();
  const std::vector<double> squares = channels.Sums(
      [&](std::int64_t i, std::int64_t c) { return (x[i] - means[c]) * (x[i] - means[c]); });

  const double weight = context.Attr("exponential_avg_factor").AsFloat();
  const auto blended = [&](std::size_t estimate, std::int64_t c, double value) {
    if (weight != 1)
      value = (weight * value) + ((1 - weight) * InputData<float>(context, estimate)[c]);
    return static_cast<float>(value);
  };
  std::array<float*, 5> out{};
  for (std::size_t i = 1; i < out.size(); ++i) out[i] = context.AllocateOutput<float>(i).data();
  for (std::int64_t c = 0; c < channels.count(); ++c) {
    const double variance = squares[c] / channels.length();
    out[1][c] = blended(3, c, means[c]);
    out[2][c] = blended(4, c, variance * channels.length() / std::max(channels.length() - 1, 1.0));
    out[3][c] = static_cast<float>(means[c]);
    out[4][c] = static_cast<float>(variance);
  }
  return {out[3], out[4]};
}

void BatchNorm(KernelContext& context) {
  const Channels channels(context);
  const auto* mean = InputData<float>(context, 3);
  const auto* variance = InputData<float>(context, 4);
  if (context.Attr("is_training").AsBool()) {
    std::tie(mean, variance) = MeasureBatch(context, channels);
  } else {
    for (std::size_t i = 1; i < 5; ++i) context.SetOutput(i, context.input(i % 2 == 1 ? 3 : 4));
  }
  if (context.output_count() == 6) AllocateZeros(context, 5);

  const float epsilon = context.Attr("epsilon").AsFloat();
  std::vector<float> factors(channels.count());
  for (std::int64_t c = 0; c < channels.count(); ++c) {
    factors[c] = InputData<float>(context, 1)[c] / std::sqrt(variance[c] + epsilon);
  }
  const auto* const x = InputData<float>(context, 0);
  const auto* const offset = InputData<float>(context, 2);
  auto* const y = static_cast<float*>(context.ReuseInputForOutput(0));
  channels.ForEach(
      [&](std::int64_t i, std::int64_t c) { y[i] = ((x[i] - mean[c]) * factors[c]) + offset[c]; });
}

void BatchNormGrad(KernelContext& context) {
  const Channels channels(context);
  const auto* const dy = InputData<float>(context, 0);
  const auto* const x = InputData<float>(context, 1);
  const auto* const scale = InputData<float>(context, 2);
  const auto* const mean = InputData<float>(context, 3);
  std::vector<double> shifts =
      channels.Sums([&](std::int64_t i, std::int64_t /*c*/) { return dy[i]; });
  std::vector<double> slopes =
      channels.Sums([&](std::int64_t i, std::int64_t c) { return dy[i] * (x[i] - mean[c]); });

  // In training, the statistics depend on x too.
  const double share = context.Attr("is_training").AsBool() ? 1 / channels.length() : 0;
  float* const d_scale = context.AllocateOutput<float>(1).data();
  float* const d_offset = context.AllocateOutput<float>(2).data();
  std::vector<double> factors(channels.count());
  for (std::int64_t c = 0; c < channels.count(); ++c) {
    const double variance = InputData<float>(context, 4)[c] + context.Attr("epsilon").AsFloat();
    d_scale[c] = static_cast<float>(slopes[c] / std::sqrt(variance));
    d_offset[c] = static_cast<float>(shifts[c]);
    factors[c] = scale[c] / std::sqrt(variance);
    shifts[c] *= share;
    slopes[c] *= share / variance;
  }
  float* const dx = context.AllocateOutput<float>(0).data();
  channels.ForEach([&](std::int64_t i, std::int64_t c) {
    dx[i] = static_cast<float>(factors[c] * (dy[i] - shifts[c] - ((x[i] - mean[c]) * slopes[c])));
  });
  AllocateZeros(context, 3);
  AllocateZeros(context, 4);
}

constexpr BuiltInKernel kNormalizationKernels[] = {
    For<graph::FloatTypes>("Softmax", Softmax),
    For<graph::FloatTypes>("LogSoftmax", LogSoftmax),
    For<graph::FloatTypes>("SparseSoftmaxCrossEntropyWithLogits", SparseCrossEntropy),
    For<graph::FloatTypes>("SoftmaxCrossEntropyWithLogits", CrossEntropy),
    For<graph::TypeSet<float>>("FusedBatchNorm", BatchNorm),
    For<graph::TypeSet<float>>("FusedBatchNormV2", BatchNorm),
    For<graph::TypeSet<float>>("FusedBatchNormV3", BatchNorm),
    For<graph::TypeSet<float>>("FusedBatchNormGrad", BatchNormGrad),
    For<graph::TypeSet<float>>("FusedBatchNormGradV3", BatchNormGrad),
};

}  // namespace

std::span<const BuiltInKernel> NormalizationKernels() { return kNormalizationKernels; }

}  // namespace stepscope::internal::runtime
