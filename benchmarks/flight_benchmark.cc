// Usage: flight_benchmark TMPFS_FILE DISK_FILE
//
// What a span costs in the flight recorder's ring, and what the ring does to memory and pauses.
#include <fcntl.h>
#include <unistd.h>

#include <string>

#include <stepscope/profiler.h>

#include "base/descriptor.h"
#include "benchmarks/harness.h"
#include "benchmarks/memory.h"
#include "benchmarks/pauses.h"

namespace stepscope::bench {
namespace {

constexpr int kSpansPerLap = 1 << 20;  // of the default ring

void MeasureSpans(const std::string& name, const std::string& path, bool after_writeback) {
  const FlightRecorder recorder({.path = path});
  const internal::base::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  LiteralSpans(kSpansPerLap);
  Compare({{.name = name + "_floor", .run = ReadClockTwice},
           {.name = name, .run = LiteralSpans, .before = [&] {
              if (after_writeback) fsync(file.get());
            }}});
}

// With names that never repeat, from threads that come and go.
void MeasureGrowth() {
  const FlightRecorder recorder;
  std::uint64_t next_name = 0;
  const auto write_laps = [&](int laps) {
    for (int thread = 0; thread < 16 * laps; ++thread) {
      std::thread([&] {
        for (int i = 0; i < kSpansPerLap / 32; ++i) Span(std::to_string(next_name++)).End();
      }).join();
    }
    return StatusBytes("VmRSS:") / (1 << 20);
  };
  Report("resident_after_2_laps", write_laps(2));
  Report("resident_after_100_laps", write_laps(98));
}

void MeasurePauses() {
  PinTo(1);
  const FlightRecorder recorder({.bytes = std::size_t{64} << 20U});
  LiteralSpans(4 * kSpansPerLap);
  ComparePauses("snapshot", [&] { std::ignore = recorder.Snapshot(); });
}

}  // namespace
}  // namespace stepscope::bench

int main(int argc, char** argv) {
  using namespace stepscope::bench;
  if (argc != 3) return 2;
  MeasureSpans("anonymous", "", false);
  MeasureSpans("tmpfs", argv[1], false);
  MeasureSpans("disk", argv[2], false);
  MeasureSpans("written_back", argv[2], true);
  MeasureGrowth();
  MeasurePauses();
}
