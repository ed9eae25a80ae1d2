#include <set>
#include <utility>

#include "base/invalid_argument.h"
#include "graph/nodes.h"
#include "graph/ops/geometry.h"
#include "graph/training/backward.h"
#include "stepscope/gradients.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;
using internal::graph::Describe;
using internal::graph::FilledLiteral;

struct Change {
  Output variable;
  Output gradient;
};

class Updates {
 public:
  // No variable changes until the loss and every gradient have read it.
  Updates(const GraphBuilder& builder, const Output& loss, const std::vector<Change>& changes,
          const std::string& name, GraphBuilder::Origin origin)
      : outer_(builder),
        scope_(builder.Scope(name)),
        gated_(scope_),
        dtype_(loss.dtype()),
        origin_(origin) {
    std::vector<Output> readers = {loss};
    for (const Change& change : changes) readers.push_back(change.gradient);
    gated_ = scope_.After({scope_.After(readers).Op("NoOp", {}, {}, "gradients_ready", origin)});
  }

  std::vector<Output> Add(const Sgd& sgd, const std::vector<Change>& changes) {
    const Output rate = Setting("learning_rate", sgd.learning_rate);
    std::vector<Output> updates;
    if (sgd.momentum == 0) {
      for (const Change& change : changes)
        updates.push_back(
            Apply("GradientDescent", change, {change.variable, rate, change.gradient}));
      return updates;
    }
    const Output momentum = Setting("momentum", sgd.momentum);
    for (const Change& change : changes) {
      updates.push_back(
          Apply("Momentum", change,
                {change.variable, Slot(change, "Momentum"), rate, change.gradient, momentum},
                {{"use_nesterov", sgd.nesterov}}));
    }
    return updates;
  }

  std::vector<Output> Add(const Adam& adam, const std::vector<Change>& changes) {
    const Output rate = Setting("learning_rate", adam.learning_rate);
    const Output beta1 = Setting("beta1", adam.beta1);
    const Output beta2 = Setting("beta2", adam.beta2);
    const Output epsilon = Setting("epsilon", adam.epsilon);
    const GraphVariable power1 = outer_.AddVariable("beta1_power", beta1, false, origin_);
    const GraphVariable power2 = outer_.AddVariable("beta2_power", beta2, false, origin_);
    std::vector<Output> updates;
    updates.reserve(changes.size());
    for (const Change& change : changes) {
      updates.push_back(
          Apply("Adam", change,
                {change.variable, Slot(change, "Adam"), Slot(change, "Adam_1"), power1.value,
                 power2.value, rate, beta1, beta2, epsilon, change.gradient}));
    }
    for (const auto& [power, beta] : {std::pair(power1, beta1), std::pair(power2, beta2)}) {
      const Output next = scope_.Op("Mul", {power.value, beta}, {}, {}, origin_);
      updates.push_back(gated_.Op("AssignVariableOp", {power.handle, next}, {}, {}, origin_));
    }
    return updates;
  }

 private:
  Output Setting(const std::string& name, double value) {
    return scope_.Constant(FilledLiteral(dtype_, {}, value), name, origin_);
  }

  // A variable of zeros that is like the one to change, and beside it.
  Output Slot(const Change& change, const std::string& name) {
    const Node& node = change.variable.node();
    const Shape* const shape = internal::graph::KnownSizes(node.attrs.at("shape").AsShape());
    if (shape == nullptr)
      throw InvalidArgument("the shape of variable '{}' must be known", node.name);
    GraphBuilder beside = outer_.OnDevice(node.device);
    const std::string full = node.name + "/" + name;
    const Output zeros = beside.Constant(FilledLiteral(change.gradient.dtype(), *shape, 0),
                                         full + "/zeros", origin_);
    return beside.AddVariable(full, zeros, false, origin_).handle;
  }

  Output Apply(const std::string& rule, const Change& change, std::vector<Output> inputs,
               Attrs attrs = {}) {
    const DType dtype = change.gradient.dtype();
    for (Output& input : inputs) {
      if (input.dtype() != dtype && input.dtype() != DType::kResource)
        input = scope_.Op("Cast", {input}, {{"DstT", dtype}}, {}, origin_);
    }
    return gated_.Op("ResourceApply" + rule, inputs, std::move(attrs),
                     "update_" + change.variable.node().name, origin_);
  }

  GraphBuilder outer_;
  GraphBuilder scope_;
  GraphBuilder gated_;
  DType dtype_;
  GraphBuilder::Origin origin_;
};

}  // namespace

Output Minimize(const GraphBuilder& builder, const Output& loss, const Optimizer& optimizer,
                const MinimizeOptions& options, GraphBuilder::Origin origin) {
  const bool is_chosen = !options.variables.empty();
  const std::vector<Output> variables =
      is_chosen ? options.variables : builder.Collection(kTrainableVariables);
  std::set<std::string> names;
  for (const Output& variable : variables) {
    if (variable.node().op != "VarHandleOp")
      throw InvalidArgument("{} is not a resource variable's handle", Describe(variable.node()));
    if (!names.insert(variable.name()).second)
      throw InvalidArgument("variable '{}' is given twice", variable.node().name);
  }
  const std::vector<std::optional<Output>> gradients =
      Gradients(builder, {loss}, variables, {}, origin);
  std::vector<Change> changes;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (const std::optional<Output>& gradient = gradients[i]) {
      changes.push_back({.variable = variables[i], .gradient = *gradient});
    } else if (is_chosen) {
      throw InvalidArgument("'{}' does not depend on variable '{}'", loss.name(),
                            variables[i].node().name);
    }
  }
  if (changes.empty()) throw InvalidArgument("'{}' depends on no trainable variable", loss.name());

  Updates updates(builder, loss, changes, options.name, origin);
  return builder
      .After(
          std::visit([&](const auto& chosen) { return updates.Add(chosen, changes); }, optimizer))
      .Op("NoOp", {}, {}, options.name, origin);
}

}  // namespace stepscope
