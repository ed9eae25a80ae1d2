// What the four extension modules share. They are thin: the package's Python gives them their API.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "python/native/exiting.h"

namespace stepscope::internal::python {

namespace nb = nanobind;

/// Names in a trace may hold any bytes. Those that are not UTF-8 become U+FFFD.
inline nb::str Text(std::string_view text) {
  PyObject* const decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

inline nb::bytes Bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

/// A path, as os.fsencode() gives it, or any other bytes.
inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// Python's or NumPy's.
inline bool IsBool(PyObject* value) {
  return PyBool_Check(value) || std::string_view(Py_TYPE(value)->tp_name).starts_with("numpy.bool");
}

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { Acquire(); }

  /// Runs Python's signal handlers, at most 20 times a second. True from when one has raised, as
  /// Ctrl-C's does. Only for the thread that made this.
  bool Interrupted() {
    const auto now = std::chrono::steady_clock::now();
    if (interrupted_ || now < next_check_) return interrupted_;
    next_check_ = now + std::chrono::milliseconds(50);
    Acquire();
    interrupted_ = PyErr_CheckSignals() != 0;  // the exception stays set in the thread's state
    state_ = PyEval_SaveThread();
    return interrupted_;
  }

 private:
  void Acquire() noexcept {
    UnlessExiting([this] { PyEval_RestoreThread(state_); });
  }

  PyThreadState* state_;
  std::chrono::steady_clock::time_point next_check_;
  bool interrupted_ = false;
};

/// Returns work(gil) or work(), which must touch no Python object. If it saw an interruption, that
/// is raised, whatever came of the work.
template <typename Work>
auto WithoutGil(const Work& work) {
  if constexpr (!std::is_invocable_v<Work, ReleasedGil&>) {
    const ReleasedGil gil;
    return work();
  } else {
    std::optional<std::invoke_result_t<Work, ReleasedGil&>> result;
    try {
      ReleasedGil gil;
      result.emplace(work(gil));
    } catch (const std::exception&) {
      if (PyErr_Occurred() == nullptr) throw;
    }
    if (!result || PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::move(*result);
  }
}

}  // namespace stepscope::internal::python
