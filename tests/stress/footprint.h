#pragma once

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>

#include <gtest/gtest.h>

#include "tests/stress/load.h"
#include "tests/support/processes.h"
#include "tests/support/sanitizers.h"

namespace stepscope::test {

/// What this process holds of the system's.
struct Footprint {
  static std::int64_t CountIn(const char* directory) {
    return std::distance(std::filesystem::directory_iterator(directory), {});
  }

  Footprint() {
    std::ifstream("/proc/self/statm") >> mapped_kib >> resident_kib;
    mapped_kib *= getpagesize() / 1024;
    resident_kib *= getpagesize() / 1024;
    std::ifstream maps("/proc/self/maps");
    mappings = std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  }

  std::int64_t descriptors = CountIn("/proc/self/fd");
  std::int64_t threads = CountIn("/proc/self/task");
  std::int64_t heap_kib = static_cast<std::int64_t>(mallinfo2().uordblks / 1024);
  std::int64_t mapped_kib = 0;
  std::int64_t resident_kib = 0;
  std::int64_t mappings = 0;
};

/// Runs `cycle` that many times after a warm-up, or for as long as a soak lasts, and expects the
/// process not to grow. `spare_threads` may come on demand.
inline void ExpectFlat(int cycles, const std::function<void()>& cycle, int spare_threads = 0) {
  // Sanitizers keep memory of their own for each thread and each freed block.
  constexpr bool kSanitized = kAddressSanitizer || kThreadSanitizer;
  if (kSanitized) cycles /= 10;
  for (int i = 0; i < cycles / 10; ++i) cycle();
  const Footprint before;
  const Deadline deadline;
  int done = 0;
  for (; (done < cycles || !deadline.has_passed()) && !testing::Test::HasFailure(); ++done) cycle();
  EXPECT_TRUE(Eventually([&] {
    const Footprint now;
    return now.descriptors <= before.descriptors && now.threads <= before.threads + spare_threads;
  }));
  if (kSanitized) return;
  const Footprint after;
  std::cout << done << " cycles added " << after.heap_kib - before.heap_kib << " KiB of heap, "
            << after.resident_kib - before.resident_kib << " KiB resident and "
            << after.mappings - before.mappings << " mappings\n";
  EXPECT_LE(after.heap_kib - before.heap_kib, 1024);
  EXPECT_LE(after.resident_kib - before.resident_kib, 16 << 10);
  // Another arena of malloc's, or a stack that is kept for the next thread, is no leak.
  EXPECT_LE(after.mapped_kib - before.mapped_kib, 2 << 20);
  EXPECT_LE(after.mappings - before.mappings, 100);
}

}  // namespace stepscope::test
