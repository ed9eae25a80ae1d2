// Building, importing, cutting and differentiating graphs, and the signatures that they are checked
// against.
#include <gmock/gmock.h>
#include <stepscope/builder.h>
#include <stepscope/gradients.h>

#include "graph/signature.h"
#include "tests/support/errors.h"

namespace stepscope {
namespace {

using internal::graph::ParseOp;
using test::FailsWith;
using testing::ElementsAre;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

std::vector<std::string> Names(const std::vector<Output>& outputs) {
  std::vector<std::string> names;
  names.reserve(outputs.size());
  for (const Output& output : outputs) names.push_back(output.node().name);
  return names;
}

// y = x w, with w trainable.
Graph MakeDense() {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32, {Shape{kUnknownSize, 4}});
  const GraphVariable w = root.AddVariable("w", root.Constant(MakeLiteral<float>({4, 2}, {1})));
  root.Op("MatMul", {x, w.value}, {}, "y");
  return root.graph();
}

TEST(Builder, NamesNodesByScopeAndNumbersRepeats) {
  const GraphBuilder root;
  GraphBuilder inner = root.Scope("a").Scope("b");
  const Output first = inner.Op("NoOp");
  const Output last = root.Scope("a").OnDevice("CPU:1").After({first}).Op("NoOp");
  EXPECT_THAT(Names({first, inner.Op("NoOp"), last}),
              ElementsAre("a/b/NoOp", "a/b/NoOp_1", "a_1/NoOp"));
  EXPECT_THAT(last.node().control_inputs, ElementsAre("a/b/NoOp"));
  EXPECT_EQ(last.node().device, "CPU:1");
}

TEST(Builder, ANodeKeepsItsGraphAliveAndKnowsItsLine) {
  const Output x = GraphBuilder().Placeholder("x", DType::kInt64);
  EXPECT_EQ(x.node().origin.line(), __LINE__ - 1);
  EXPECT_EQ(x.graph().nodes().size(), 1);
  EXPECT_EQ(x.dtype(), DType::kInt64);
}

TEST(Builder, InfersAttributesAndPartialShapes) {
  GraphBuilder root;
  const auto ints = [&](const std::vector<int>& values) {
    return root.Constant(MakeLiteral({std::ssize(values)}, values));
  };
  const Output x =
      root.Placeholder("x", DType::kFloat64, {Shape{kUnknownSize, 9, kUnknownSize, 3}});
  const Output y = root.Op("Conv2D", {x, root.Constant(MakeLiteral<double>({3, 3, 3, 5}, {}))},
                           {{"strides", AttrValue::List({1, 2, 1, 1})}, {"padding", "VALID"}});
  EXPECT_EQ(y.dtype(), DType::kFloat64);
  EXPECT_EQ(ToString(y.shape()), "[?,4,?,5]");
  EXPECT_EQ(ToString(root.Op("ConcatV2", {y, y, ints({-1})}).shape()), "[?,4,?,10]");
  EXPECT_EQ(ToString(root.Op("Mean", {y, ints({0, 2})}).shape()), "[4,5]");
  EXPECT_EQ(ToString(root.Op("Reshape", {y, ints({-1, 5})}).shape()), "[?,5]");
  EXPECT_EQ(ToString(root.Op("Reshape", {y, root.Op("Shape", {x})}).shape()), "?");
  EXPECT_EQ(ToString(root.Op("Unpack", {y}, {{"num", 4}, {"axis", 1}})[3].shape()), "[?,?,5]");
}

TEST(Builder, ABadNodeIsNamedAndNotAdded) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32, {Shape{2, 3}});
  const Output n = root.Placeholder("n", DType::kInt32);
  const Output foreign = GraphBuilder().Placeholder("z", DType::kFloat32);
  EXPECT_THAT([&] { root.Op("MatMul", {x, x}); },
              FailsWith(kInvalid, "node 'MatMul' (MatMul): cannot multiply"));
  EXPECT_THAT([&] { root.Op("Mul", {x, n}); },
              FailsWith(kInvalid, "'y' must be float32, not int32"));
  EXPECT_THAT([&] { root.Op("Mul", {x}); }, FailsWith(kInvalid, "it has 1 inputs"));
  EXPECT_THAT([&] { root.Op("Neg", {foreign}); }, FailsWith(kInvalid, "another graph"));
  EXPECT_THAT([&] { root.Op("Neg", {x}, {}, "a b"); }, FailsWith(kInvalid, "cannot be a name"));
  EXPECT_THAT([&] { root.Op("Nope"); }, FailsWith(ErrorCode::kNotFound, "'Nope'"));
  EXPECT_THAT([&] { x[1]; }, FailsWith(kInvalid, "has no output 1"));
  EXPECT_EQ(root.graph().nodes().size(), 2);
}

TEST(Builder, VariablesJoinTheirCollections) {
  GraphBuilder root;
  const Output zeros = root.Constant(MakeLiteral<float>({3}, {}));
  EXPECT_EQ(ToString(root.Scope("layer").AddVariable("w", zeros).value.shape()), "[3]");
  root.AddVariable("count", zeros, /*trainable=*/false);
  root.AddToCollection("losses", zeros);
  EXPECT_THAT(Names(root.Collection(kVariables)), ElementsAre("layer/w", "count"));
  EXPECT_THAT(Names(root.Collection(kTrainableVariables)), ElementsAre("layer/w"));
  EXPECT_THAT(Names(root.Collection("losses")), ElementsAre("Const"));
  EXPECT_THAT(root.Initializer().node().control_inputs,
              ElementsAre("layer/w/Assign", "count/Assign"));
}

TEST(Import, PrefixesMapsAndReturns) {
  GraphBuilder root;
  const Output mine = root.Placeholder("mine", DType::kFloat32, {Shape{7, 4}});
  const ImportOptions options{
      .prefix = "p", .input_map = {{"x:0", mine}}, .return_elements = {"y:0", "w"}};
  const std::vector<Output> first = root.Import(MakeDense(), options);
  const std::vector<Output> second = root.Import(MakeDense(), options);
  EXPECT_EQ(first[0].node().inputs[0].node, "mine");
  EXPECT_EQ(ToString(first[0].shape()), "[7,2]");
  EXPECT_THAT(Names(second), ElementsAre("p/y_1", "p/w_1"));
  EXPECT_EQ(second[1].node().attrs.at("shared_name").AsString(), "p/w_1");
  EXPECT_THAT(Names(root.Collection(kTrainableVariables)), ElementsAre("p/w", "p/w_1"));
}

TEST(Import, AFailureChangesNothing) {
  GraphBuilder root;
  const Output wide = root.Placeholder("wide", DType::kFloat32, {Shape{7, 5}});
  EXPECT_THAT([&] { root.Import(MakeDense(), {.input_map = {{"x", wide}}}); },
              FailsWith(kInvalid, "node 'y' (MatMul): cannot multiply [7,5]"));
  EXPECT_THAT([&] { root.Import(MakeDense(), {.input_map = {{"z", wide}}}); },
              FailsWith(ErrorCode::kNotFound, "the mapped input 'z'"));
  EXPECT_THAT([&] { root.Import(MakeDense(), {.return_elements = {"y:1"}}); },
              FailsWith(kInvalid, "has no output 1"));
  EXPECT_THAT([&] { root.Import(Graph::FromGraphDef("node { name: 'a' op: 'X' input: 'a' }")); },
              FailsWith(kInvalid, "depends on itself"));
  EXPECT_EQ(root.graph().nodes().size(), 1);
}

TEST(Import, RefusesShapesAndListsThatWouldFillTheMemory) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kInt32, {Shape::Filled(128, 1)});
  EXPECT_THAT([&] { root.Op("Gather", {x, x}); }, FailsWith(kInvalid, "at most 254 axes, not 255"));

  Graph lists;
  lists.Add({.name = "x", .op = "Unknown"});
  for (const int count : {9, 1 << 20}) {
    lists.Add({.name = std::to_string(count),
               .op = "Unpack",
               .inputs = {{"x"}},
               .attrs = {{"T", DType::kInt32}, {"num", count}}});
  }
  EXPECT_THAT(
      [&] { root.Import(lists); },
      FailsWith(ErrorCode::kResourceExhausted, "node '1048576' (Unpack): a graph's long lists"));
}

TEST(Import, DropsNewerAttributesThatHaveTheProducersDefault) {
  const std::string ops =
      "op { name: 'NoOp' attr { name: 'fast' type: 'bool' default_value { b: false } } }";
  const auto graph = [](const std::string& value) {
    return "node { name: 'n' op: 'NoOp' attr { key: 'fast' value { b: " + value + " } } }";
  };
  EXPECT_NO_THROW(GraphBuilder().Import(Graph::FromGraphDef(graph("false"), ops)));
  const auto refused = FailsWith(ErrorCode::kUnimplemented, "'fast' is not known");
  EXPECT_THAT([&] { GraphBuilder().Import(Graph::FromGraphDef(graph("true"), ops)); }, refused);
  EXPECT_THAT([&] { GraphBuilder().Import(Graph::FromGraphDef(graph("false"))); }, refused);
}

TEST(Function, IsCutFromAGraphAndSurvivesAFunctionDef) {
  const Graph graph = MakeDense();
  const Function made =
      MakeFunction(graph, "F", {.inputs = {"x", "w"}, .outputs = {"y", "x"}}, {{"note", "kept"}});
  const Function read = Function::FromFunctionDef(made.ToFunctionDef());
  EXPECT_EQ(
      SignatureOf(read.signature),
      "stateful F(input_0: float32, input_1: resource) -> (output_0: float32, output_1: float32)");
  EXPECT_EQ(read.nodes.size(), 2);
  EXPECT_EQ(read.results.at("output_0").ToString(), "y:product:0");
  EXPECT_EQ(read.attrs.at("note").AsString(), "kept");
  EXPECT_THAT([&] { MakeFunction(graph, "F", {.outputs = {"y"}}); },
              FailsWith(kInvalid, "it needs node 'x' (Placeholder)"));
}

TEST(Signature, EveryOpsReadsBackAsItself) {
  for (const OpDef* const op : ListOps()) {
    const std::string signature = SignatureOf(*op);
    EXPECT_EQ(SignatureOf(ParseOp({.signature = signature})), signature);
  }
  EXPECT_THAT([] { ParseOp({.signature = "F(x T) -> ()"}); },
              FailsWith(kInvalid, "expected ':' at 'T"));
  EXPECT_THAT([] { ParseOp({.signature = "F(x: T) -> () where T: int"}); },
              FailsWith(kInvalid, "'T' must be of kind type"));
  EXPECT_THAT([] { DefineOp({.signature = "Relu() -> ()"}); },
              FailsWith(ErrorCode::kAlreadyExists, "'Relu'"));
}

TEST(Gradients, RememberTheirForwardNodeThroughExportAndImport) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32, {Shape{kUnknownSize, 2}});
  GraphBuilder dense = root.Scope("dense");
  const GraphVariable w = dense.AddVariable("w", dense.Constant(MakeLiteral<float>({2, 3}, {1})));
  const Output y = dense.Op("Tanh", {dense.Op("MatMul", {x, w.value})});
  const std::size_t forward_nodes = root.graph().nodes().size();
  const Output gradient = Gradients(root, {y}, {w.handle})[0].value_or(x);
  EXPECT_EQ(gradient.name(), "gradients/dense/MatMul_grad/MatMul:0");
  EXPECT_EQ(ToString(gradient.shape()), "[2,3]");
  EXPECT_EQ(gradient.node().origin.line(), __LINE__ - 3);
  for (std::size_t i = 0; i < root.graph().nodes().size(); ++i)
    EXPECT_EQ(ForwardNodeOf(root.graph().nodes()[i]).empty(), i < forward_nodes);

  GraphBuilder other;
  other.Import(Graph::FromGraphDef(root.graph().ToGraphDef()), {.prefix = "copy"});
  EXPECT_EQ(ForwardNodeOf(other.Find("copy/" + gradient.name()).node()), "copy/dense/MatMul");
}

TEST(Gradients, RefuseOnlyTheOpsOnTheWayAndAllAtOnce) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32);
  const Output product = root.Op("Prod", {x, root.Constant(MakeLiteral<int>({}, {0}))}, {}, "a");
  const Output y = root.Op("PreventGradient", {product}, {}, "b");
  const std::size_t nodes = root.graph().nodes().size();
  EXPECT_THAT([&] { Gradients(root, {y}, {x}); },
              FailsWith(ErrorCode::kUnimplemented,
                        "no gradient for PreventGradient (node 'b'), Prod (node 'a')"));
  EXPECT_EQ(root.graph().nodes().size(), nodes);
  EXPECT_TRUE(HasGradient("Mul") && !HasGradient("Prod"));

  const Output stopped = root.Op("StopGradient", {y});
  EXPECT_FALSE(Gradients(root, {stopped}, {x})[0].has_value());
  EXPECT_TRUE(Gradients(root, {root.Op("Mul", {x, stopped})}, {x})[0].has_value());
  EXPECT_THAT([&] { Gradients(root, {root.Op("Shape", {x})}, {x}); },
              FailsWith(kInvalid, "is int32"));
  EXPECT_THAT([&] { Minimize(root, x, Sgd{}); }, FailsWith(kInvalid, "no trainable variable"));
}

}  // namespace
}  // namespace stepscope
