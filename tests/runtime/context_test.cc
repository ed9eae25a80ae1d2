// The eager context. tests/interop reads its RunMetadata with TensorFlow's own tools.
#include <malloc.h>

#include <future>
#include <latch>
#include <thread>
#include <valarray>

#include <gmock/gmock.h>
#include <stepscope/context.h>
#include <stepscope/kernel.h>
#include <stepscope/monitoring.h>
#include <stepscope/profiler.h>
#include <stepscope/session.h>

#include "tests/support/errors.h"
#include "tests/support/queries.h"
#include "tests/support/sanitizers.h"
#include "tests/support/tensors.h"

namespace stepscope {
namespace {

using test::FailsWith;
using test::Floats;
using test::Values;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

EagerTensor Zeros(Context& context, int count) {
  return context.Execute("Fill", {Tensor({1}, std::vector{count}), Tensor::Scalar(0.0F)})[0];
}

Function Square(const std::string& name) {
  return test::FunctionOf(
      name, [](GraphBuilder& body, const Output& x) { return body.Op("Mul", {x, x}); });
}

TEST(Eager, RunsOpsAndLeavesTheirInputsAlone) {
  Context context;
  const std::vector<EagerTensor> sum =
      context.Execute("AddV2", {Floats({1, -2}), Tensor::Scalar(1.0F)});
  EXPECT_THAT(Values(context.Execute("Neg", sum)), ElementsAre(-2, 1));
  EXPECT_THAT(Values(sum), ElementsAre(2, -1));
  EXPECT_THAT(Values(context.Execute("LeakyRelu", sum, {{"alpha", 3.0}})), ElementsAre(2, -3));
  EXPECT_THAT(Values(context.Execute("LeakyRelu", sum, {{"alpha", 4.0}})), ElementsAre(2, -4));
  EXPECT_EQ(context.Execute("Unpack", sum, {{"num", 2}}).size(), 2);
  EXPECT_THAT([&] { context.Execute("Nope"); }, FailsWith(ErrorCode::kNotFound, "'Nope'"));
  EXPECT_THAT([&] { context.Execute("MatMul", {sum[0], sum[0]}); },
              FailsWith(kInvalid, "op 'MatMul': its input 'a' must have rank 2"));
  EXPECT_THAT([&] { context.Execute("Assign", {sum[0], sum[0]}); },
              FailsWith(ErrorCode::kUnimplemented, "VarHandleOp"));
}

TEST(Eager, AHandleReportsItsVariableAndReadsNeverChange) {
  Context context;
  const Attrs declared = {{"dtype", DType::kFloat32}, {"shape", PartialShape{Shape{2}}}};
  const EagerTensor handle = context.Execute("VarHandleOp", {}, declared)[0];
  const EagerTensor other = context.Execute("VarHandleOp", {}, declared)[0];
  const auto read = [&](const EagerTensor& which, DType dtype = DType::kFloat32) {
    return context.Execute("ReadVariableOp", {which}, {{"dtype", dtype}});
  };
  EXPECT_EQ(handle.Get().variable().dtype, DType::kFloat32);
  EXPECT_EQ(ToString(handle.Get().variable().shape), "[2]");
  context.Execute("AssignVariableOp", {handle, Floats({1, 2})});
  const std::vector<EagerTensor> before = read(handle);
  context.Execute("AssignAddVariableOp", {handle, Floats({10, 10})});
  EXPECT_THAT(Values(before), ElementsAre(1, 2));
  EXPECT_THAT(Values(read(handle)), ElementsAre(11, 12));
  EXPECT_THAT([&] { read(other); }, FailsWith(ErrorCode::kFailedPrecondition, "no value yet"));
  EXPECT_THAT([&] { read(handle, DType::kInt32); }, FailsWith(kInvalid, "is float32, not int32"));
  EXPECT_THAT([&] { context.Execute("AssignAddVariableOp", {handle, Floats({1})}); },
              FailsWith(kInvalid, "shape [1] does not suit"));
}

TEST(Eager, FunctionsComeAndGo) {
  Context context;
  context.AddFunction(Square("F"));
  context.AddFunction(Square("F"));
  EXPECT_THAT(Values(context.Execute("F", {Floats({3})})), ElementsAre(9));
  EXPECT_THAT(Values(context.Execute("PartitionedCall", {Floats({4})}, {{"f", FunctionRef{"F"}}})),
              ElementsAre(16));
  const Function negate = test::FunctionOf(
      "F", [](GraphBuilder& body, const Output& x) { return body.Op("Neg", {x}); });
  EXPECT_THAT([&] { context.AddFunction(negate); }, FailsWith(ErrorCode::kAlreadyExists, "'F'"));
  EXPECT_THAT([&] { context.AddFunction(Square("Mul")); },
              FailsWith(ErrorCode::kAlreadyExists, "an op's name"));
  context.RemoveFunction("F");
  EXPECT_FALSE(context.HasFunction("F"));
  EXPECT_THAT([&] { context.Execute("F", {Floats({3})}); }, FailsWith(ErrorCode::kNotFound, "'F'"));
  context.AddFunction(negate);
  EXPECT_THAT(Values(context.Execute("F", {Floats({3})})), ElementsAre(-3));
}

TEST(Eager, AFunctionsAttributesReachItsBody) {
  Context context;
  context.AddFunction(Function::FromFunctionDef(R"(
    signature { name: "Total" input_arg { name: "xs" type_attr: "T" number_attr: "N" }
                output_arg { name: "y" type_attr: "T" }
                attr { name: "T" type: "type" } attr { name: "N" type: "int" } }
    node_def { name: "add" op: "AddN" input: "xs" attr { key: "T" value { placeholder: "T" } }
               attr { key: "N" value { placeholder: "N" } } }
    ret { key: "y" value: "add:sum:0" })"));
  EXPECT_THAT(Values(context.Execute("Total", {Floats({1}), Floats({2}), Floats({4})})),
              ElementsAre(7));
  EXPECT_EQ(
      context.Execute("Total", {Tensor::Scalar(2), Tensor::Scalar(3)})[0].Get().values<int>()[0],
      5);
}

TEST(Eager, LoopsRunAndEndlessRecursionIsRefused) {
  Context context;
  context.AddFunction(Square("Squared"));
  context.AddFunction(test::FunctionOf("Small", [](GraphBuilder& body, const Output& x) {
    return body.Op("Less", {x, body.Constant(MakeLiteral<float>({}, {100}))});
  }));
  const Attrs loop = {{"cond", FunctionRef{"Small"}}, {"body", FunctionRef{"Squared"}}};
  EXPECT_THAT(Values(context.Execute("While", {Tensor::Scalar(2.0F)}, loop)), ElementsAre(256));
  EXPECT_THAT([&] { context.Execute("While", {Tensor::Scalar(2)}, loop); },
              FailsWith(kInvalid, "must be float32, not int32"));

  context.AddFunction(Function::FromFunctionDef(R"(
    signature { name: "Again" is_stateful: true } node_def { name: "call" op: "Again" })"));
  EXPECT_THAT([&] { context.Execute("Again"); },
              FailsWith(ErrorCode::kResourceExhausted, "200 deep"));
}

TEST(Eager, TheSeedMakesDrawsRepeatable) {
  Context context;
  const auto draw = [&] {
    return Values(context.Execute("RandomUniform", {Tensor({1}, std::vector{4})},
                                  {{"dtype", DType::kFloat32}}));
  };
  context.SetSeed(0);
  const std::vector first = {draw(), draw()};
  EXPECT_NE(first[0], first[1]);
  context.SetSeed(0);
  EXPECT_EQ((std::vector{draw(), draw()}), first);
  for (const std::optional<std::int64_t> seed : {std::optional<std::int64_t>(1), {}}) {
    context.SetSeed(seed);
    EXPECT_NE(draw(), first[0]);
  }
}

TEST(Eager, CallbacksFollowEachOpUntilRemoved) {
  for (const ExecutionMode mode : {ExecutionMode::kSync, ExecutionMode::kAsync}) {
    Context context({.mode = mode});
    context.AddFunction(Square("F"));
    std::vector<std::string> seen;
    const std::uint64_t id = context.AddOpCallback([&](const ExecutedOp& op) {
      const auto change =
          static_cast<int>(Values(context.Execute("Sub", {op.outputs[0], op.inputs[0]}))[0]);
      seen.push_back(op.node->op().name + " " + std::to_string(change));
    });
    context.Execute("F", context.Execute("Neg", {Floats({3})}));
    context.Wait();
    context.RemoveOpCallback(id);
    context.Execute("Neg", {Floats({3})});
    context.Wait();
    EXPECT_THAT(seen, ElementsAre("Neg -6", "F 12"));
  }
}

TEST(Eager, AUsersOpIsListedAndRuns) {
  const auto scale = [](KernelContext& kernel) {
    float* out = kernel.AllocateOutput<float>(0).data();
    for (const float x : kernel.input(0).values<float>()) *out++ = x * kernel.Attr("by").AsFloat();
  };
  RegisterOp({"Scale(x: T) -> (y: T) where by: float = 2", "Scales.", UnchangedShape},
             {{scale, "T", {DType::kFloat32}}});
  RegisterOp({"Forgetful() -> (y: float32)"}, {{[](KernelContext&) {}}});
  Context context;
  EXPECT_THAT(Values(context.Execute("Scale", {Floats({1, 2})})), ElementsAre(2, 4));
  EXPECT_THAT([&] { context.Execute("Scale", {Tensor::Scalar(1)}); },
              FailsWith(ErrorCode::kUnimplemented, "int32 is not supported"));
  EXPECT_THAT([&] { context.Execute("Forgetful"); }, FailsWith(ErrorCode::kInternal, "output 'y'"));
  EXPECT_THAT(SerializeOpList(), HasSubstr("Scales."));
  EXPECT_THAT(SerializeKernelList("Scale"), HasSubstr("Scale"));
  EXPECT_THAT([&] { RegisterOp({"Other(x: T) -> ()"}, {{scale, "U", {DType::kBool}}}); },
              FailsWith(kInvalid, "'U'"));
}

TEST(Async, ReturnsBeforeTheOpRunsAndOnlyOnItsThread) {
  static std::latch gate(1);
  RegisterOp({"Gate(x: T) -> (y: T)"}, {{[](KernelContext& kernel) {
               gate.wait();
               kernel.SetOutput(0, kernel.input(0));
             }}});
  Context context;
  context.SetMode(ExecutionMode::kAsync);
  Start();
  const std::vector<EagerTensor> y = context.Execute("Neg", context.Execute("Gate", {Floats({1})}));
  EXPECT_FALSE(y[0].ready());
  EXPECT_EQ(y[0].dtype(), DType::kFloat32);
  auto other = std::async(std::launch::async, [&] {
    EXPECT_EQ(context.mode(), ExecutionMode::kSync);
    gate.count_down();
    return Values(context.Execute("Square", y));
  });
  EXPECT_THAT(other.get(), ElementsAre(1));
  context.Wait();
  const Trace trace = Stop();
  EXPECT_EQ(trace.flows.size(), 2);
  EXPECT_NE(&test::TrackOf(trace, "Neg:Neg"), &test::TrackOf(trace, "Context.Enqueue"));
}

TEST(Async, WaitsWhileItsQueueIsFull) {
  static std::latch gate(1);
  RegisterOp({"Hold(x: T) -> (y: T)"}, {{[](KernelContext& kernel) {
               gate.wait();
               kernel.SetOutput(0, kernel.input(0));
             }}});
  Context context({.mode = ExecutionMode::kAsync});
  for (int i = 0; i < 4096; ++i) context.Execute("Hold", {Floats({1})});
  const std::jthread opener([] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    gate.count_down();
  });
  context.Execute("Neg", {Floats({1})});
  EXPECT_TRUE(gate.try_wait());
}

TEST(Async, AnErrorSticksUntilItIsCleared) {
  Context context({.mode = ExecutionMode::kAsync});
  const auto failed = FailsWith(kInvalid, "op 'AddV2': shapes [2] and [3]");
  const EagerTensor good = context.Execute("Neg", {Floats({1})})[0];
  const EagerTensor bad = context.Execute("AddV2", {Floats({1, 2}), Floats({1, 2, 3})})[0];
  EXPECT_THAT([&] { Values(context.Execute("Neg", {good})); }, failed);
  EXPECT_THAT([&] { context.Wait(); }, failed);
  EXPECT_THAT([&] { context.Execute("Neg", {good}); }, failed);
  context.ClearError();
  context.Wait();
  EXPECT_THAT(Values(context.Execute("Neg", {good})), ElementsAre(1));
  EXPECT_THAT([&] { (void)bad.Get(); }, failed);
}

TEST(Async, ThreadsAndContextsMayEndInEitherOrder) {
  auto context = std::make_unique<Context>(ContextOptions{.mode = ExecutionMode::kAsync});
  const auto count = [&] {
    EagerTensor total = Floats({0});
    for (int i = 0; i < 300; ++i) total = context->Execute("AddV2", {total, Floats({1})})[0];
    return total;
  };
  auto theirs = std::async(std::launch::async, count);
  const std::vector totals = {count(), theirs.get()};
  context.reset();
  for (const EagerTensor& total : totals) EXPECT_THAT(Values(total.Get()), ElementsAre(300));
}

TEST(Devices, ScopesNestAndTakePartialNames) {
  Context context({.virtual_devices = {{}, {}}, .inter_op_threads = 3, .intra_op_threads = 5});
  EXPECT_EQ(Context::PhysicalDevices().at(0).name, "/physical_device:CPU:0");
  EXPECT_EQ(context.LogicalDevices().at(1).name, "/job:localhost/replica:0/task:0/device:CPU:1");
  EXPECT_EQ(std::pair(context.inter_op_threads(), context.intra_op_threads()), std::pair(3, 5));
  const auto under = [&](std::string_view name) {
    const DeviceScope scope(context, name);
    return Zeros(context, 1).Get().device().back();
  };
  for (const char* name : {"CPU:1", "/cpu:1", "/device:CPU:1", "/job:localhost/task:0/cpu:1"})
    EXPECT_EQ(under(name), '1');
  EXPECT_EQ(under("GPU:1"), '0');
  {
    const DeviceScope outer(context, "CPU:1");
    EXPECT_EQ((std::string{under("/job:localhost"), under("CPU"), under("CPU:0"), under("")}),
              "1100");
  }
  EXPECT_THAT(context.device(), EndsWith("CPU:0"));
  context.SetSoftPlacement(false);
  EXPECT_THAT([&] { under("GPU:0"); }, FailsWith(kInvalid, "no device matches '/device:GPU:0'"));
  EXPECT_THAT([&] { under("CPU:x"); }, FailsWith(kInvalid, "not a device's name"));
}

TEST(Devices, ThePolicyDecidesWhetherInputsAreCopied) {
  std::vector<std::string> log;
  Context context(
      {.virtual_devices = {{}, {}}, .log = [&](std::string_view line) { log.emplace_back(line); }});
  const Tensor real = context.CopyToDevice(Floats({1}), "CPU:1");
  const Tensor integer = context.CopyToDevice(Tensor::Scalar(1), "CPU:1");
  const auto under = [&](PlacementPolicy policy, const Tensor& input) {
    context.SetPlacementPolicy(policy);
    return context.Execute("Identity", {input})[0].Get();
  };
  const auto refused = FailsWith(kInvalid, "is on CPU:1, and it runs on CPU:0");
  EXPECT_THAT([&] { under(PlacementPolicy::kExplicit, integer); }, refused);
  EXPECT_THAT([&] { under(PlacementPolicy::kSilentForInt32, real); }, refused);
  EXPECT_THAT(under(PlacementPolicy::kSilentForInt32, integer).device(), EndsWith("CPU:0"));
  Start();
  const Tensor copy = under(PlacementPolicy::kSilent, real);
  const Trace trace = Stop();
  EXPECT_NE(copy.data(), real.data());
  EXPECT_THAT(Values(copy), ElementsAre(1));
  EXPECT_THAT(test::SpanNames(trace), ElementsAre("CopyToDevice", "Identity:Identity"));
  EXPECT_THAT(log, ElementsAre());
  context.SetLogPlacement(true);
  under(PlacementPolicy::kWarn, real);
  EXPECT_THAT(log, ElementsAre(HasSubstr("op 'Identity' runs on /job:"), HasSubstr("is copied")));
}

TEST(Devices, ALimitNamesTheLargestHolders) {
  Context context({.virtual_devices = {{1000}, {}}});
  const EagerTensor large = Zeros(context, 150);
  const std::vector<EagerTensor> small = context.Execute("Neg", {Floats({1})});
  EXPECT_EQ(context.LogicalDevices()[0].bytes_in_use, 604);
  EXPECT_THAT([&] { context.Execute("Neg", {large}); },
              FailsWith(ErrorCode::kResourceExhausted,
                        "cannot allocate 600 bytes on CPU:0, which has 604 of 1000 in use; the "
                        "largest holders are 'Fill' (600 bytes), 'Neg' (4 bytes)"));
  const DeviceScope roomy(context, "CPU:1");
  EXPECT_EQ(Values(context.Execute("Neg", {large})).size(), 150);
}

TEST(Devices, AreAtMost1024) {
  ContextOptions options;
  options.virtual_devices.resize(1024);
  EXPECT_EQ(Context(options).LogicalDevices().size(), 1024);
  options.virtual_devices.emplace_back();
  EXPECT_THAT([&] { const Context context(options); }, FailsWith(kInvalid, "1024"));
}

TEST(Devices, KeepOnlySoMuchFreedMemory) {
  if (test::kAddressSanitizer) GTEST_SKIP() << "its allocator does not answer mallinfo2";
  const auto held_mib = [] { return (mallinfo2().uordblks + mallinfo2().hblkhd) >> 20U; };
  Context context;
  const std::size_t before = held_mib();
  std::vector<EagerTensor> tensors;
  while (tensors.size() < 48) tensors.push_back(Zeros(context, 1 << 20));
  tensors.clear();
  EXPECT_EQ(context.LogicalDevices()[0].bytes_in_use, 0);
  EXPECT_NEAR(static_cast<double>(held_mib() - before), 128, 2);
}

TEST(MemoryTrace, HasEachAllocationAndWhatWasLiveAtThePeak) {
  Context context;
  const auto off = FailsWith(ErrorCode::kFailedPrecondition, "EnableMemoryTrace");
  EXPECT_THAT([&] { (void)context.ReadMemoryTrace(); }, off);
  const EagerTensor earlier = Zeros(context, 10);
  context.EnableMemoryTrace(3);
  context.Execute("ConcatV2", {earlier, earlier, Tensor::Scalar(0)});
  const std::vector<EagerTensor> later = context.Execute("Neg", {earlier});
  Zeros(context, 1);
  EXPECT_EQ(context.ReadMemoryTrace()[0].events.size(), 3);

  const MemoryTrace trace = context.FlushMemoryTrace()[0];
  using testing::_;
  using testing::FieldsAre;
  EXPECT_THAT(trace.events, ElementsAre(FieldsAre(_, "ConcatV2", 80, 120, 120),
                                        FieldsAre(_, "ConcatV2", -80, 40, 120),
                                        FieldsAre(_, "Neg", 40, 80, 120)));
  EXPECT_THAT(trace.live_at_peak, ElementsAre(FieldsAre("ConcatV2", 80), FieldsAre("Fill", 40)));
  EXPECT_EQ(trace.dropped_events, 2);
  EXPECT_EQ(context.ReadMemoryTrace()[0].events.size(), 0);
  EXPECT_EQ(context.ReadMemoryTrace()[0].peak_bytes, 80);
  context.DisableMemoryTrace();
  EXPECT_THAT([&] { context.FlushMemoryTrace(); }, off);
}

TEST(RunMetadata, IsCollectedOnlyWhileEnabled) {
  Context context;
  Zeros(context, 1);
  context.EnableRunMetadata();
  context.Execute("Neg", {Floats({1})});
  EXPECT_THAT(context.ExportRunMetadata(),
              testing::AllOf(HasSubstr("Neg"), testing::Not(HasSubstr("Fill"))));
  EXPECT_EQ(context.ExportRunMetadata(), "");
  context.DisableRunMetadata();
  EXPECT_THAT([&] { context.ExportRunMetadata(); },
              FailsWith(ErrorCode::kFailedPrecondition, "EnableRunMetadata"));
}

TEST(RunMetadata, CountsTheOpsThatItHasNoRoomFor) {
  Context context;
  const std::vector<EagerTensor> inputs = {Floats({1})};
  context.EnableRunMetadata();
  for (int i = 0; i < 500'003; ++i) context.Execute("Neg", inputs);
  const std::string bytes = context.ExportRunMetadata();
  EXPECT_THAT(bytes.substr(bytes.rfind("_later_ops") - 2),
              testing::ContainsRegex("^[^0-9]3_later"));
}

// A counter's or gauge's value, or a sampler's number of samples.
std::int64_t Metric(const std::string& name, const std::vector<std::string>& labels) {
  for (const MetricSnapshot& metric : CollectMetrics()) {
    for (const MetricSnapshot::Series& series : metric.series) {
      if (metric.name != "/stepscope/runtime/" + name || series.labels != labels) continue;
      const auto* const samples = std::get_if<Histogram>(&series.value);
      return samples == nullptr ? std::get<std::int64_t>(series.value)
                                : static_cast<std::int64_t>(samples->num);
    }
  }
  return 0;
}

TEST(Metrics, CountContextsOpsRunsWaitsAndBytes) {
  const auto read = [] {
    return std::valarray{Metric("contexts_created", {}), Metric("ops", {"Fill"}),
                         Metric("runs", {"ok"}), Metric("queue_delay_seconds", {"async"}),
                         Metric("allocator_bytes", {"CPU:0"})};
  };
  const std::valarray before = read();
  Context context({.mode = ExecutionMode::kAsync});
  Zeros(context, 3);
  const EagerTensor kept = Zeros(context, 5);
  context.Wait();
  Session(Graph(), context).Run({});
  const std::valarray<std::int64_t> change = read() - before;
  EXPECT_THAT(std::vector(std::begin(change), std::end(change)), ElementsAre(1, 2, 1, 2, 20));
}

}  // namespace
}  // namespace stepscope
