// Inputs that are wrong, damaged, odd or very deep.
#include <random>

#include <gmock/gmock.h>
#include <stepscope/export.h>

#include "tests/model/support.h"
#include "tests/support/errors.h"

namespace stepscope::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string OpLogOf(const std::string& node, std::int64_t flops, bool by_tensorflow) {
  std::string bytes;
  protozero::pbf_writer log(bytes);
  if (by_tensorflow) protozero::pbf_writer(log, 2).add_string(2, "none");
  protozero::pbf_writer entry(log, 1);
  entry.add_string(1, node);
  entry.add_int64(2, flops);
  entry.add_string(3, "mine");
  entry.commit();
  return bytes;
}

void WriteEverything(const Model& model) {
  for (const ModelView view : {ModelView::kScope, ModelView::kOp, ModelView::kGraph}) {
    const ModelReport report = model.Show(Everything(view));
    for (const std::string& output :
         {ToText(report), ToJson(report), ToProto(report), ToPprof(report)}) {
      EXPECT_NE(output, "");
    }
  }
  EXPECT_THAT(ToText(model.Advise()), HasSubstr("OperationChecker"));
  if (!model.steps().empty()) Serialize(model.Timeline(), TraceFormat::kChromeJson);
}

TEST(ModelInputs, ARefusedStepChangesNothing) {
  Model model(DenseGraph());
  model.AddStep(0, MetadataOf({{"Relu", 5}}));
  const std::string before = model.ToProfile();
  EXPECT_THAT([&] { model.AddStep(1, MetadataOf({{"Relu", 1}, {"a", 1}, {"b", 1}})); },
              FailsWith(ErrorCode::kInvalidArgument, "from another graph: 2 of its 3 nodes"));
  EXPECT_THAT([&] { model.AddStep(0, MetadataOf({{"Relu", 1}})); },
              FailsWith(ErrorCode::kAlreadyExists, "step 0"));
  EXPECT_THAT([&] { model.AddStep(1, ""); }, FailsWith(ErrorCode::kInvalidArgument, "FULL_TRACE"));
  EXPECT_THAT([&] { model.AddStep(1, MetadataOf({{"Relu", 1}}).substr(0, 30)); },
              FailsWith(ErrorCode::kInvalidArgument, "cut short"));
  EXPECT_THAT([&] { model.AddOpLog(OpLogOf("a", 1, false)); },
              FailsWith(ErrorCode::kInvalidArgument, "from another graph"));
  EXPECT_EQ(model.ToProfile(), before);
}

TEST(ModelInputs, WhatWeakensARunIsSaid) {
  Model model(DenseGraph());
  model.AddStep(0, MetadataOf({{"Relu", 5, 0, "/job:a/device:GPU:0"},
                               {"dense/MatMul", 5, 0, "/job:a/device:CPU:0", 0},
                               {"stranger", 1}}));
  const auto warned =
      ElementsAre(HasSubstr("may be from another graph"), HasSubstr("no start time"),
                  HasSubstr("kernels were not recorded"));
  EXPECT_THAT(model.Show({}).warnings, warned);
  EXPECT_THAT(Model::FromProfile(model.ToProfile()).Show({}).warnings, warned);
}

TEST(ModelInputs, AnOpLogAddsToTheFormulasUnlessTensorFlowWroteIt) {
  Model added(DenseGraph());
  added.AddOpLog(OpLogOf("Relu", 6, false));
  EXPECT_EQ(added.Show({}).total().float_ops, 54);
  EXPECT_EQ(added.Show({.account_type_regexes = {"mine"}}).total().float_ops, 6);
  Model replaced(DenseGraph());
  replaced.AddOpLog(OpLogOf("Relu", 6, true));
  const ModelReport report = replaced.Show(ModelOptions::FloatOperations());
  EXPECT_EQ(report.total().float_ops, 6);
  EXPECT_THAT(report.warnings, ElementsAre("FLOPs not counted (not in the op log): MatMul x1"));
}

TEST(ModelInputs, TheOpLogOfALargerGraphIsTakenWithAWarning) {
  Graph graph;
  graph.Add({.name = "kept", .op = "Mine"});
  Model model(graph);
  model.AddOpLog(OpLogOf("kept", 6, false) + OpLogOf("cut", 1, false) + OpLogOf("off", 1, false));
  const ModelReport report = model.Show(ModelOptions::FloatOperations());
  EXPECT_EQ(report.total().float_ops, 6);
  EXPECT_THAT(report.warnings, ElementsAre("the op log may be from another graph: 2 of its 3 "
                                           "nodes, such as 'cut', are not in the graph"));
}

TEST(ModelInputs, OptionsAreSetByName) {
  ModelOptions options;
  options.Set("show_name_regexes", R"(a\d{1,2}, [b,c])");
  EXPECT_THAT(options.show_name_regexes, ElementsAre(R"(a\d{1,2})", "[b,c]"));
  EXPECT_THAT([&] { options.Set("min_size", "1"); },
              FailsWith(ErrorCode::kInvalidArgument, "there is no option 'min_size'"));
  EXPECT_THAT([&] { options.Set("show_name_regexes", "("); },
              FailsWith(ErrorCode::kInvalidArgument, "not a regular expression"));
  EXPECT_EQ(options.show_name_regexes.size(), 2);
}

TEST(ModelInputs, ALongChainThatLoopsIsWalkedWithoutRecursion) {
  constexpr std::size_t kLength = 100'000;
  Graph graph;
  for (std::size_t i = 0; i < kLength; ++i) {
    graph.Add(
        {.name = std::to_string(i), .op = "Op", .inputs = {{std::to_string((i + 1) % kLength)}}});
  }
  const Model model(std::move(graph));
  const ModelReport report =
      model.Show({.view = ModelView::kGraph, .select = {}, .max_depth = 1'000'000});
  EXPECT_EQ(report.rows.back().depth, kLength);
  EXPECT_THAT(ToText(report), testing::EndsWith("\n[depth 100000] 99999 ()\n"));
  EXPECT_GT(ToJson(report).size(), kLength);
  EXPECT_GT(ToProto(report).size(), kLength);
}

TEST(ModelInputs, ADeepScopeIsCutWithAWarning) {
  std::string name = "a";
  for (int i = 0; i < 100'000; ++i) name += "/a";
  Graph graph;
  graph.Add({.name = name, .op = "VariableV2", .attrs = {{"shape", PartialShape{Shape{7}}}}});
  const ModelReport report = Model(graph).Show({.select = {"params"}});
  EXPECT_EQ(report.rows.size(), 100);
  EXPECT_EQ(report.total().parameters, 7);
  EXPECT_THAT(report.warnings, Contains(HasSubstr("max_depth 100")));
}

TEST(ModelInputs, ShapesAndListsThatWouldFillTheMemoryStayUnknown) {
  const auto shape_after = [](const Shape& shape, const std::vector<Node>& nodes) {
    Graph graph;
    graph.Add({.name = "x",
               .op = "Placeholder",
               .attrs = {{"dtype", DType::kFloat32}, {"shape", PartialShape{shape}}}});
    for (const Node& node : nodes) graph.Add(node);
    graph.Add({.name = "square",
               .op = "Square",
               .inputs = {{"last"}},
               .attrs = {{"T", DType::kFloat32}}});
    return RowNamed(Model(graph).Show({}), "square").nodes.at(0).input_shapes.at(0);
  };
  const Node gather{.name = "last",
                    .op = "Gather",
                    .inputs = {{"x"}, {"x"}},
                    .attrs = {{"Tparams", DType::kFloat32}, {"Tindices", DType::kInt32}}};
  EXPECT_EQ(shape_after(Shape::Filled(127, 1), {gather}).size(), 253);
  EXPECT_EQ(shape_after(Shape::Filled(128, 1), {gather}).size(), 0);

  const auto unpack = [](const std::string& name, int count) {
    return Node{.name = name,
                .op = "Unpack",
                .inputs = {{"x"}},
                .attrs = {{"T", DType::kFloat32}, {"num", count}}};
  };
  EXPECT_EQ(shape_after({-1, 3}, {unpack("first", 9), unpack("last", 9)}), Shape{3});
  EXPECT_EQ(shape_after({-1, 3}, {unpack("first", 9), unpack("last", 1 << 20)}), Shape{});
}

TEST(ModelInputs, ACallIsNotEnteredIfItsNodesNamesWouldFillTheMemory) {
  Function function{.signature = {.name = "F"}};
  for (int i = 0; i < 1000; ++i) {
    function.nodes.push_back({.name = std::to_string(i), .op = "NoOp"});
    function.control_results[std::to_string(i)] = std::to_string(i);
  }
  Graph graph;
  graph.AddFunction(std::make_shared<Function>(function));
  graph.Add({.name = std::string(1 << 20, 'a'), .op = "F"});
  EXPECT_THAT(Model(graph).Show({.view = ModelView::kOp, .select = {"float_ops"}}).warnings,
              ElementsAre(HasSubstr("too large): F x1")));
}

TEST(ModelInputs, AFilterThatIsDeclaredWithTooFewAxesIsNotCounted) {
  const auto declared = [](const Shape& shape) { return AttrValue::List({PartialShape{shape}}); };
  Graph graph;
  graph.Add({.name = "x", .op = "Const", .attrs = {{"_output_shapes", declared({1, 4, 4, 1})}}});
  graph.Add({.name = "w", .op = "Const", .attrs = {{"_output_shapes", declared({3, 3})}}});
  graph.Add({.name = "y",
             .op = "Conv2D",
             .inputs = {{"x"}, {"w"}},
             .attrs = {{"T", DType::kFloat32},
                       {"strides", AttrValue::List({1, 1, 1, 1})},
                       {"padding", "SAME"},
                       {"_output_shapes", declared({1, 4, 4, 1})}}});
  EXPECT_THAT(Model(graph).Show(ModelOptions::FloatOperations()).warnings,
              ElementsAre("FLOPs not counted (unknown shapes): Conv2D x1"));
}

TEST(ModelInputs, NamesStayTextAndSumsDoNotWrap) {
  const PartialShape huge{Shape{std::int64_t{1} << 40, std::int64_t{1} << 40}};
  Graph graph;
  graph.Add({.name = "a\x1b[2J\"", .op = "VariableV2", .attrs = {{"shape", huge}}});
  graph.Add({.name = "b", .op = "VariableV2", .attrs = {{"shape", huge}}});
  const ModelReport report = Model(graph).Show(Everything(ModelView::kScope));
  EXPECT_EQ(report.total().parameters, INT64_MAX);
  EXPECT_THAT(ToText(report), Not(HasSubstr("\x1b")));
  EXPECT_THAT(ToJson(report), HasSubstr(R"(a\u001b[2J\")"));
}

TEST(ModelInputs, EveryViewOfARandomGraphHasTheSameTotalsAlsoOnceSaved) {
  std::mt19937 random(1);
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  for (int round = 0; round < 30; ++round) {
    GraphBuilder root;
    std::vector<Output> outputs = {root.Placeholder("x", DType::kFloat32, {Shape{3, 3}})};
    std::vector<NodeRun> runs;
    const auto any = [&] { return outputs[random() % outputs.size()]; };
    for (int i = 0; i < 20; ++i) {
      const std::string name = "s" + std::to_string(random() % 3) + (random() % 2 == 0 ? "" : "/t");
      outputs.push_back(root.Op(random() % 2 == 0 ? "MatMul" : "Add", {any(), any()}, {}, name));
      runs.push_back({any().node().name, below(9), below(99)});
    }
    Model model(root.graph());
    model.AddStep(0, MetadataOf(runs));
    const Model loaded = Model::FromProfile(model.ToProfile());
    const ModelFigures expected = model.Show({.view = ModelView::kOp}).total();
    for (const ModelView view : kViews) {
      ModelFigures total = model.Show({.view = view}).total();
      total.definition_count = expected.definition_count;  // scopes count as definitions
      EXPECT_EQ(total, expected) << round;
      EXPECT_EQ(ToText(loaded.Show(Everything(view))), ToText(model.Show(Everything(view))));
    }
  }
}

TEST(ModelInputs, DamagedBytesGiveAReportOrAnError) {
  const Graph graph = DenseGraph();
  const std::string run = MetadataOf({{"dense/MatMul", 2, 10}, {"Relu", 3, 4}});
  Model whole(graph);
  whole.AddStep(0, run);
  std::mt19937 random(2);
  const auto damaged = [&](std::string bytes) {
    bytes[random() % bytes.size()] = static_cast<char>(random());
    return bytes;
  };
  int refused = 0;
  constexpr int kRounds = 300;
  for (int round = 0; round < kRounds; ++round) {
    try {
      Model model = round % 3 == 0   ? Model::FromProfile(damaged(whole.ToProfile()))
                    : round % 3 == 1 ? Model(Graph::FromGraphDef(damaged(graph.ToGraphDef())))
                                     : Model(graph);
      model.AddStep(7, round % 3 == 2 ? damaged(run) : run);
      WriteEverything(model);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kRounds);
}

}  // namespace
}  // namespace stepscope::test
