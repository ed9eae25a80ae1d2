// Models that are built and run in C++.
#include <filesystem>

#include <gmock/gmock.h>
#include <stepscope/profile_context.h>
#include <stepscope/session.h>

#include "tests/model/support.h"
#include "tests/support/errors.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/tensors.h"

namespace stepscope::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Model, CountsParametersAndFlopsWithoutARun) {
  const Model model(DenseGraph());
  EXPECT_THAT(ToText(model.Show(ModelOptions::TrainableParameters())),
              EndsWith("Profile:\nnode name | # parameters\n_TFProfRoot (--/12 params)\n"
                       "  dense (--/12 params)\n    dense/w (4x3, 12/12 params)\n"));
  EXPECT_EQ(model.Show({}).total().parameters, 17);
  const ModelReport flops = model.Show(ModelOptions::FloatOperations());
  EXPECT_EQ(flops.total().float_ops, 48);
  EXPECT_THAT(flops.warnings, ElementsAre("FLOPs not counted (no formula): Relu x1"));
}

TEST(Model, ShowsTheLinesThatBuiltTheGraph) {
  GraphBuilder root;
  const Output x = Ones(root, {3, 3});
  const int line = __LINE__ + 1;
  root.Op("MatMul", {x, x});
  const ModelReport report = Model(root.graph()).Show({.view = ModelView::kCode});
  const auto row = RowNamed(report, "model_test.cc:" + std::to_string(line) + ":TestBody");
  EXPECT_EQ(row.own.float_ops, 54);
  EXPECT_THAT(row.file, EndsWith("tests/model/model_test.cc"));
}

TEST(Model, AveragesStepsAndGivesRates) {
  Model model(DenseGraph());
  model.AddStep(3, MetadataOf({{"dense/MatMul", 2, 10}, {"Relu", 0}}));
  model.AddStep(5, MetadataOf({{"dense/MatMul", 5, 21}}));
  const ModelFigures mean = RowNamed(model.Show(ModelOptions::Throughput()), "MatMul").own;
  EXPECT_EQ(mean.exec_micros, 3);
  EXPECT_EQ(mean.requested_bytes, 15);
  EXPECT_DOUBLE_EQ(mean.gflops_per_second(), 2 * 48 / 7e3);
  EXPECT_DOUBLE_EQ(mean.gigabytes_per_second(), 2 * (8 + 12 + 6) * 4 / 7e3);
  EXPECT_EQ(RowNamed(model.Show({}), "Relu").own.exec_micros, 1);
  EXPECT_EQ(model.Show({.step = 5}).total().exec_micros, 5);
}

TEST(Model, AGathersRateCountsOnlyTheRowsThatItReads) {
  GraphBuilder root;
  root.Op("Gather", {Ones(root, {1000, 8}), root.Constant(MakeLiteral<int>({2}, {0, 1}))});
  Model model(root.graph());
  model.AddStep(0, MetadataOf({{"Gather", 1}}));
  EXPECT_EQ(model.Show({}).total().timed_bytes, (16 + 2 + 16) * 4);
}

TEST(Model, TakesAGpusRateFromItsKernels) {
  Model model(DenseGraph());
  model.AddStep(0, MetadataOf({{"dense/MatMul", 100, 0, "/job:a/device:GPU:0"},
                               {"dense/MatMul:MatMul", 4, 0, "/device:GPU:0/stream:all"},
                               {"dense/MatMul:MatMul", 4, 0, "/device:GPU:0/stream:7"}}));
  const ModelFigures total = model.Show({}).total();
  EXPECT_EQ(total.exec_micros, 104);
  EXPECT_DOUBLE_EQ(total.gflops_per_second(), 48 / 4e3);
  EXPECT_THAT(model.Advise().checkers[0].reports,
              ElementsAre("device: /job:a/device:gpu:0 low utilization: 0.04"));
}

TEST(Model, AdvisesFusingOnlyWhereNothingIsFused) {
  const auto advice_on = [](const std::string& op) {
    Graph graph;
    graph.Add({.name = "BatchNorm/y", .op = op});
    return Model(graph).Advise().checkers[2].reports;
  };
  EXPECT_THAT(advice_on("Mul"), ElementsAre(HasSubstr("FusedBatchNorm")));
  EXPECT_THAT(advice_on("FusedBatchNormV3"), IsEmpty());
}

// Makes a function of one matrix, whose result is `body` of it.
template <typename Body>
FunctionRef Define(GraphBuilder& root, const std::string& name, const Body& body) {
  GraphBuilder inner;
  for (const auto& entry : root.graph().functions()) inner.AddFunction(*entry.second);
  const Output result = body(inner, inner.Placeholder("x", DType::kFloat32));
  root.AddFunction(
      MakeFunction(inner.graph(), name, {.inputs = {"x"}, .outputs = {result.name()}}));
  return {name};
}

TEST(Model, CountsTheBranchThatRanAndMovesItsTimeIntoIt) {
  GraphBuilder root;
  Define(root, "Product", [](GraphBuilder& b, const Output& x) { return b.Op("MatMul", {x, x}); });
  const auto call =
      Define(root, "Call", [](GraphBuilder& b, const Output& x) { return b.Op("Product", {x}); });
  const auto negate =
      Define(root, "Negate", [](GraphBuilder& b, const Output& x) { return b.Op("Neg", {x}); });
  root.Op("If", {root.Constant(MakeLiteral<bool>({}, {true})), Ones(root, {64, 64})},
          {{"then_branch", call}, {"else_branch", negate}});
  constexpr std::int64_t kProduct = std::int64_t{2} * 64 * 64 * 64;

  Model model(root.graph());
  EXPECT_EQ(model.Show({}).total().float_ops, kProduct + 4096);
  EXPECT_THAT(model.Show(ModelOptions::FloatOperations()).warnings,
              Contains(HasSubstr("counted once")));
  model.AddStep(0, Session(root.graph()).RunWithFullTrace({.fetches = {"If"}}).run_metadata);
  const ModelReport ran = model.Show(Everything(ModelView::kScope));
  EXPECT_EQ(ran.total().float_ops, kProduct);
  EXPECT_GT(RowNamed(ran, "If/then/Product/MatMul").own.gflops_per_second(), 0);
  EXPECT_THAT(ran.warnings, testing::Not(Contains(HasSubstr("counted once"))));

  const std::string inside = "/job:a/device:CPU:0/functions";
  Model timed(root.graph());
  timed.AddStep(0, MetadataOf({{"If", 100},
                               {"If/then/Product", 90, 0, inside},
                               {"If/then/Product/MatMul", 70, 0, inside}}));
  EXPECT_EQ(timed.Show({}).total().exec_micros, 100);
  EXPECT_EQ(RowNamed(timed.Show({}), "If/then/Product").own.exec_micros, 20);
}

TEST(Model, ShowsAFunctionsNodesUnderTheLineThatCallsIt) {
  GraphBuilder root;
  const Function product = FunctionOf(
      "Product", [](GraphBuilder& b, const Output& x) { return b.Op("MatMul", {x, x}); });
  root.AddFunction(Function::FromFunctionDef(product.ToFunctionDef()));  // which has no lines
  const Output x = Ones(root, {3, 3});
  const int line = __LINE__ + 1;
  root.Op("Product", {x});
  const ModelReport report = Model(root.graph()).Show({.view = ModelView::kCode, .select = {}});
  EXPECT_EQ(RowNamed(report, "model_test.cc:" + std::to_string(line) + ":TestBody").own.float_ops,
            54);
  EXPECT_THAT(report.warnings, IsEmpty());
}

TEST(Model, NamesACallThatItCannotEnter) {
  Graph graph;
  graph.Add({.name = "call", .op = "Again"});
  graph.Add({.name = "lost", .op = "PartitionedCall", .attrs = {{"f", FunctionRef{"Missing"}}}});
  graph.AddFunction(
      std::make_shared<Function>(Function{.signature = {.name = "Again", .is_stateful = true},
                                          .nodes = {{.name = "again", .op = "Again"}}}));
  EXPECT_THAT(Model(graph).Show(ModelOptions::FloatOperations()).warnings,
              ElementsAre(EndsWith("recursive or too large): Again x1, PartitionedCall x1")));
}

TEST(Model, InfersFromAShapeThatIsGiven) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32, {Shape{kUnknownSize, 4}});
  root.Op("Square", {root.Op("Fill", {root.Op("Shape", {x}), Ones(root, {})})});
  Model model(root.graph());
  EXPECT_THAT(model.Show(ModelOptions::FloatOperations()).warnings,
              ElementsAre(HasSubstr("(unknown shapes): Square x1"), HasSubstr("'x' [?,4]")));
  EXPECT_THAT([&] { model.SetShape("x", {2, 5}); },
              FailsWith(ErrorCode::kInvalidArgument, "cannot be [2,5]"));
  model.SetShape("x", {8, 4});
  EXPECT_EQ(model.Show({}).total().float_ops, 32);
}

TEST(ProfileContext, TracesReportsAndSavesTheChosenSteps) {
  const ScratchDirectory scratch;
  Session session(DenseGraph());
  ProfileContext context(session.graph(), {.directory = scratch / "out", .trace_steps = {1}});
  std::vector<std::int64_t> reported;
  context.AddReport(ModelOptions::TimeAndMemory(), {2});
  context.AddReport({}, {2, 3}, [&](std::int64_t step, const ModelReport& report) {
    EXPECT_EQ(report.options.step, step);
    reported.push_back(RowNamed(report, "Relu").own.run_count);
  });
  context.Run(session, RunRequest{.targets = {"init"}});
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(context.Run(session, RunRequest{.fetches = {"Relu"}})[0].values<float>()[0], 4);
  }
  EXPECT_THAT(reported, ElementsAre(1, 1));
  EXPECT_THAT(context.errors(), IsEmpty());
  EXPECT_THAT(scratch.List("out"), ElementsAre("profile_3", "scope_2.txt"));

  const Model loaded = Model::Load(scratch / "out/profile_3");
  EXPECT_THAT(loaded.steps(), ElementsAre(1, 2, 3));
  for (const ModelView view : kViews) {
    EXPECT_EQ(ToJson(loaded.Show(Everything(view))),
              ToJson(context.model().Show(Everything(view))));
  }
}

TEST(ProfileContext, KeepsARunsResultsWhenItCannotSave) {
  const ScratchDirectory scratch;
  Session session(DenseGraph());
  session.Run({.targets = {"init"}});
  ProfileContext context(session.graph(), {.directory = scratch / "out"});
  EXPECT_THAT([&] { context.AddReport({.order_by = "size"}, {0}); },
              FailsWith(ErrorCode::kInvalidArgument, "'size'"));
  std::filesystem::remove(scratch / "out");
  context.TraceNextStep();
  EXPECT_EQ(context.Run(session, RunRequest{.fetches = {"Relu"}}).size(), 1);
  EXPECT_THAT(context.errors(), ElementsAre(HasSubstr("profile_0")));
  EXPECT_THAT(context.model().steps(), ElementsAre(0));
  std::filesystem::create_directory(scratch / "out");
  context.SaveAfterNextStep();
  context.Run(session, RunRequest{});
  EXPECT_THAT(scratch.List("out"), ElementsAre("profile_1"));
}

}  // namespace
}  // namespace stepscope::test
