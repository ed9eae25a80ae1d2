// The gradients of activations, losses, convolutions, pooling and batch normalisation.
#include "graph/training/backward.h"

namespace stepscope::internal::graph {
namespace {

Term SumOfRows(Backward& n, Term x) {
  return n.Op("Sum", {x, n.Integer(-1)}, {{"keep_dims", true}});
}

Term Softsign(Backward& n, std::size_t /*input*/) {
  return n.dy() / n.Op("Square", {n.Op("Abs", {n.x()}) + n.Number(1)});
}

// The op's second output is the gradient of each row's loss.
Term CrossEntropy(Backward& n, std::size_t input) {
  if (n.has_dy(1)) n.Refuse("for its second output");
  const Term weights = n.Op("ExpandDims", {n.dy(), n.Integer(-1)});
  if (n.op().starts_with("Sparse")) return weights * n.y(1);
  if (input == 0) return n.Unbroadcast(weights * n.y(1), 0);
  const Term logits = n.Op("BroadcastTo", {n.x(0), n.ShapeOf(n.y(1))});
  return n.Unbroadcast(-weights * n.Op("LogSoftmax", {logits}), 1);
}

Term Convolution(Backward& n, std::size_t input) {
  if (input == 0) return n.OpLike(n.op() + "BackpropInput", {n.ShapeOf(n.x(0)), n.x(1), n.dy()});
  return n.OpLike(n.op() + "BackpropFilter", {n.x(0), n.ShapeOf(n.x(1)), n.dy()});
}

Term TransposedConvolution(Backward& n, std::size_t input) {
  if (input == 2) return n.OpLike("Conv2D", {n.dy(), n.x(1)});
  return n.OpLike("Conv2DBackpropFilter", {n.dy(), n.ShapeOf(n.x(1)), n.x(2)});
}

// As in TensorFlow, none passes through the statistics, whether they are inputs or outputs.
Term BatchNorm(Backward& n, std::size_t input) {
  if (input > 2) return n.Op("ZerosLike", {n.x(input)});
  const bool is_training = n.Attr("is_training").AsBool();
  const Term mean = is_training ? n.y(3) : n.x(3);
  const Term variance = is_training ? n.y(4) : n.x(4);
  if (n.op() != "FusedBatchNormV3")
    return n.OpLike("FusedBatchNormGrad", {n.dy(), n.x(0), n.x(1), mean, variance})[input];
  return n.OpLike("FusedBatchNormGradV3", {n.dy(), n.x(0), n.x(1), mean, variance, n.y(5)})[input];
}

using N = Backward;
using I = std::size_t;

constexpr GradientRule kNeuralNetworkRules[] = {
    {"Relu Relu6 Elu Selu", [](N& n, I) { return n.Op(n.op() + "Grad", {n.dy(), n.y()}); }},
    {"LeakyRelu Softplus", [](N& n, I) { return n.OpLike(n.op() + "Grad", {n.dy(), n.x()}); }},
    {"Softsign", Softsign},
    {"Softmax", [](N& n, I) { return (n.dy() - SumOfRows(n, n.dy() * n.y())) * n.y(); }},
    {"LogSoftmax", [](N& n, I) { return n.dy() - (SumOfRows(n, n.dy()) * n.Op("Exp", {n.y()})); }},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", CrossEntropy},
    {"BiasAdd", [](N& n, I i) { return i == 0 ? n.dy() : n.OpLike("BiasAddGrad", {n.dy()}); }},
    {"Conv2D DepthwiseConv2dNative", Convolution},
    {"Conv2DBackpropInput", TransposedConvolution},
    {"MaxPool", [](N& n, I) { return n.OpLike("MaxPoolGrad", {n.x(), n.y(), n.dy()}); }},
    {"AvgPool", [](N& n, I) { return n.OpLike("AvgPoolGrad", {n.ShapeOf(n.x()), n.dy()}); }},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", BatchNorm},
};

}  // namespace

std::span<const GradientRule> NeuralNetworkGradients() { return kNeuralNetworkRules; }

}  // namespace stepscope::internal::graph
