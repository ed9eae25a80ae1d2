// Chooses among the builds of numeric.cc.
#include <cstdlib>
#include <string_view>

#include "base/invalid_argument.h"
#include "runtime/kernels/numeric.h"
#include "stepscope/kernel.h"

namespace stepscope {
namespace internal::runtime {
namespace {

const NumericTable& ChooseTable() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets the environment
  const char* const setting = std::getenv("STEPSCOPE_MAX_ISA");
  const std::string_view most = setting == nullptr || *setting == '\0' ? "avx512" : setting;
  if (most != "avx512" && most != "avx2" && most != "baseline") {
    throw base::InvalidArgument("STEPSCOPE_MAX_ISA must be baseline, avx2 or avx512, not '{}'",
                                most);
  }
#ifdef STEPSCOPE_HAS_AVX_KERNELS
  __builtin_cpu_init();
  if (most != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool wide = most == "avx512" && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? kStepscopeNumeric_avx512 : kStepscopeNumeric_avx2;
  }
#endif
  return kStepscopeNumeric_baseline;
}

}  // namespace

const NumericTable& Numeric() {
  static const NumericTable& table = ChooseTable();
  return table;
}

}  // namespace internal::runtime

std::string_view KernelInstructionSet() { return internal::runtime::Numeric().instruction_set; }

}  // namespace stepscope
