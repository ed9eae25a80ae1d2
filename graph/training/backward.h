// What a gradient rule is written with.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/builder.h"

namespace stepscope::internal::graph {

class Backward;

/// A tensor in a rule. Arithmetic on terms adds nodes.
struct Term {
  Backward* owner;
  std::size_t index;

  /// Another output of the same node.
  Term operator[](std::size_t output) const;
};

Term operator-(Term x);
Term operator+(Term x, Term y);
Term operator-(Term x, Term y);
Term operator*(Term x, Term y);
Term operator/(Term x, Term y);

/// A float32 or float64 constant with one value everywhere.
TensorLiteral FilledLiteral(DType dtype, const Shape& shape, double value);

/// One node of the forward graph, and the gradients of its outputs. Asked twice for the same op of
/// the same terms, it adds one node.
class Backward {
 public:
  /// `scope` is where the new nodes go.
  Backward(GraphBuilder scope, const Output& node, std::vector<std::optional<Output>> gradients,
           GraphBuilder::Origin origin);

  [[nodiscard]] const CheckedNode& node() const { return node_; }
  [[nodiscard]] const std::string& op() const { return node_.op().name; }
  [[nodiscard]] const AttrValue& Attr(std::string_view name) const { return node_.Attr(name); }

  /// The node's inputs and outputs, and the gradient of an output, which is zeros if it has none.
  Term x(std::size_t input = 0);
  Term y(std::size_t output = 0);
  Term dy(std::size_t output = 0);
  [[nodiscard]] bool has_dy(std::size_t output) const { return gradients_[output].has_value(); }

  Term Op(std::string_view op, std::initializer_list<Term> inputs);
  Term Op(std::string_view op, const std::vector<Term>& inputs, Attrs attrs);

  /// The same, with each attribute of the node that `op` has too, but for types.
  Term OpLike(std::string_view op, std::initializer_list<Term> inputs);

  Term Number(double value);  ///< Of the first output's type.
  Term Integer(int value);
  Term Integers(const Shape& values);
  Term Cast(Term x, DType dtype);
  Term ShapeOf(Term x);  ///< As int32.

  /// `gradient` summed along the axes on which this input was broadcast to the output.
  Term Unbroadcast(Term gradient, std::size_t input);

  /// The value of an input, if it is a constant integer.
  [[nodiscard]] std::optional<std::int64_t> KnownInteger(std::size_t input);

  /// For a use of the op that the rule does not cover.
  [[noreturn]] void Refuse(std::string_view what) const;

  Term Hold(Output output);
  [[nodiscard]] const Output& operator[](Term term) const { return terms_[term.index]; }

 private:
  GraphBuilder scope_;
  Output forward_;
  CheckedNode node_;
  std::vector<std::optional<Output>> gradients_;
  GraphBuilder::Origin origin_;
  std::vector<Output> terms_;
  std::map<std::string, Term> made_;
};

struct GradientRule {
  std::string_view ops;  ///< With spaces between them.

  /// Null if the op is flat wherever it is defined, so that no gradient passes through.
  Term (*gradient)(Backward& node, std::size_t input);
};

std::span<const GradientRule> ArrayGradients();
std::span<const GradientRule> MathGradients();
std::span<const GradientRule> NeuralNetworkGradients();

}  // namespace stepscope::internal::graph
