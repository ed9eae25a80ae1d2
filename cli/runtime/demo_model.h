// The demo's model and its data: a small convolutional classifier of noisy stripes by their angle.
#pragma once

#include <random>

#include "stepscope/graph.h"
#include "stepscope/tensor.h"

namespace stepscope::internal::cli {

/// Takes "images" and "labels", and gives "loss" and "accuracy". "init" sets its variables, and
/// "train" takes a step.
Graph MakeDemoGraph();

struct Examples {
  Tensor images;
  Tensor labels;
};

Examples MakeDemoExamples(std::mt19937& random);

}  // namespace stepscope::internal::cli
