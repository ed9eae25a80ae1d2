#include "monitoring/process_usage.h"

#include <unistd.h>

#include <charconv>
#include <string>

#include "base/clock.h"
#include "base/file.h"
#include "stepscope/error.h"

namespace stepscope::internal::monitoring {
namespace {

// Fields are numbered as in proc(5). The second is the program's name, which may hold anything.
std::int64_t StatField(std::string_view stat, int number) {
  std::size_t space = stat.rfind(')');
  for (int field = 2; field < number && space != std::string_view::npos; ++field) {
    space = stat.find(' ', space + 1);
  }
  std::int64_t value = 0;
  if (space == std::string_view::npos ||
      std::from_chars(stat.data() + space + 1, stat.data() + stat.size(), value).ec !=
          std::errc()) {
    throw Error(ErrorCode::kDataLoss, "/proc/self/stat has no field " + std::to_string(number));
  }
  return value;
}

}  // namespace

double ProcessCpuSeconds() { return static_cast<double>(base::ProcessCpuNanos()) / 1e9; }

ProcessUsage ParseProcessStat(std::string_view stat, std::int64_t page_bytes) {
  return {.threads = StatField(stat, 20),
          .virtual_bytes = StatField(stat, 23),
          .resident_bytes = StatField(stat, 24) * page_bytes};
}

ProcessUsage ReadProcessUsage() {
  return ParseProcessStat(base::ReadFile("/proc/self/stat", 4096), sysconf(_SC_PAGESIZE));
}

}  // namespace stepscope::internal::monitoring
