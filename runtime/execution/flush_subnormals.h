#pragma once

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace stepscope::internal::runtime {

/// Calls `compute()` with this thread's arithmetic taking and giving subnormal numbers as zero, as
/// TensorFlow's kernels do. Some processors are many times slower on them, and a profile would show
/// a cost that the model does not have there. Only x86-64 flushes.
template <typename Compute>
void WithSubnormalsFlushed(const Compute& compute) {
#ifdef __x86_64__
  class Flush {
   public:
    Flush() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
    Flush(const Flush&) = delete;
    Flush& operator=(const Flush&) = delete;
    ~Flush() { _mm_setcsr(before_); }

   private:
    unsigned before_ = _mm_getcsr();
  };
  const Flush flush;
#endif
  compute();
}

}  // namespace stepscope::internal::runtime
