// Activations, losses, convolutions, pooling and batch normalisation.
#include "base/invalid_argument.h"
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

std::int64_t ChannelsOf(const ShapeContext& context, const Shape& value) {
  return value[ChannelAxis(context, value.rank())];
}

void BiasAddShape(ShapeContext& context) {
  const Shape& value = InputOfRankAtLeast(context, 0, 2);
  const Shape& bias = context.InputShape(1);
  if (bias.size() != 1 || !MayBeEqual(bias[0], ChannelsOf(context, value))) {
    throw base::InvalidArgument("cannot add a bias of {} to {}", ToString(bias), ToString(value));
  }
  context.SetOutputShape(0, value);
}

void BiasAddGradShape(ShapeContext& context) {
  context.SetOutputShape(0, {ChannelsOf(context, InputOfRankAtLeast(context, 0, 2))});
}

void SoftmaxShape(ShapeContext& context) {
  context.SetOutputShape(0, InputOfRankAtLeast(context, 0, 1));
}

void SparseCrossEntropyShape(ShapeContext& context) {
  const Shape& logits = InputOfRank(context, 0, 2);
  if (logits[1] == 0) throw base::InvalidArgument("logits of {} have no classes", ToString(logits));
  context.SetOutputShape(0, Merge({logits[0]}, InputOfRank(context, 1, 1)));
  context.SetOutputShape(1, logits);
}

void CrossEntropyShape(ShapeContext& context) {
  const Shape shape = Broadcast(context.InputShape(0), context.InputShape(1));
  if (shape.size() != 2)
    throw base::InvalidArgument("logits have 2 axes, unlike {}", ToString(shape));
  context.SetOutputShape(0, {shape[0]});
  context.SetOutputShape(1, shape);
}

bool IsDepthwise(const ShapeContext& context) {
  return context.node().op().name.starts_with("Depthwise");
}

Shape Convolved(const ShapeContext& context, const Shape& images, const Shape& filter) {
  const Window window = ConvolutionWindow(context, images, filter);
  const std::int64_t depth = filter[2];
  bool fits = MayBeEqual(window.channels, depth);
  if (!fits && !IsDepthwise(context) && depth > 0 && window.channels > depth) {
    const std::int64_t groups = window.channels / depth;
    fits = window.channels % depth == 0 && (filter[3] == kUnknownSize || filter[3] % groups == 0);
  }
  if (!fits) {
    throw base::InvalidArgument("a filter of {} does not suit the channels of {}", ToString(filter),
                                ToString(images));
  }
  return window.Result(IsDepthwise(context) ? MultiplySizes(depth, filter[3]) : filter[3]);
}

void ConvolutionShape(ShapeContext& context) {
  context.SetOutputShape(0, Convolved(context, context.InputShape(0), context.InputShape(1)));
}

void InputGradientShape(ShapeContext& context) {
  const Shape& filter = InputOfRank(context, 1, 4);
  const Shape& gradient = InputOfRank(context, 2, 4);
  Shape images = SizesIn(context, 0);
  if (images.size() == 2) {  // only the rows and columns
    images = images.WithInserted(0, gradient[0]).WithInserted(ChannelAxis(context, 4), filter[2]);
  }
  Merge(Convolved(context, images, filter), gradient);
  context.SetOutputShape(0, images);
}

void FilterGradientShape(ShapeContext& context) {
  const Shape filter = SizesIn(context, 1);
  Merge(Convolved(context, context.InputShape(0), filter), context.InputShape(2));
  context.SetOutputShape(0, filter);
}

std::int64_t ConvolutionFlops(const ShapeContext& context) {
  InputOfRank(context, 0, 4);  // tfprof counts a convolution only if it knows the images
  const Shape& filter = InputOfRank(context, 1, 4);
  return FlopsPerOutput<2>(context) * filter[0] * filter[1] *
         (IsDepthwise(context) ? 1 : filter[2]);
}

std::int64_t GradientFlops(const ShapeContext& context, const Shape& images, const Shape& filter) {
  const Window window = ConvolutionWindow(context, images, filter);
  return 2 * window.batch * window.rows.input * window.columns.input * ElementCount(filter) /
         (window.rows.stride * window.columns.stride);
}

std::int64_t InputGradientFlops(const ShapeContext& context) {
  return GradientFlops(context, context.OutputShape(0), context.InputShape(1));
}

std::int64_t FilterGradientFlops(const ShapeContext& context) {
  return GradientFlops(context, context.InputShape(0), context.OutputShape(0));
}

Shape Pooled(const ShapeContext& context, const Shape& images) {
  const Window window = PoolingWindow(context, images);
  return window.Result(window.channels);
}

void PoolShape(ShapeContext& context) {
  context.SetOutputShape(0, Pooled(context, context.InputShape(0)));
}

void MaxPoolShape(ShapeContext& context) {
  const std::int64_t window = ChannelWindow(context);
  if (window == 1) return PoolShape(context);
  Shape shape = InputOfRank(context, 0, 4);
  if (shape[3] != kUnknownSize) {
    if (shape[3] % window != 0)
      throw base::InvalidArgument("cannot take the channels of {} by {}", ToString(shape), window);
    shape[3] /= window;
  }
  context.SetOutputShape(0, shape);
}

void MaxPoolGradShape(ShapeContext& context) {
  Merge(Merge(Pooled(context, context.InputShape(0)), context.InputShape(1)),
        context.InputShape(2));
  UnchangedShape(context);
}

void AvgPoolGradShape(ShapeContext& context) {
  const Shape images = SizesIn(context, 0);
  Merge(Pooled(context, images), context.InputShape(1));
  context.SetOutputShape(0, images);
}

std::int64_t WindowArea(const ShapeContext& context) {
  std::int64_t area = 1;
  for (const std::int64_t size : context.Attr("ksize").AsInts()) area *= size;
  return area;
}

std::int64_t PoolFlops(const ShapeContext& context) {
  return WindowArea(context) * FlopsPerOutput<1>(context);
}

std::int64_t MaxPoolGradFlops(const ShapeContext& context) {
  return (WindowArea(context) + 1) * FlopsPerInput<1, 1>(context);
}

std::int64_t AvgPoolGradFlops(const ShapeContext& context) {
  return WindowArea(context) * FlopsPerInput<2, 1>(context);
}

// One value for each channel of input 0.
Shape PerChannel(const ShapeContext& context) {
  const std::int64_t rank = std::ssize(context.Attr("data_format").AsString());
  return {ChannelsOf(context, InputOfRank(context, 0, rank))};
}

void BatchNormShape(ShapeContext& context) {
  Shape channels = PerChannel(context);
  const bool uses_estimates = !context.Attr("is_training").AsBool() ||
                              context.Attr("exponential_avg_factor").AsFloat() != 1;
  for (std::size_t i = 1; i < (uses_estimates ? 5U : 3U); ++i) {
    channels = Merge(channels, context.InputShape(i));
  }
  context.SetOutputShape(0, context.InputShape(0));
  for (std::size_t i = 1; i < context.output_count(); ++i) {
    context.SetOutputShape(i, i < 5 ? channels : Shape{});
  }
}

void BatchNormGradShape(ShapeContext& context) {
  Shape channels = PerChannel(context);
  for (std::size_t i = 2; i < 5; ++i) channels = Merge(channels, context.InputShape(i));
  context.SetOutputShape(0, Merge(context.InputShape(0), context.InputShape(1)));
  for (std::size_t i = 1; i < 5; ++i) context.SetOutputShape(i, i < 3 ? channels : Shape{0});
}

#define STEPSCOPE_FORMAT "data_format: {'NHWC', 'NCHW'} = 'NHWC'"
#define STEPSCOPE_FORMAT_3D "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'"
#define STEPSCOPE_PADDING \
  "padding: {'SAME', 'VALID', 'EXPLICIT'}, explicit_paddings: list(int) = []"
#define STEPSCOPE_FILTERING                                                            \
  " where strides: list(int), dilations: list(int) = [1, 1, 1, 1], " STEPSCOPE_PADDING \
  ", " STEPSCOPE_FORMAT
#define STEPSCOPE_CONVOLVING STEPSCOPE_FILTERING ", use_cudnn_on_gpu: bool = true"
#define STEPSCOPE_POOLING " where ksize: list(int) >= 4, strides: list(int) >= 4, "
#define STEPSCOPE_NORMALISING " where epsilon: float = 0.0001, is_training: bool = true, "
#define STEPSCOPE_AVERAGING STEPSCOPE_NORMALISING "exponential_avg_factor: float = 1, "

constexpr OpSpec kNeuralNetworkOps[] = {
    {"Relu(features: T) -> (activations: T)", "max(x, 0).", UnchangedShape},
    {"Relu6(features: T) -> (activations: T)", "x, kept between 0 and 6.", UnchangedShape},
    {"LeakyRelu(features: T) -> (activations: T) where alpha: float = 0.2, T: type = float32",
     "x where it is positive, else alpha * x.", UnchangedShape},
    {"Elu(features: T) -> (activations: T)", "x where it is positive, else exp(x) - 1.",
     UnchangedShape},
    {"Selu(features: T) -> (activations: T)", "Elu, scaled to keep unit variance.", UnchangedShape},
    {"Softplus(features: T) -> (activations: T)", "log(1 + exp(x)).", UnchangedShape},
    {"Softsign(features: T) -> (activations: T)", "x / (1 + |x|).", UnchangedShape},
    {"EluGrad(gradients: T, outputs: T) -> (backprops: T)", "The gradient of Elu.", SameShapes},
    {"SeluGrad(gradients: T, outputs: T) -> (backprops: T)", "The gradient of Selu.", SameShapes},
    {"SoftplusGrad(gradients: T, features: T) -> (backprops: T)", "The gradient of Softplus.",
     SameShapes},
    {"LeakyReluGrad(gradients: T, features: T) -> (backprops: T) "
     "where alpha: float = 0.2, T: type = float32",
     "The gradient of LeakyRelu.", SameShapes},
    {"ReluGrad(gradients: T, features: T) -> (backprops: T)", "The gradient of Relu.", SameShapes},
    {"Relu6Grad(gradients: T, features: T) -> (backprops: T)", "The gradient of Relu6.",
     SameShapes},
    {"BiasAdd(value: T, bias: T) -> (output: T) where " STEPSCOPE_FORMAT,
     "Adds one value to each channel.", BiasAddShape, FlopsPerInput<1>},
    {"BiasAddGrad(out_backprop: T) -> (output: T) where " STEPSCOPE_FORMAT,
     "The sum of each channel.", BiasAddGradShape, ReductionFlops},
    {"Softmax(logits: T) -> (softmax: T)", "exp(x), scaled to sum to 1 along the last axis.",
     SoftmaxShape, FlopsPerInput<5>},
    {"LogSoftmax(logits: T) -> (logsoftmax: T)", "The logarithm of Softmax.", SoftmaxShape},
    {"SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> (loss: T, backprop: T) "
     "where Tlabels: index = int64",
     "The loss of each row against its class, and the gradient.", SparseCrossEntropyShape},
    {"SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T)",
     "The loss of each row against a distribution, and the gradient.", CrossEntropyShape},
    {"Conv2D(input: T, filter: T) -> (output: T)" STEPSCOPE_CONVOLVING,
     "Slides filters over images; a shallower filter takes the channels in groups.",
     ConvolutionShape, ConvolutionFlops},
    {"Conv2DBackpropInput(const input_sizes: int32, filter: T, out_backprop: T) -> (output: "
     "T)" STEPSCOPE_CONVOLVING,
     "The gradient of Conv2D for its images: a transposed convolution.", InputGradientShape,
     InputGradientFlops},
    {"Conv2DBackpropFilter(input: T, const filter_sizes: int32, out_backprop: T) -> (output: "
     "T)" STEPSCOPE_CONVOLVING,
     "The gradient of Conv2D for its filter.", FilterGradientShape, FilterGradientFlops},
    {"DepthwiseConv2dNative(input: T, filter: T) -> (output: T)" STEPSCOPE_FILTERING,
     "Slides filters over each channel by itself.", ConvolutionShape, ConvolutionFlops},
    {"DepthwiseConv2dNativeBackpropInput(const input_sizes: int32, filter: T, out_backprop: T) "
     "-> (output: T)" STEPSCOPE_FILTERING,
     "The gradient of a depthwise convolution for its images.", InputGradientShape},
    {"DepthwiseConv2dNativeBackpropFilter(input: T, const filter_sizes: int32, out_backprop: T) "
     "-> (output: T)" STEPSCOPE_FILTERING,
     "The gradient of a depthwise convolution for its filter.", FilterGradientShape},
    {"MaxPool(input: T) -> (output: T)" STEPSCOPE_POOLING STEPSCOPE_PADDING
     ", data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC', T: type = float32",
     "The largest element under each window.", MaxPoolShape, PoolFlops},
    {"MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: "
     "T)" STEPSCOPE_POOLING STEPSCOPE_PADDING ", T: type = float32, " STEPSCOPE_FORMAT,
     "The gradient of MaxPool, which goes to the first of equal elements.", MaxPoolGradShape,
     MaxPoolGradFlops},
    {"AvgPool(value: T) -> (output: T)" STEPSCOPE_POOLING
     "padding: {'SAME', 'VALID'}, " STEPSCOPE_FORMAT,
     "The mean under each window, not counting padding.", PoolShape, PoolFlops},
    {"AvgPoolGrad(const orig_input_shape: int32, grad: T) -> (output: T)" STEPSCOPE_POOLING
     "padding: {'SAME', 'VALID'}, " STEPSCOPE_FORMAT,
     "The gradient of AvgPool.", AvgPoolGradShape, AvgPoolGradFlops},
    {"FusedBatchNorm(x: T, scale: T, offset: T, mean: T, variance: T) -> (y: T, batch_mean: T, "
     "batch_variance: T, reserve_space_1: T, reserve_space_2: T)" STEPSCOPE_AVERAGING
         STEPSCOPE_FORMAT,
     "Normalises each channel, by the batch's statistics in training and else by those given.",
     BatchNormShape},
    {"FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, batch_mean: U, "
     "batch_variance: U, reserve_space_1: U, reserve_space_2: U)" STEPSCOPE_AVERAGING
         STEPSCOPE_FORMAT,
     "FusedBatchNorm, with a type of their own for the statistics.", BatchNormShape},
    {"FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, batch_mean: U, "
     "batch_variance: U, reserve_space_1: U, reserve_space_2: U, reserve_space_3: "
     "U)" STEPSCOPE_AVERAGING STEPSCOPE_FORMAT_3D,
     "FusedBatchNormV2, for volumes too.", BatchNormShape},
    {"FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T) -> "
     "(x_backprop: T, scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: "
     "T)" STEPSCOPE_NORMALISING STEPSCOPE_FORMAT,
     "The gradients of FusedBatchNorm.", BatchNormGradShape},
    {"FusedBatchNormGradV3(y_backprop: T, x: T, scale: float32, reserve_space_1: U, "
     "reserve_space_2: U, reserve_space_3: U) -> (x_backprop: T, scale_backprop: U, "
     "offset_backprop: U, reserve_space_4: U, reserve_space_5: U)" STEPSCOPE_NORMALISING
         STEPSCOPE_FORMAT_3D,
     "The gradients of FusedBatchNormV3.", BatchNormGradShape},
};

}  // namespace

std::span<const OpSpec> NeuralNetworkOps() { return kNeuralNetworkOps; }

}  // namespace stepscope::internal::graph
