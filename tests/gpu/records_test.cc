// From records laid out by the real headers, through the real library's walk, to a Trace.
#include <thread>

#include "profiler/sources/gpu/device_clock.h"
#include "tests/gpu/gpu_test.h"

namespace stepscope::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

constexpr CUpti_ActivityKind kRuntime = CUPTI_ACTIVITY_KIND_RUNTIME;

TEST(GpuRecords, AKernelHasItsShapeAndIsLinkedToItsCallSpanAndStep) {
  WithFake([](FakeCupti& cupti) {
    const Trace trace = Traced([&] {
      const Step step("train", 5);
      STEPSCOPE_SPAN("dense:MatMul");
      STEPSCOPE_SPAN("inner");
      cupti.Call(kRuntime, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020);
      Launch(cupti, "_Z4gemmIfEvPT_", 3'000'000);
    });
    const std::string name = "void gemm<float>(float*)";
    EXPECT_THAT(SpanNames(trace),
                ElementsAre("train", "dense:MatMul", "inner", "cudaLaunchKernel", name));
    EXPECT_THAT(ArgsOf(trace, name), IsSupersetOf(TextArgs{{"grid", "4,2,1"},
                                                           {"block", "128,1,1"},
                                                           {"registers", "32"},
                                                           {"shared_bytes", "24"},
                                                           {"mangled_name", "_Z4gemmIfEvPT_"},
                                                           {"span", "inner"},
                                                           {"tf_op", "dense:MatMul"},
                                                           {"step", "5"}}));
    const Trace::Span kernel = SpanNamed(trace, name);
    const Trace::Span call = SpanNamed(trace, "cudaLaunchKernel");
    EXPECT_NEAR(kernel.duration_ns, 3'000'000, 6000);
    EXPECT_GT(kernel.start_ns, call.start_ns);
    EXPECT_LE(kernel.end_ns(), trace.duration_ns);
    EXPECT_TRUE(SpanNamed(trace, "inner").start_ns <= call.start_ns &&
                call.end_ns() <= SpanNamed(trace, "inner").end_ns());
    ASSERT_EQ(trace.flows.size(), 1);
    EXPECT_EQ(std::pair(trace.flows[0].from.time_ns, trace.flows[0].to.time_ns),
              std::pair(call.start_ns, kernel.start_ns));
    EXPECT_THAT(trace.Warnings(), ElementsAre());
  });
}

TEST(GpuRecords, CopiesAndFillsGoToTheirDevicesAndStreams) {
  WithFake([](FakeCupti& cupti) {
    const Trace trace = Traced([&] {
      auto copy = Work<CUpti_ActivityMemcpy5>(cupti, CUPTI_ACTIVITY_KIND_MEMCPY, 0, 1'000'000);
      copy.runtimeCorrelationId =
          cupti.Call(kRuntime, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020);
      copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
      copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
      copy.bytes = 8'000'000;
      cupti.Emit(copy);
      auto peer = Work<CUpti_ActivityMemcpyPtoP4>(cupti, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                                  cupti.Call(CUPTI_ACTIVITY_KIND_DRIVER, 99'999));
      peer.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
      peer.deviceId = 1;
      cupti.Emit(peer);
      auto fill = Work<CUpti_ActivityMemset4>(cupti, CUPTI_ACTIVITY_KIND_MEMSET, CallLaunch(cupti));
      fill.contextId = 2;
      cupti.Emit(fill);
    });
    TextArgs copy = ArgsOf(trace, "MemcpyHToD");
    EXPECT_NEAR(std::stod(copy["gigabytes_per_second"]), 8, 0.05);
    EXPECT_THAT(copy["memcpy_details"], HasSubstr("kind_src:pinned"));
    EXPECT_EQ(trace.flows.size(), 3);
    EXPECT_EQ(trace.processes[TrackOf(trace, "MemcpyPToP").process].device_number, 1);
    EXPECT_EQ(ArgsOf(trace, "MemcpyPToP")["to_device"], "0");
    EXPECT_EQ(trace.NameOf(TrackOf(trace, "Memset")), "Stream #7 (context 2)");
    EXPECT_EQ(CountNamed(trace, "driver call 99999"), 1);
  });
}

TEST(GpuRecords, JoinInAnyOrderAndAcrossThreads) {
  WithFake([](FakeCupti& cupti) {
    cupti.shuffles = true;
    cupti.records_per_buffer = 97;
    static std::array<std::string, 600> names;
    const auto launch = [&](std::size_t first) {
      for (std::size_t i = first; i < first + 300; ++i) {
        const Span span("span " + (names[i] = "k" + std::to_string(i)));
        Launch(cupti, names[i].c_str());
      }
    };
    const Trace trace = Traced([&] {
      const Step step("train", 1);
      const std::jthread other(launch, 300);
      launch(0);
      std::thread([&] { Launch(cupti, "in no span"); }).join();
    });
    for (const std::string& name : names) ASSERT_EQ(ArgsOf(trace, name)["span"], "span " + name);
    EXPECT_EQ(ArgsOf(trace, "in no span")["step"], "1");
    EXPECT_EQ(ArgsOf(trace, "in no span").count("span"), 0);
  });
}

TEST(GpuRecords, AGraphsNodesBelongToItsLaunchAndOldVersionsAreDoubted) {
  WithFake([](FakeCupti& cupti) {
    cupti.version = 130'001;
    const auto launch_graphs = [&] {
      STEPSCOPE_SPAN("replay");
      const std::uint32_t launch =
          cupti.Call(kRuntime, CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000);
      for (std::uint64_t node = 1; node <= 4; ++node) {
        auto kernel =
            Kernel(cupti, node < 4 ? "node" : "mislinked", node < 4 ? launch : CallLaunch(cupti));
        kernel.graphId = 3;
        kernel.graphNodeId = node;
        cupti.Emit(kernel);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    EXPECT_EQ(Traced(launch_graphs).flows.size(), 4);
    const Trace second = Traced(launch_graphs);
    EXPECT_EQ(second.flows.size(), 3);
    EXPECT_THAT(ArgsOf(second, "node"),
                IsSupersetOf(TextArgs{
                    {"span", "replay"}, {"graph_id", "3"}, {"launch_is_uncertain", "true"}}));
    EXPECT_EQ(Metadata(second, "gpu.unmatched"), "1");
  });
}

TEST(GpuRecords, OddOnesAreKeptOrCounted) {
  WithFake([](FakeCupti& cupti) {
    const Trace trace = Traced([&] {
      Launch(cupti, nullptr);
      Launch(cupti, "f");
      Launch(cupti, "ncclDevKernel_AllReduce");
      auto kernel = Kernel(cupti, "early", CallLaunch(cupti));
      kernel.start -= 50'000;
      cupti.Emit(kernel);
      kernel.name = "untimed";
      kernel.end = kernel.start - 1;
      cupti.Emit(kernel);
      kernel.start = kernel.end = 0;
      cupti.Emit(kernel);
    });
    EXPECT_THAT(SpanNames(trace), IsSupersetOf({"(unnamed kernel)", "f", "early"}));
    EXPECT_EQ(SpanNamed(trace, "ncclDevKernel_AllReduce").role, Trace::Role::kCollective);
    EXPECT_EQ(std::pair(CountNamed(trace, "untimed"), Metadata(trace, "gpu.untimed")),
              std::pair(std::ptrdiff_t{0}, std::string("2")));
    EXPECT_GT(std::stoi(Metadata(trace, "gpu.worst_skew_ns")), 0);
  });
}

TEST(GpuRecords, ACutZeroedOrUnknownOneCostsOnlyTheRestOfItsBuffer) {
  WithFake([](FakeCupti& cupti) {
    for (const std::uint32_t kind :
         {std::uint32_t{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL}, 0U, 5000U}) {
      const Trace trace = Traced([&] {
        Launch(cupti, "whole");
        cupti.EmitBytes(
            std::string(reinterpret_cast<const char*>(&kind), sizeof(kind)).append(60, '\0'));
      });
      EXPECT_EQ(CountNamed(trace, "whole"), 1);
      EXPECT_THAT(trace.Warnings(),
                  ElementsAre("GPU trace is incomplete: 64 bytes of records could not be read"));
    }
  });
}

TEST(GpuRecords, TheOptionalKindsAreRead) {
  WithFake([](FakeCupti& cupti) {
    const Trace trace = Traced(
        [&] {
          auto wait = Work<CUpti_ActivitySynchronization>(
              cupti, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, CallLaunch(cupti));
          wait.type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
          cupti.Emit(wait);
          cupti.Emit(CUpti_ActivityOverhead{CUPTI_ACTIVITY_KIND_OVERHEAD,
                                            CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH,
                                            {},
                                            {},
                                            cupti.Now(),
                                            cupti.Now()});
          auto graph = Work<CUpti_ActivityGraphTrace>(cupti, CUPTI_ACTIVITY_KIND_GRAPH_TRACE,
                                                      CallLaunch(cupti));
          graph.graphId = 6;
          cupti.Emit(graph);
          cupti.Emit(CUpti_ActivityMemory3{
              CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION,
              CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, CallLaunch(cupti), 0x1000, 512, cupti.Now()});
          CallLaunch(cupti);
        },
        {.enabled = true,
         .synchronize = true,
         .waits = true,
         .overhead = true,
         .memory = true,
         .whole_graphs = true});
    EXPECT_THAT(SpanNames(trace),
                IsSupersetOf({"stream synchronize", "buffer flush", "CUDA graph 6"}));
    ASSERT_EQ(trace.allocations.size(), 1);
    EXPECT_EQ(trace.allocations[0].bytes_in_use, 512);
  });
}

TEST(GpuRecords, WorkLaunchedAfterTheStopIsLeftOut) {
  WithFake([](FakeCupti& cupti) {
    Start(
        {.max_bytes = 1 << 20, .gpu = {.enabled = true, .grace = std::chrono::milliseconds(300)}});
    Launch(cupti, "in time");
    const std::jthread later([&] {
      Eventually([] { return !IsRecording(); });
      Launch(cupti, "too late");
      auto unfinished = Kernel(cupti, "too late", CallLaunch(cupti));
      unfinished.start = unfinished.end = 0;
      cupti.Emit(unfinished);
      for (int i = 0; i < 100'000; ++i) STEPSCOPE_SPAN("too late");
    });
    const Trace trace = Stop();
    EXPECT_EQ(std::pair(CountNamed(trace, "in time"), CountNamed(trace, "too late")),
              std::pair(1L, 0L));
    EXPECT_THAT(trace.Warnings(), ElementsAre());
  });
}

TEST(GpuRecords, ASteppedClockIsFlaggedAndStretchesNothing) {
  for (const std::int64_t step_ns : {3'600'000'000'000, -3'600'000'000'000}) {
    WithFake([&](FakeCupti& cupti) {
      const Trace trace = Traced([&] {
        Launch(cupti, "before", 100'000);
        cupti.clock_offset_ns = step_ns;
        Launch(cupti, "after", 100'000);
      });
      EXPECT_THAT(trace.Warnings(), Contains(HasSubstr("wall clock was set")));
      EXPECT_LT(trace.duration_ns, 60'000'000'000);
      for (const char* name : {"before", "after"})
        EXPECT_NEAR(SpanNamed(trace, name).duration_ns, 100'000, 1000);
    });
  }
}

TEST(DeviceClock, InterpolatesExactlyAtDatesAndFollowsAForeignRate) {
  constexpr std::uint64_t kDate = 1'800'000'000'000'000'001;
  for (const std::uint64_t rate : {1, 3}) {
    internal::profiler::DeviceClock clock;
    for (std::uint64_t ns = 0; ns <= 3'000'000'000; ns += 1'000'000'000) {
      clock.Add({.device_ns = kDate + (rate * ns),
                 .monotonic_ns = static_cast<std::int64_t>(ns + 5),
                 .tsc = 2 * ns});
    }
    EXPECT_EQ(clock.ToTicks(kDate + (rate * 1'500'000'007), internal::base::TickSource::kMonotonic),
              1'500'000'012);
    EXPECT_EQ(clock.ToTicks(kDate + (rate * 3'000'000'001), internal::base::TickSource::kTsc),
              6'000'000'002);
    EXPECT_EQ(std::pair(clock.is_foreign(), clock.was_stepped()), std::pair(rate != 1, false));
  }
}

}  // namespace
}  // namespace stepscope::test
