#include "cli/runtime/demo_model.h"

#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "stepscope/builder.h"
#include "stepscope/gradients.h"

namespace stepscope::internal::cli {
namespace {

constexpr int kBatch = 8;
constexpr int kSide = 24;
constexpr int kClasses = 10;

Output Integers(GraphBuilder& scope, const std::vector<int>& values) {
  return scope.Constant(MakeLiteral({std::ssize(values)}, values));
}

// Applies `op` with weights that keep activations the same size from layer to layer, and a bias.
Output Weighted(GraphBuilder& layer, const std::string& op, const Output& x, const Shape& shape,
                const Attrs& attrs = {}) {
  const std::int64_t fan_in = ElementCount(shape) / shape.back();
  const Output noise = layer.Op("TruncatedNormal", {Integers(layer, {shape.begin(), shape.end()})},
                                {{"dtype", DType::kFloat32}, {"seed", ElementCount(shape)}});
  const Output deviation =
      layer.Constant(MakeLiteral<float>({}, {std::sqrt(2 / static_cast<float>(fan_in))}));
  const GraphVariable kernel = layer.AddVariable("kernel", layer.Op("Mul", {noise, deviation}));
  const GraphVariable bias =
      layer.AddVariable("bias", layer.Constant(MakeLiteral<float>({shape.back()}, {})));
  return layer.Op("BiasAdd", {layer.Op(op, {x, kernel.value}, attrs), bias.value});
}

Output Convolution(GraphBuilder layer, const Output& x, int in, int out) {
  const Attrs same = {{"strides", AttrValue::List({1, 1, 1, 1})}, {"padding", "SAME"}};
  return layer.Op("Relu", {Weighted(layer, "Conv2D", x, {3, 3, in, out}, same)});
}

Output Pool(GraphBuilder layer, const Output& x) {
  const AttrValue window = AttrValue::List({1, 2, 2, 1});
  return layer.Op("MaxPool", {x}, {{"ksize", window}, {"strides", window}, {"padding", "VALID"}});
}

Output Logits(GraphBuilder& root, const Output& images) {
  constexpr int kFeatures = (kSide / 4) * (kSide / 4) * 32;
  constexpr int kHidden = 1536;
  Output x = Pool(root.Scope("pool1"), Convolution(root.Scope("conv1"), images, 1, 16));
  x = Pool(root.Scope("pool2"), Convolution(root.Scope("conv2"), x, 16, 32));
  GraphBuilder hidden = root.Scope("dense1");
  x = hidden.Op("Reshape", {x, Integers(hidden, {-1, kFeatures})});
  x = hidden.Op("LeakyRelu", {Weighted(hidden, "MatMul", x, {kFeatures, kHidden})});
  GraphBuilder head = root.Scope("dense2");
  return Weighted(head, "MatMul", x, {kHidden, kClasses});
}

}  // namespace

Graph MakeDemoGraph() {
  GraphBuilder root;
  const Output images =
      root.Placeholder("images", DType::kFloat32, {Shape{kBatch, kSide, kSide, 1}});
  const Output labels = root.Placeholder("labels", DType::kInt64, {Shape{kBatch}});
  const Output logits = Logits(root, images);

  GraphBuilder error = root.Scope("cross_entropy");
  const Output losses = error.Op("SparseSoftmaxCrossEntropyWithLogits", {logits, labels});
  const Output loss = error.Op("Mean", {losses, Integers(error, {0})});
  Minimize(root, root.Op("Identity", {loss}, {}, "loss"), Adam{.learning_rate = 4e-4});

  GraphBuilder score = root.Scope("score");
  const Output guesses = score.Op("ArgMax", {logits, score.Constant(MakeLiteral<int>({}, {1}))});
  const Output hits =
      score.Op("Cast", {score.Op("Equal", {guesses, labels})}, {{"DstT", DType::kFloat32}});
  root.Op("Mean", {hits, Integers(score, {0})}, {}, "accuracy");
  root.Initializer();
  return root.graph();
}

Examples MakeDemoExamples(std::mt19937& random) {
  Examples examples{.images = Tensor(DType::kFloat32, {kBatch, kSide, kSide, 1}),
                    .labels = Tensor(DType::kInt64, {kBatch})};
  std::uniform_real_distribution<float> uniform(-1, 1);
  float* pixel = examples.images.mutable_values<float>().data();
  for (std::int64_t& label : examples.labels.mutable_values<std::int64_t>()) {
    label = static_cast<std::int64_t>(random() % kClasses);
    const float angle = std::numbers::pi_v<float> * static_cast<float>(label) / kClasses;
    const float frequency = 1 + (uniform(random) / 4);
    const float across = frequency * std::cos(angle);
    const float down = frequency * std::sin(angle);
    const float phase = std::numbers::pi_v<float> * uniform(random);
    for (int row = 0; row < kSide; ++row) {
      for (int column = 0; column < kSide; ++column) {
        const float along =
            (down * static_cast<float>(row)) + (across * static_cast<float>(column));
        *pixel++ = (std::sin(phase + along) * 0.6F) + uniform(random);
      }
    }
  }
  return examples;
}

}  // namespace stepscope::internal::cli
