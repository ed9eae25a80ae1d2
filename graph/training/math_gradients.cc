// The gradients of arithmetic: element by element, along axes, and on matrices.
#include <algorithm>
#include <numbers>
#include <string>

#include "graph/training/backward.h"

namespace stepscope::internal::graph {
namespace {

Term ZerosExcept(Backward& n, Term condition, Term gradient) {
  return n.Op("SelectV2", {condition, gradient, n.Number(0)});
}

Term Quotient(Backward& n, std::size_t input) {
  const std::string_view op = n.op() == "DivNoNan" ? "DivNoNan" : "RealDiv";
  const auto divided = [&](Term x) { return n.Op(op, {x, n.x(1)}); };
  return n.Unbroadcast(input == 0 ? divided(n.dy()) : n.dy() * divided(divided(-n.x(0))), input);
}

Term Power(Backward& n, std::size_t input) {
  if (input == 0)
    return n.Unbroadcast(n.dy() * n.x(1) * n.Op("Pow", {n.x(0), n.x(1) - n.Number(1)}), 0);
  const Term is_positive = n.Op("Greater", {n.x(0), n.Number(0)});
  const Term log = n.Op("Log", {n.Op("SelectV2", {is_positive, n.x(0), n.Number(1)})});
  return n.Unbroadcast(n.dy() * n.y() * log, 1);
}

// A tie goes to the first.
Term Extreme(Backward& n, std::size_t input) {
  const Term first = n.Op(n.op() == "Maximum" ? "GreaterEqual" : "LessEqual", {n.x(0), n.x(1)});
  return n.Unbroadcast(ZerosExcept(n, input == 0 ? first : n.Op("LogicalNot", {first}), n.dy()),
                       input);
}

Term Selection(Backward& n, std::size_t input) {
  const Term zeros = n.Op("ZerosLike", {n.dy()});
  const Term chosen =
      n.Op(n.op(), {n.x(0), input == 1 ? n.dy() : zeros, input == 1 ? zeros : n.dy()});
  return n.Unbroadcast(chosen, input);
}

Term ErrorFunction(Backward& n, std::size_t /*input*/) {
  const double slope = (n.op() == "Erf" ? 2 : -2) * std::numbers::inv_sqrtpi;
  return n.dy() * n.Number(slope) * n.Op("Exp", {-n.Op("Square", {n.x()})});
}

// A tensor like a reduction's result, with the reduced axes back in it at size 1.
Term WithAllAxes(Backward& n, Term reduced) {
  if (n.Attr("keep_dims").AsBool()) return reduced;
  const Term shape = n.ShapeOf(n.x());
  const Term rank = n.Op("Size", {shape});
  const Term axes = n.Op("FloorMod", {n.Cast(n.x(1), DType::kInt32), rank});
  const Term all = n.Op("Range", {n.Integer(0), rank, n.Integer(1)});
  return n.Op("Reshape",
              {reduced, n.Op("DynamicStitch", {all, axes, shape, n.Op("OnesLike", {axes})})});
}

Term Spread(Backward& n, Term reduced) {
  return n.Op("BroadcastTo", {WithAllAxes(n, reduced), n.ShapeOf(n.x())});
}

Term Mean(Backward& n, std::size_t /*input*/) {
  const auto count = [&](Term x) { return n.Cast(n.Op("Size", {x}), n[n.y()].dtype()); };
  return Spread(n, n.Op("DivNoNan", {n.dy() * count(n.y()), count(n.x())}));
}

// Equal elements share it.
Term ExtremeAlongAxes(Backward& n, std::size_t /*input*/) {
  const Term is_extreme = n.Cast(n.Op("Equal", {WithAllAxes(n, n.y()), n.x()}), n[n.y()].dtype());
  const Term ties = n.Op("Sum", {is_extreme, n.x(1)}, {{"keep_dims", true}});
  return is_extreme / ties * WithAllAxes(n, n.dy());
}

Term RunningSum(Backward& n, std::size_t /*input*/) {
  return n.Op("Cumsum", {n.dy(), n.x(1)},
              {{"exclusive", n.Attr("exclusive")}, {"reverse", !n.Attr("reverse").AsBool()}});
}

Term Product(Backward& n, std::size_t input) {
  const bool is_batched = n.op() != "MatMul";
  const char* const first_attr = is_batched ? "adj_x" : "transpose_a";
  const char* const second_attr = is_batched ? "adj_y" : "transpose_b";
  const bool flip_a = n.Attr(first_attr).AsBool();
  const bool flip_b = n.Attr(second_attr).AsBool();
  const auto multiply = [&](Term a, bool flip_first, Term b, bool flip_second) {
    const Term product = n.Op(is_batched ? "BatchMatMulV2" : "MatMul", {a, b},
                              {{first_attr, flip_first}, {second_attr, flip_second}});
    return is_batched ? n.Unbroadcast(product, input) : product;
  };
  if (input == 0) {
    return flip_a ? multiply(n.x(1), flip_b, n.dy(), true)
                  : multiply(n.dy(), false, n.x(1), !flip_b);
  }
  return flip_b ? multiply(n.dy(), true, n.x(0), flip_a) : multiply(n.x(0), !flip_a, n.dy(), false);
}

// The same equation, with the output and this input changing places.
Term Contraction(Backward& n, std::size_t input) {
  std::string equation = n.Attr("equation").AsString();
  std::erase(equation, ' ');
  const std::size_t arrow = std::min(equation.find("->"), equation.size());
  const std::size_t comma = std::min(equation.find(','), arrow);
  const std::string output = equation.substr(std::min(arrow + 2, equation.size()));
  std::string own = equation.substr(0, comma);
  std::string other = comma == arrow ? "" : equation.substr(comma + 1, arrow - comma - 1);
  if (input == 1) std::swap(own, other);
  const std::string elsewhere = output + other;
  for (const char label : own + output) {
    if (label == '.' || std::ranges::count(own, label) > 1 ||
        std::ranges::count(output, label) > 1 || elsewhere.find(label) == std::string::npos) {
      n.Refuse("with an ellipsis, a repeated label, or a label that is in only one input");
    }
  }
  if (comma == arrow) return n.Op("Einsum", {n.dy()}, {{"equation", output + "->" + own}});
  return n.Op("Einsum", {n.dy(), n.x(1 - input)},
              {{"equation", output + "," + other + "->" + own}});
}

using N = Backward;
using I = std::size_t;

constexpr GradientRule kMathRules[] = {
    {"Floor Ceil Round Sign FloorDiv", nullptr},
    {"Cast", [](N& n, I) { return n.Cast(n.dy(), n[n.x()].dtype()); }},
    {"Neg", [](N& n, I) { return -n.dy(); }},
    {"Abs", [](N& n, I) { return n.dy() * n.Op("Sign", {n.x()}); }},
    {"Square", [](N& n, I) { return n.dy() * (n.x() * n.Number(2)); }},
    {"Sqrt", [](N& n, I) { return n.Op("SqrtGrad", {n.y(), n.dy()}); }},
    {"Rsqrt", [](N& n, I) { return n.Op("RsqrtGrad", {n.y(), n.dy()}); }},
    {"Reciprocal", [](N& n, I) { return -n.dy() * n.y() * n.y(); }},
    {"Exp", [](N& n, I) { return n.dy() * n.y(); }},
    {"Expm1", [](N& n, I) { return n.dy() * n.Op("Exp", {n.x()}); }},
    {"Log", [](N& n, I) { return n.dy() / n.x(); }},
    {"Log1p", [](N& n, I) { return n.dy() / (n.x() + n.Number(1)); }},
    {"Sin", [](N& n, I) { return n.dy() * n.Op("Cos", {n.x()}); }},
    {"Cos", [](N& n, I) { return -n.dy() * n.Op("Sin", {n.x()}); }},
    {"Erf Erfc", ErrorFunction},
    {"Tanh", [](N& n, I) { return n.Op("TanhGrad", {n.y(), n.dy()}); }},
    {"Sigmoid", [](N& n, I) { return n.Op("SigmoidGrad", {n.y(), n.dy()}); }},
    {"AddN", [](N& n, I) { return n.dy(); }},
    {"Add AddV2", [](N& n, I i) { return n.Unbroadcast(n.dy(), i); }},
    {"Sub",
     [](N& n, I i) { return i == 0 ? n.Unbroadcast(n.dy(), 0) : -n.Unbroadcast(n.dy(), 1); }},
    {"Mul", [](N& n, I i) { return n.Unbroadcast(n.dy() * n.x(1 - i), i); }},
    {"Div RealDiv DivNoNan", Quotient},
    {"FloorMod",
     [](N& n, I i) {
       return n.Unbroadcast(i == 0 ? n.dy() : -n.dy() * n.Op("FloorDiv", {n.x(0), n.x(1)}), i);
     }},
    {"Pow", Power},
    {"Maximum Minimum", Extreme},
    {"SquaredDifference",
     [](N& n, I i) { return n.Unbroadcast(n.dy() * n.Number(2) * (n.x(i) - n.x(1 - i)), i); }},
    {"Select SelectV2", Selection},
    {"Sum", [](N& n, I) { return Spread(n, n.dy()); }},
    {"Mean", Mean},
    {"Max Min", ExtremeAlongAxes},
    {"Cumsum", RunningSum},
    {"L2Loss", [](N& n, I) { return n.x() * n.dy(); }},
    {"MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3", Product},
    {"Einsum", Contraction},
};

}  // namespace

std::span<const GradientRule> MathGradients() { return kMathRules; }

}  // namespace stepscope::internal::graph
