#pragma once

#include <cxxabi.h>
#include <unistd.h>

namespace stepscope::internal::python {

/// Returns call(), which may take the GIL or run Python code, and must hold no C++ object.
///
/// Python ends a daemon thread that asks for the GIL during exit by unwinding it. Our frames would
/// abort the process on that, or free objects with no GIL, so the thread waits for the exit
/// instead.
template <typename Call>
auto UnlessExiting(const Call& call) noexcept {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

}  // namespace stepscope::internal::python
