// The gradients of ops that move elements about. Each moves them back.
#include <vector>

#include "graph/training/backward.h"

namespace stepscope::internal::graph {
namespace {

Term Indices(Backward& n, std::size_t input) { return n.Cast(n.x(input), DType::kInt32); }

std::vector<Term> AllGradients(Backward& n) {
  std::vector<Term> gradients;
  gradients.reserve(n.node().outputs().size());
  for (std::size_t i = 0; i < n.node().outputs().size(); ++i) gradients.push_back(n.dy(i));
  return gradients;
}

Term Transpose(Backward& n, std::size_t /*input*/) {
  const Term order = n.Op("FloorMod", {Indices(n, 1), n.Op("Size", {n.x(1)})});
  return n.Op("Transpose", {n.dy(), n.Op("InvertPermutation", {order})});
}

Term Concat(Backward& n, std::size_t input) {
  const std::size_t count = n.node().inputs().size() - 1;
  std::vector<Term> axis_and_shapes = {Indices(n, count)};
  for (std::size_t i = 0; i < count; ++i) axis_and_shapes.push_back(n.ShapeOf(n.x(i)));
  const Term starts = n.Op("ConcatOffset", axis_and_shapes, {})[input];
  return n.Op("Slice", {n.dy(), starts, axis_and_shapes[input + 1]});
}

Term Split(Backward& n, std::size_t /*input*/) {
  std::vector<Term> pieces = AllGradients(n);
  if (pieces.size() == 1) return pieces[0];
  pieces.push_back(n.x(n.op() == "Split" ? 0 : 2));
  return n.Op("ConcatV2", pieces, {});
}

Term Pack(Backward& n, std::size_t input) {
  return n.Op("Unpack", {n.dy()}, {{"num", n.Attr("N")}, {"axis", n.Attr("axis")}})[input];
}

Term Slice(Backward& n, std::size_t /*input*/) {
  const Term before = Indices(n, 1);
  const Term after = n.ShapeOf(n.x()) - n.ShapeOf(n.y()) - before;
  return n.Op("Pad", {n.dy(), n.Op("Pack", {before, after}, {{"axis", 1}})});
}

Term StridedSlice(Backward& n, std::size_t /*input*/) {
  const Term shape = n.Cast(n.ShapeOf(n.x()), n.Attr("Index").AsType());
  return n.OpLike("StridedSliceGrad", {shape, n.x(1), n.x(2), n.x(3), n.dy()});
}

Term Total(Backward& n, Term x) {
  return n.Op("Sum", {n.Op("Reshape", {x, n.Integers({-1})}), n.Integer(0)});
}

Term Pad(Backward& n, std::size_t input) {
  const Term before = n.Op("Unpack", {Indices(n, 1)}, {{"num", 2}, {"axis", 1}});
  const Term inside = n.Op("Slice", {n.dy(), before, n.ShapeOf(n.x())});
  return input == 0 ? inside : Total(n, n.dy()) - Total(n, inside);
}

// Gives the copies an axis of their own before each axis, and sums along those.
Term Tile(Backward& n, std::size_t /*input*/) {
  const Term pairs = n.Op("Pack", {Indices(n, 1), n.ShapeOf(n.x())}, {{"axis", 1}});
  const Term shape = n.Op("Reshape", {pairs, n.Integers({-1})});
  const Term axes = n.Op("Range", {n.Integer(0), n.Op("Size", {shape}), n.Integer(2)});
  return n.Op("Sum", {n.Op("Reshape", {n.dy(), shape}), axes});
}

Term BroadcastTo(Backward& n, std::size_t /*input*/) { return n.Unbroadcast(n.dy(), 0); }

Term Gather(Backward& n, std::size_t /*input*/) {
  if ((n.op() != "Gather" && n.Attr("batch_dims").AsInt() != 0) ||
      (n.op() == "GatherV2" && n.KnownInteger(2) != 0)) {
    n.Refuse("but along the first axis");
  }
  const Term shape = n.op() == "ResourceGather" ? n.Op("VariableShape", {n.x()}) : n.ShapeOf(n.x());
  return n.Op("UnsortedSegmentSum", {n.dy(), n.x(1), n.Op("Gather", {shape, n.Integer(0)})});
}

using N = Backward;
using I = std::size_t;

constexpr GradientRule kArrayRules[] = {
    {"StopGradient ZerosLike OnesLike", nullptr},
    {"Identity Snapshot EnsureShape CheckNumerics PlaceholderWithDefault ReadVariableOp",
     [](N& n, I) { return n.dy(); }},
    {"IdentityN", [](N& n, I i) { return n.dy(i); }},
    {"Reshape ExpandDims Squeeze",
     [](N& n, I) { return n.Op("Reshape", {n.dy(), n.ShapeOf(n.x())}); }},
    {"Fill", [](N& n, I) { return n.Op("Reshape", {Total(n, n.dy()), n.ShapeOf(n.x(1))}); }},
    {"Transpose", Transpose},
    {"ReverseV2", [](N& n, I) { return n.Op("ReverseV2", {n.dy(), n.x(1)}); }},
    {"MatrixBandPart", [](N& n, I) { return n.Op("MatrixBandPart", {n.dy(), n.x(1), n.x(2)}); }},
    {"ConcatV2", Concat},
    {"Split SplitV", Split},
    {"Pack", Pack},
    {"Unpack", [](N& n, I) { return n.Op("Pack", AllGradients(n), {{"axis", n.Attr("axis")}}); }},
    {"Slice", Slice},
    {"StridedSlice", StridedSlice},
    {"Pad PadV2", Pad},
    {"Tile", Tile},
    {"BroadcastTo", BroadcastTo},
    {"SpaceToBatchND", [](N& n, I) { return n.Op("BatchToSpaceND", {n.dy(), n.x(1), n.x(2)}); }},
    {"BatchToSpaceND", [](N& n, I) { return n.Op("SpaceToBatchND", {n.dy(), n.x(1), n.x(2)}); }},
    {"Gather GatherV2 ResourceGather", Gather},
};

}  // namespace

std::span<const GradientRule> ArrayGradients() { return kArrayRules; }

}  // namespace stepscope::internal::graph
