// How sessions plan, run and fail. tests/interop compares each op's results with TensorFlow's.
#include <future>
#include <latch>
#include <limits>
#include <random>
#include <set>
#include <thread>

#include <gmock/gmock.h>
#include <stepscope/kernel.h>
#include <stepscope/profiler.h>
#include <stepscope/session.h>

#include "tests/support/errors.h"
#include "tests/support/queries.h"
#include "tests/support/tensors.h"

namespace stepscope {
namespace {

using test::FailsWith;
using test::Values;
using testing::ElementsAre;

Node FloatOp(const std::string& name, const std::string& op,
             const std::vector<std::string>& inputs) {
  Node node{.name = name, .op = op, .attrs = {{"T", DType::kFloat32}}};
  for (const std::string& input : inputs) node.inputs.push_back(TensorName::Parse(input));
  return node;
}

// y = relu(x w), with w a variable that `init` sets to `x`.
Session MakeSession(const std::vector<Node>& extra = {}) {
  Graph graph;
  graph.Add({.name = "x",
             .op = "Placeholder",
             .attrs = {{"dtype", DType::kFloat32}, {"shape", PartialShape{Shape{-1, 2}}}}});
  graph.Add({.name = "w",
             .op = "VariableV2",
             .attrs = {{"dtype", DType::kFloat32}, {"shape", PartialShape{Shape{2, 2}}}}});
  graph.Add(FloatOp("init", "Assign", {"w", "x"}));
  graph.Add(FloatOp("product", "MatMul", {"x", "w"}));
  graph.Add(FloatOp("y", "Relu", {"product"}));
  for (const Node& node : extra) graph.Add(node);
  return Session(std::move(graph));
}

Tensor Square() { return {{2, 2}, std::vector<float>{1, -2, 3, 4}}; }

void ExpectFailure(const std::vector<Node>& extra, const std::string& fetch, ErrorCode code,
                   const std::string& cause) {
  Session session = MakeSession(extra);
  EXPECT_THAT([&] { session.Run({.feeds = {{"x", Square()}}, .fetches = {fetch}}); },
              FailsWith(code, cause));
}

TEST(Session, KeepsVariablesBetweenRunsOnAnyThread) {
  Session session = MakeSession();
  session.Run({.feeds = {{"x", Square()}}, .targets = {"init"}});
  std::vector<std::future<std::vector<Tensor>>> runs(4);
  for (auto& run : runs) {
    run = std::async(std::launch::async, [&] {
      return session.Run({.feeds = {{"x:0", Square()}}, .fetches = {"y", "product:0", "x"}});
    });
  }
  for (auto& run : runs) {
    const std::vector<Tensor> fetched = run.get();
    EXPECT_THAT(Values(fetched[0]), ElementsAre(0, 0, 15, 10));
    EXPECT_THAT(Values(fetched[1]), ElementsAre(-5, -10, 15, 10));
    EXPECT_EQ(Values(fetched[2]), Values(Square()));
  }
}

TEST(Session, AFeedCutsOffWhatItReplaces) {
  Session session = MakeSession({FloatOp("unused", "NotAnOp", {"y"})});
  EXPECT_THAT(Values(session.Run({.feeds = {{"product", Square()}}, .fetches = {"y"}})[0]),
              ElementsAre(1, 0, 3, 4));
}

TEST(Session, RunsControlInputsFirst) {
  Node read = FloatOp("read", "Identity", {"w"});
  read.control_inputs = {"init", "x"};
  Session session = MakeSession({read});
  EXPECT_EQ(Values(session.Run({.feeds = {{"x", Square()}}, .fetches = {"read"}})[0]),
            Values(Square()));
}

TEST(Session, RecordsEachOpAndFreesWhatItNoLongerNeeds) {
  Session session = MakeSession({FloatOp("z", "MatMul", {"y", "x"})});
  const RunRequest request{.feeds = {{"x", Square()}}, .fetches = {"z"}};
  session.Run({.feeds = request.feeds, .targets = {"init"}});
  session.Run(request);
  Start();
  const std::vector<Tensor> fetched = session.Run(request);
  const Trace trace = Stop();
  EXPECT_THAT(test::SpanNames(trace), ElementsAre("run", "Session.Run", "w:VariableV2",
                                                  "product:MatMul", "y:Relu", "z:MatMul"));
  EXPECT_EQ(test::ArgsAsText(trace, test::SpanNamed(trace, "z:MatMul").args),
            (test::TextArgs{{"shapes", "[2,2];[2,2]"}, {"flops", "16"}, {"bytes", "48"}}));
  ASSERT_EQ(trace.allocations.size(), 3);  // Relu works in place
  EXPECT_TRUE(trace.allocations[2].freed);
  EXPECT_EQ(trace.allocations[2].address, trace.allocations[0].address);
}

TEST(Session, ARunIsAStepUnlessOneIsOpen) {
  Session session = MakeSession();
  session.Run({});
  Start();
  {
    const Step step("mine", 0);
    session.Run({});
  }
  session.Run({});
  EXPECT_THAT(test::SpanNames(Stop()), ElementsAre("mine", "Session.Run", "run", "Session.Run"));
}

// Each op waits until the other has begun, on a thread of its own.
TEST(Session, RunsOpsAndShardsAtOnceWithFlowsBetweenThreads) {
  static std::latch ops(2);
  static std::latch shards(2);
  RegisterOp({"Meet() -> ()"}, {{[](KernelContext&) { ops.arrive_and_wait(); }}});
  RegisterOp({"MeetInShards() -> ()"}, {{[](KernelContext& kernel) {
               kernel.ParallelFor(2, 1 << 30, [](std::int64_t first, std::int64_t /*last*/) {
                 shards.arrive_and_wait();
                 if (first == 1) throw std::runtime_error("from a shard");
               });
             }}});
  GraphBuilder root;
  root.After({root.Op("Meet"), root.Op("Meet")}).Op("MeetInShards");
  Session session(root.graph(), {.inter_op_threads = 2, .intra_op_threads = 2});
  Start();
  EXPECT_THAT([&] { session.Run({.targets = {"MeetInShards"}}); },
              FailsWith(ErrorCode::kUnknown, "(MeetInShards): from a shard"));
  const Trace trace = Stop();
  EXPECT_NE(&test::TrackOf(trace, "Meet:Meet"), &test::TrackOf(trace, "Meet_1:Meet"));
  EXPECT_EQ(trace.flows.size(), 2);
}

bool KeepsSubnormals() {
  const volatile float least_normal = std::numeric_limits<float>::min();
  const volatile float half = least_normal / 2;
  return half != 0;
}

TEST(Session, FlushesSubnormalsInEveryShardAndLeavesTheCallerAlone) {
#ifndef __x86_64__
  GTEST_SKIP() << "only x86-64 flushes";
#endif
  static std::latch shards(2);
  RegisterOp({"FlushAndFail() -> ()"}, {{[](KernelContext& kernel) {
               EXPECT_FALSE(KeepsSubnormals());
               kernel.ParallelFor(2, 1 << 30, [](std::int64_t /*first*/, std::int64_t /*last*/) {
                 shards.arrive_and_wait();
                 EXPECT_FALSE(KeepsSubnormals());
               });
               throw std::runtime_error("after both shards");
             }}});
  GraphBuilder root;
  root.Op("FlushAndFail");
  Session session(root.graph(), {.inter_op_threads = 1, .intra_op_threads = 2});
  EXPECT_THAT([&] { session.Run({.targets = {"FlushAndFail"}}); },
              FailsWith(ErrorCode::kUnknown, "after both shards"));
  EXPECT_TRUE(KeepsSubnormals());
}

TEST(Session, ManyThreadsShareThePoolsTheFunctionsAndAVariable) {
  GraphBuilder root;
  root.AddFunction(test::FunctionOf("Twice", [](GraphBuilder& body, const Output& x) {
    return body.Op("Sub", {body.Op("Abs", {x}), body.Op("Neg", {x})});
  }));
  const Output ones = root.Constant(MakeLiteral<float>({40'000}, {1}));
  const GraphVariable total = root.AddVariable("total", ones);
  std::vector<Output> branches;
  branches.reserve(4);
  for (int i = 0; i < 4; ++i) branches.push_back(root.Op("Twice", {root.Op("Square", {ones})}));
  root.Op("AssignAddVariableOp", {total.handle, root.Op("AddN", branches)}, {}, "add");
  root.Initializer();
  Session session(root.graph(), {.inter_op_threads = 3, .intra_op_threads = 2});
  session.Run({.targets = {"init"}});
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 10; ++i) session.RunWithFullTrace({.targets = {"add"}});
    });
  }
  threads.clear();
  EXPECT_THAT(Values(session.Run({.fetches = {total.value.name()}})[0]),
              testing::Each(1 + (3 * 10 * 8)));
}

TEST(Session, PlacesNodesAndCopiesBetweenDevices) {
  GraphBuilder root;
  const Output x = root.OnDevice("/cpu:1").Constant(MakeLiteral<float>({1}, {2}), "x");
  root.OnDevice("/gpu:0").Op("Neg", {x}, {}, "y");
  std::string log;
  Context context({.virtual_devices = {{}, {}},
                   .log_placement = true,
                   .log = [&](std::string_view line) { log += line; }});
  Start();
  const std::vector<Tensor> fetched = Session(root.graph(), context).Run({.fetches = {"x", "y"}});
  EXPECT_THAT(test::SpanNames(Stop()), testing::Contains("CopyToDevice"));
  EXPECT_EQ((std::string{fetched[0].device().back(), fetched[1].device().back()}), "10");
  EXPECT_THAT(log, testing::HasSubstr("node 'x' (Const) is placed on " + fetched[0].device()));
  context.SetSoftPlacement(false);
  EXPECT_THAT([&] { Session(root.graph(), context).Run({.fetches = {"y"}}); },
              FailsWith(ErrorCode::kInvalidArgument, "node 'y' (Neg): no device matches"));
}

// Arguments for any op, which are mostly wrong for it.
class WildArguments {
 public:
  explicit WildArguments(unsigned seed) : random_(seed) {}

  std::int64_t Below(std::size_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::int64_t Integer() {
    constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
    constexpr std::array<std::int64_t, 6> kOdd = {-1, -2, 1 << 30, -kMost - 1, kMost, 1L << 47};
    return Below(8) == 0 ? kOdd[Below(kOdd.size())] : Below(3) + Below(2);
  }

  Tensor Input(const ArgDef& arg) {
    const bool is_index =
        arg.sets_shapes || arg.type == DType::kInt32 || arg.name.ends_with("s") != (Below(8) == 0);
    Shape shape = usual_shape_;
    if (arg.sets_shapes) shape = Below(3) == 0 ? Shape{} : Shape{usual_shape_.rank()};
    if (Below(4) == 0) shape = RandomShape();
    if (arg.name == "paddings") shape.push_back(2);
    std::vector<std::int64_t> values(ElementCount(shape));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] =
          arg.sets_shapes && i < usual_shape_.size() && Below(2) == 0 ? usual_shape_[i] : Integer();
    }
    if (arg.type == DType::kBool) return {shape, std::vector<bool>(values.begin(), values.end())};
    if (arg.type == DType::kInt32) return {shape, std::vector<int>(values.begin(), values.end())};
    if (arg.type_attr != "T" && is_index) return {shape, values};
    return {shape, std::vector<float>(values.begin(), values.end())};
  }

  AttrValue Value(const AttrDef& attr) {
    if (attr.is_list && attr.kind == AttrKind::kInt && attr.name != "explicit_paddings") {
      return AttrValue::List({1, Integer(), Integer(), 1});
    }
    if (attr.is_list ||
        (attr.kind == AttrKind::kType && attr.name != "dtype" && attr.name != "DstT"))
      return {};
    if (!attr.allowed.empty()) return attr.allowed[Below(2)];
    switch (attr.kind) {
      case AttrKind::kBool:
        return Below(2) == 0;
      case AttrKind::kInt:
        return attr.name == "N" ? AttrValue() : AttrValue(Integer());
      case AttrKind::kType:
        return DType::kFloat32;
      case AttrKind::kShape:
        return PartialShape{RandomShape()};
      case AttrKind::kString:
        return std::array{"ab,bc->ac", "...a,a...->...", "aa,a->aa", "...,->..", "a->"}[Below(5)];
      default:
        return {};
    }
  }

 private:
  Shape RandomShape() {
    Shape shape = Shape::Filled(std::array{0, 1, 1, 2, 2, 3, 4, 4}[Below(8)], 1);
    for (std::int64_t& size : shape) size = Below(3) + Below(2);
    return shape;
  }

  std::mt19937 random_;
  Shape usual_shape_ = RandomShape();
};

// The sanitizers watch this one.
TEST(Kernels, GiveAResultOrAnErrorWhateverTheirArguments) {
  Context context({.virtual_devices = {{1 << 20}}});
  std::set<std::string> ran;
  unsigned seed = 0;
  for (const OpDef* const op : ListOps()) {
    for (int round = 0; round < 150 && !op->summary.empty(); ++round) {
      WildArguments wild(++seed);
      std::vector<EagerTensor> inputs;
      Attrs attrs;
      for (const ArgDef& arg : op->inputs) {
        inputs.emplace_back(wild.Input(arg));
        if (!arg.number_attr.empty()) inputs.emplace_back(wild.Input(arg));
      }
      for (const AttrDef& attr : op->attrs) {
        if (AttrValue value = wild.Value(attr); value.kind() != AttrKind::kNone)
          attrs[attr.name] = std::move(value);
      }
      try {
        context.Execute(op->name, inputs, attrs);
        ran.insert(op->name);
      } catch (const Error& error) {
        ASSERT_NE(error.code(), ErrorCode::kInternal) << error.what();
        ASSERT_NE(error.code(), ErrorCode::kUnknown) << error.what();
      }
    }
  }
  EXPECT_GT(ran.size(), 120);
}

TEST(Session, EndlessLoopsOnAnyThreadCanBeCancelled) {
  GraphBuilder root;
  root.AddFunction(
      test::FunctionOf("Same", [](GraphBuilder& /*body*/, const Output& x) { return x; }));
  const Output one = root.Constant(MakeLiteral<float>({}, {1}));
  for (const char* const name : {"a", "b"})
    root.Op("While", {one}, {{"cond", FunctionRef{"Same"}}, {"body", FunctionRef{"Same"}}}, name);
  Session session(root.graph(), {.inter_op_threads = 2});
  int asked = 0;
  const auto second_time = [&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return ++asked == 2;
  };
  EXPECT_THAT([&] { session.Run({.fetches = {"a", "b"}, .should_cancel = second_time}); },
              FailsWith(ErrorCode::kCancelled, "the run was cancelled"));
  EXPECT_EQ(asked, 2);
}

TEST(Session, ALongChainNeedsNoStack) {
  std::vector<Node> chain = {FloatOp("0", "Identity", {"x"})};
  for (int i = 1; i <= 100'000; ++i) {
    chain.push_back(FloatOp(std::to_string(i), "Identity", {std::to_string(i - 1)}));
  }
  EXPECT_EQ(Values(MakeSession(chain).Run({.feeds = {{"x", Square()}}, .fetches = {"100000"}})[0]),
            Values(Square()));
}

TEST(Session, ErrorsNameTheNodeAndTheCause) {
  constexpr ErrorCode kBadArgument = ErrorCode::kInvalidArgument;
  ExpectFailure({}, "nope", ErrorCode::kNotFound, "the fetch 'nope' is not in the graph");
  ExpectFailure({}, "x:1", kBadArgument, "node 'x' (Placeholder)");
  ExpectFailure({}, "y:1", kBadArgument, "node 'y' (Relu) has no output 1");
  ExpectFailure({}, "y", ErrorCode::kFailedPrecondition, "node 'product' (MatMul): variable 'w'");
  ExpectFailure({FloatOp("a", "Relu", {"gone"})}, "a", ErrorCode::kNotFound,
                "node 'a' (Relu): the input 'gone'");
  ExpectFailure({FloatOp("a", "Relu", {"b"}), FloatOp("b", "Relu", {"a"})}, "a", kBadArgument,
                "node 'a' (Relu) depends on itself");
  ExpectFailure({FloatOp("a", "Merge", {"b"}), FloatOp("b", "NextIteration", {"a"})}, "a",
                ErrorCode::kUnimplemented, "Switch and Merge");
  ExpectFailure({FloatOp("a", "Zeta", {"x"}), FloatOp("b", "Cosh", {"a"})}, "b",
                ErrorCode::kUnimplemented, "Cosh (node 'b'), Zeta (node 'a')");
  ExpectFailure({FloatOp("a", "Relu", {})}, "a", kBadArgument, "it has 0 inputs");
  ExpectFailure({FloatOp("a", "Assign", {"x", "x"})}, "a", kBadArgument, "must be a variable");
  ExpectFailure({FloatOp("a", "BiasAdd", {"x", "x"})}, "a", kBadArgument, "a bias of [2,2]");
}

TEST(Session, RefusesListsAndAttributesThatWouldFillTheMemory) {
  constexpr ErrorCode kExhausted = ErrorCode::kResourceExhausted;
  const auto unpack = [](const std::string& name, const std::string& input, int count) {
    Node node = FloatOp(name, "Unpack", {input});
    node.attrs["num"] = count;
    return node;
  };
  ExpectFailure({unpack("a", "x", 9), unpack("b", "a", 1 << 20)}, "b", kExhausted,
                "node 'b' (Unpack): a graph's long lists");

  const auto call = [](const std::string& body) {
    Session(Graph::FromGraphDef(R"(
      node { name: 'call' op: 'F' attr { key: 'g' value { func { name: 'F' } } } }
      library { function {
        signature { name: 'F' is_stateful: true attr { name: 'g' type: 'func' } })" +
                                body + "}}"))
        .Run({.targets = {"call"}});
  };
  const std::string doubles = R"(
      node_def { name: 'again' op: 'F' attr { key: 'g' value { func { name: 'F'
        attr { key: 'a' value { placeholder: 'g' } }
        attr { key: 'b' value { placeholder: 'g' } } } } } })";
  EXPECT_THAT([&] { call(doubles); }, FailsWith(kExhausted, "over 64 KiB"));
  const std::string names_a_list = R"(
      node_def { name: 'a' op: 'Unpack' attr { key: 'num' value { i: 1048576 } } }
      node_def { name: 'b' op: 'F' input: 'a:output' })";
  EXPECT_THAT([&] { call(names_a_list); }, FailsWith(kExhausted, "names whole, as 'a:output'"));
}

TEST(Session, ChecksAttributes) {
  Node node = FloatOp("a", "Relu", {"x"});
  node.attrs["T"] = DType::kFloat64;
  ExpectFailure({node}, "a", ErrorCode::kInvalidArgument, "must be float64, not float32");
  node.attrs["T"] = DType::kBool;
  ExpectFailure({node}, "a", ErrorCode::kUnimplemented, "bool is not supported");
  node.attrs["T"] = true;
  ExpectFailure({node}, "a", ErrorCode::kInvalidArgument, "must be of kind type, not bool");
  node.attrs = {{"T", DType::kFloat32}, {"alpha", 0.1F}};
  ExpectFailure({node}, "a", ErrorCode::kUnimplemented, "'alpha' is not known");
  node.attrs = {};
  ExpectFailure({node}, "a", ErrorCode::kInvalidArgument, "lacks the attribute 'T'");
}

TEST(Session, ChecksFeeds) {
  Session session = MakeSession();
  const auto fails = [&](const std::map<std::string, Tensor>& feeds, const std::string& cause) {
    EXPECT_THAT([&] { session.Run({.feeds = feeds, .targets = {"init"}}); },
                FailsWith(ErrorCode::kInvalidArgument, cause));
  };
  fails({}, "it must be fed a float32 tensor of shape [?,2]");
  fails({{"x", Square().Reshaped({4})}}, "must have shape [?,2], not [4]");
  fails({{"x", Tensor({1, 2}, std::vector{1, 2})}}, "must be float32, not int32");
  fails({{"x", Square()}, {"x:0", Square()}}, "fed twice");
  fails({{"x", Tensor({1, 2}, std::vector{1.F, 2.F})}},
        "shape [1,2] does not suit variable 'w' of shape [2,2]");
}

}  // namespace
}  // namespace stepscope
