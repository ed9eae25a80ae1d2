// libFuzzer's way in. STEPSCOPE_FUZZ_TARGET names the target; run.py runs them all.
#include <cstdlib>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"

namespace {

const stepscope::fuzz::Target& ChosenTarget() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment
  static const char* const name = std::getenv("STEPSCOPE_FUZZ_TARGET");
  static const auto& target = stepscope::fuzz::Target::Named(name == nullptr ? "" : name);
  return target;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  stepscope::fuzz::Attempt([&] { ChosenTarget().run({data, size}); });
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t max_size,
                                    unsigned seed) {
  std::string input(data, size);
  stepscope::fuzz::Mutator(seed, LLVMFuzzerMutate).Change(input, ChosenTarget().layout);
  return input.copy(data, max_size);
}
}
#pragma GCC visibility pop
