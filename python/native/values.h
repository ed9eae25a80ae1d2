// Python's objects as the names and arguments of events. Nothing here raises: what a job passes
// must not fail only while somebody is recording.
#pragma once

#include <string_view>

#include "python/native/support.h"
#include "stepscope/span.h"

namespace stepscope::internal::python {

/// The UTF-8 of a str, which must outlive this. A lone surrogate is written with a backslash.
class Utf8 {
 public:
  explicit Utf8(PyObject* text) {
    Py_ssize_t size = 0;
    const char* data = PyUnicode_AsUTF8AndSize(text, &size);
    if (data == nullptr) [[unlikely]] {
      PyErr_Clear();
      escaped_ = nb::steal(PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace"));
      if (!escaped_.is_valid()) {
        PyErr_Clear();
        return;
      }
      data = PyBytes_AS_STRING(escaped_.ptr());
      size = PyBytes_GET_SIZE(escaped_.ptr());
    }
    view_ = {data, static_cast<std::size_t>(size)};
  }

  [[nodiscard]] std::string_view view() const { return view_; }

 private:
  std::string_view view_;
  nb::object escaped_;
};

/// Clears the exception that is set, if any, and says whether there was one. A Ctrl-C is raised
/// again once Python goes on.
inline bool Failed() {
  if (PyErr_Occurred() == nullptr) return false;
  if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) PyErr_SetInterrupt();
  PyErr_Clear();
  return true;
}

/// Calls use(ArgValue). Numbers keep their type, NumPy's too; all else is its str().
template <typename Use>
void WithArgValue(PyObject* value, const Use& use) {
  if (PyFloat_Check(value)) return use(PyFloat_AS_DOUBLE(value));
  if (PyUnicode_Check(value)) return use(Utf8(value).view());
  if (!PyLong_CheckExact(value) && IsBool(value)) return use(PyObject_IsTrue(value) == 1);
  if (PyIndex_Check(value) != 0) {
    const std::int64_t integer = UnlessExiting([&] { return PyLong_AsLongLong(value); });
    if (!Failed()) return use(integer);
  }
  const PyNumberMethods* const number = Py_TYPE(value)->tp_as_number;
  if (!PyLong_Check(value) && number != nullptr && number->nb_float != nullptr &&
      !std::string_view(Py_TYPE(value)->tp_name).starts_with("numpy.complex")) {
    const double real = UnlessExiting([&] { return PyFloat_AsDouble(value); });
    if (!Failed()) return use(real);
  }
  const nb::object text = nb::steal(UnlessExiting([&] { return PyObject_Str(value); }));
  Failed() ? use("(unprintable)") : use(Utf8(text.ptr()).view());
}

}  // namespace stepscope::internal::python
