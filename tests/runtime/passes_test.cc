// What each graph pass leaves out, and that none changes a result.
#include <random>

#include <gmock/gmock.h>
#include <stepscope/profiler.h>
#include <stepscope/session.h>

#include "tests/support/errors.h"
#include "tests/support/queries.h"
#include "tests/support/tensors.h"

namespace stepscope {
namespace {

using test::Floats;
using test::Values;
using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Not;

Trace SecondRun(const Graph& graph, const RunRequest& request, const GraphPasses& passes = {}) {
  Session session(graph, {.passes = passes});
  session.Run(request);
  Start();
  session.Run(request);
  return Stop();
}

TEST(Passes, EachHasASwitchAndKeepsTheUsersNames) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32);
  const Output w = root.Op("Neg", {root.Constant(MakeLiteral<float>({2, 2}, {-1}))}, {}, "folded");
  const Output product =
      root.Op("MatMul", {root.Op("Identity", {x}, {}, "passed"), w}, {}, "product");
  root.After({root.Op("Exp", {x}, {}, "unread")}).Op("Relu", {product}, {}, "y");
  const RunRequest request{.feeds = {{"x", Floats({1, 2}).Reshaped({1, 2})}}, .fetches = {"y"}};
  const auto fused_into = [](const Trace& trace) {
    return test::ArgsAsText(trace, test::SpanNamed(trace, "y:Relu").args)["fused_into"];
  };

  const Trace all = SecondRun(root.graph(), request);
  EXPECT_THAT(test::SpanNames(all), ElementsAre("run", "Session.Run", "product:MatMul", "y:Relu"));
  EXPECT_EQ(fused_into(all), "product");
  EXPECT_EQ(fused_into(SecondRun(root.graph(), request, {.fuse = false})), "");
  for (const auto& [passes, span] :
       {std::pair<GraphPasses, std::string>{{.prune = false}, "unread:Exp"},
        {{.fold_constants = false}, "folded:Neg"},
        {{.remove_identities = false}, "passed:Identity"}}) {
    EXPECT_THAT(test::SpanNames(SecondRun(root.graph(), request, passes)), Contains(span));
  }
}

TEST(Passes, WhatIsAskedForOrLargeStillRuns) {
  GraphBuilder root;
  const Output large =
      root.Op("Exp", {root.Constant(MakeLiteral<float>({1 << 19}, {}))}, {}, "large");
  root.Op("Mul", {root.Placeholder("x", DType::kFloat32), large}, {}, "y");
  root.Op("Neg", {root.Op("Exp", {root.Constant(MakeLiteral<float>({}, {}))}, {}, "a")}, {}, "b");
  const RunRequest request{.feeds = {{"x", Floats({1})}}, .fetches = {"y"}, .targets = {"b"}};
  EXPECT_THAT(test::SpanNames(SecondRun(root.graph(), request)),
              IsSupersetOf({"large:Exp", "a:Exp", "b:Neg"}));
}

TEST(Passes, WhatIsFoldedFromAVariableFollowsIt) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32);
  const GraphVariable w = root.AddVariable("w", root.Constant(MakeLiteral<float>({1}, {2})));
  root.Op("Mul", {x, root.Op("Square", {w.value}, {}, "square")}, {}, "y");
  root.Op("AssignAddVariableOp", {w.handle, x}, {}, "add");
  Session session(root.graph());
  const RunRequest request{.feeds = {{"x", Floats({1})}}, .fetches = {"y"}};
  EXPECT_THAT([&] { session.Run(request); },
              test::FailsWith(ErrorCode::kFailedPrecondition, "'w/Read'"));
  session.Run({.targets = {"w/Assign"}});
  for (const float expected : {4.F, 9.F, 16.F}) {
    EXPECT_THAT(Values(session.Run(request)[0]), ElementsAre(expected));
    Start();
    EXPECT_THAT(Values(session.Run(request)[0]), ElementsAre(expected));
    EXPECT_THAT(test::SpanNames(Stop()), Not(Contains("square:Square")));
    session.Run({.feeds = request.feeds, .targets = {"add"}});
  }
}

// Chains of products, operands of every shape that broadcasts, and writes to a variable that only
// nodes which are left out put in order.
class RandomModel {
 public:
  explicit RandomModel(unsigned seed) : random_(seed) {
    const GraphVariable counter = root_.AddVariable("counter", Constant({}));
    tensors_.push_back(root_.Placeholder("x", DType::kFloat32, {shape_}));
    request.feeds["x"] = Tensor(Literal(shape_));
    Output last_write = tensors_[0];
    for (int i = 0; i < 25; ++i) {
      const Output x = Below(4) == 0 ? tensors_[Below(tensors_.size())] : tensors_.back();
      if (Below(12) > 0 || seed % 2 == 0) {
        tensors_.push_back(Next(x));
        continue;
      }
      const Output barrier = root_.After({last_write, x}).Op("NoOp");
      const Output read = root_.After({barrier}).Op("ReadVariableOp", {counter.handle},
                                                    {{"dtype", DType::kFloat32}});
      last_write = root_.Op("AssignVariableOp", {counter.handle, root_.Op("AddV2", {read, read})});
      tensors_.push_back(root_.Op("Mul", {root_.After({last_write}).Op("Identity", {x}), read}));
    }
    request.fetches = {tensors_.back().name(), tensors_[Below(tensors_.size())].name()};
  }

  [[nodiscard]] const Graph& graph() const { return root_.graph(); }

  RunRequest request;

 private:
  std::size_t Below(std::size_t limit) { return random_() % limit; }

  TensorLiteral Literal(const Shape& shape) {
    std::vector<float> values(ElementCount(shape));
    for (float& value : values) value = (static_cast<float>(Below(2000)) / 2000) - 0.5F;
    return MakeLiteral(shape, values);
  }

  Output Constant(const Shape& shape) { return root_.Op("Neg", {root_.Constant(Literal(shape))}); }

  Output Next(const Output& x) {
    const std::int64_t width = shape_.back();
    const Attrs window = {{"strides", AttrValue::List({1, 1, 1, 1})}, {"padding", "SAME"}};
    const std::vector<Shape> operands = {{},     {width},        {1, 1, width},
                                         shape_, {shape_[2], 1}, shape_.From(2)};
    const char* const binary = std::array{"AddV2", "Sub", "Mul"}[Below(3)];
    switch (Below(10)) {
      case 0:
        return root_.Op("Conv2D", {x, Constant({Below(2) == 0 ? 1 : 3, 1, width, width})}, window);
      case 1:
        return root_.Op("DepthwiseConv2dNative", {x, Constant({3, 2, width, 1})}, window);
      case 2:
        return root_.Op("BatchMatMulV2",
                        {x, Constant({Below(2) == 0 ? 1 : shape_[1], width, width})});
      case 3:
        return root_.Op("BiasAdd", {x, Constant({width})});
      case 4:
        return root_.Op(binary, {tensors_[Below(tensors_.size())], x});
      case 5:
      case 6:
        return root_.Op(binary, {x, Constant(operands[Below(operands.size())])});
      default:
        return root_.Op(
            std::array{"Relu", "Relu6", "LeakyRelu", "Identity", "StopGradient"}[Below(5)], {x});
    }
  }

  std::mt19937 random_;
  Shape shape_{2, 3, 5, std::array{1, 5, 19, 32}[Below(4)]};
  GraphBuilder root_;
  std::vector<Output> tensors_;
};

TEST(Passes, ChangeNoBitOfAnyResult) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const RandomModel model(seed);
    std::set<std::string> outcomes;
    for (unsigned on = 0; on < 16; ++on) {
      Session session(model.graph(),
                      {.passes = {(on & 1U) != 0, (on & 2U) != 0, (on & 4U) != 0, (on & 8U) != 0}});
      session.Run({.targets = {"counter/Assign"}});
      std::string outcome;
      for (int run = 0; run < 2; ++run) {
        for (const Tensor& fetched : session.Run(model.request)) outcome += fetched.bytes();
      }
      outcomes.insert(outcome.append(session.ReadVariables().at("counter").bytes()));
    }
    EXPECT_EQ(outcomes.size(), 1) << "with seed " << seed;
  }
}

TEST(Passes, AFusedNodeFailsInItsOwnName) {
  GraphBuilder root;
  const Output x = root.Placeholder("x", DType::kFloat32);
  const Output sum =
      root.Op("BiasAdd", {root.Op("MatMul", {x, x}), root.Placeholder("b", DType::kFloat32)});
  root.Op("Sigmoid", {root.Op("Tanh", {sum})}, {}, "y");
  Session session(root.graph());
  RunRequest request{.feeds = {{"x", Floats({1, 0, 0, 1}).Reshaped({2, 2})}, {"b", Floats({-1})}},
                     .fetches = {"y"}};
  EXPECT_THAT([&] { session.Run(request); },
              test::FailsWith(ErrorCode::kInvalidArgument, "node 'BiasAdd' (BiasAdd): cannot add"));
  request.feeds["b"] = Floats({-1, 30});
  EXPECT_THAT(
      Values(session.Run(request)[0]),
      testing::Pointwise(testing::FloatNear(1e-5), {0.5F, 0.731059F, 0.318300F, 0.731059F}));
}

}  // namespace
}  // namespace stepscope
