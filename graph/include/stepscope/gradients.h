// Adds the nodes that train a model to its graph.
//
//     Output train = Minimize(root, loss, Adam{.learning_rate = 1e-3});
//     root.Initializer();  // after that, for the optimiser has variables too
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/builder.h"

namespace stepscope {

/// The gradient of the sum of all the elements of `ys`, for each of `xs`. It is empty for an x that
/// they do not depend on. An x may be a variable's handle. `weights`, if there are any, has a
/// tensor like each y to multiply it by.
///
/// The new nodes are named "gradients/<node>_grad/...". Throws Error, which lists the ops on the
/// way that have no gradient.
STEPSCOPE_API std::vector<std::optional<Output>> Gradients(
    const GraphBuilder& builder, const std::vector<Output>& ys, const std::vector<Output>& xs,
    const std::vector<Output>& weights = {},
    GraphBuilder::Origin origin = GraphBuilder::Origin::current());

/// Whether Gradients() can pass through this op.
STEPSCOPE_API bool HasGradient(std::string_view op);

/// The name of the node that Gradients() made this one for; empty for any other node.
STEPSCOPE_API std::string_view ForwardNodeOf(const Node& node);

struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
  bool nesterov = false;
};

struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

using Optimizer = std::variant<Sgd, Adam>;

struct MinimizeOptions {
  /// Of the node that takes a step. Feed "<name>/learning_rate" to change the rate for one step.
  std::string name = "train";

  /// Handles. With none, all of kTrainableVariables that the loss depends on.
  std::vector<Output> variables{};
};

/// A node that takes one step, as TensorFlow's v1 optimisers do. Their variables have the same
/// names too. In a run that has both, the loss is the one before the step. Throws Error.
STEPSCOPE_API Output Minimize(const GraphBuilder& builder, const Output& loss,
                              const Optimizer& optimizer, const MinimizeOptions& options = {},
                              GraphBuilder::Origin origin = GraphBuilder::Origin::current());

}  // namespace stepscope
