// stepscope.span and stepscope.step, on CPython's own API: a binding's dispatch would cost more
// than recording does.

#include <array>
#include <new>
#include <optional>
#include <variant>
#include <vector>

#include "base/forks.h"
#include "python/native/core.h"
#include "python/native/task_track.h"
#include "python/native/values.h"
#include "recording/task_tracks.h"
#include "stepscope/events.h"

namespace stepscope::internal::python {
namespace {

// These live as long as the process.
PyTypeObject* span_type = nullptr;
PyTypeObject* step_type = nullptr;
PyObject* next_step_numbers = nullptr;  // by name
PyObject* on_first_event = nullptr;
PyObject* decorate = nullptr;
PyObject* rebuild = nullptr;

thread_local bool thread_is_known = false;

void MeetThread() {
  if (std::exchange(thread_is_known, true)) return;
  Py_XDECREF(UnlessExiting([] { return PyObject_CallNoArgs(on_first_event); }));
  Failed();  // the thread then goes by its name in the system
}

// One `with` that is under way.
struct Entry {
  TaskTrack track;
  const PyThreadState* thread = nullptr;
  // A thread has room for few open spans, and any number of tasks may have one.
  std::variant<Span, AsyncSpan, Step> event;

  void With(const auto& use) noexcept {
    if (auto* const span = std::get_if<Span>(&event)) return use(*span);
    if (auto* const async = std::get_if<AsyncSpan>(&event)) return use(*async);
    if (auto* const step = std::get_if<Step>(&event)) use(*step);
  }

  void Arg(std::string_view key, const ArgValue& value) noexcept {
    With([&](auto& open) { open.Arg(key, value); });
  }
};

// The same object may be entered again before it is left, by recursion or from another thread or
// task. Only a recorded span, and any step, has an entry.
struct Entries {
  std::size_t depth = 0;
  std::optional<Entry> first;
  std::vector<Entry> others;

  // The calling thread's or task's latest, or null. A generator may be left on another thread than
  // it was entered on, so failing that it is the first, if no other `with` can be meant.
  Entry* Current() {
    if (depth == 1 && first) return &*first;
    const PyThreadState* const thread = PyThreadState_Get();
    const void* const task = TaskTrack::CurrentTask();
    const auto is_ours = [&](const Entry& entry) {
      return entry.thread == thread && entry.track.task() == task;
    };
    for (std::size_t i = others.size(); i-- > 0;) {
      if (is_ours(others[i])) return &others[i];
    }
    return first && (is_ours(*first) || depth <= others.size() + 1) ? &*first : nullptr;
  }

  void Add(Entry&& entry) {
    if (first) return others.push_back(std::move(entry));
    first.emplace(std::move(entry));
  }

  void Remove(Entry& entry) {
    entry.With([](auto& open) { open.End(); });
    if (others.empty()) return first.reset();
    const bool is_first = first && &entry == &*first;
    if (is_first) first = std::move(others[0]);
    others.erase(others.begin() + (is_first ? 0 : &entry - others.data()));
  }
};

struct Scope {
  PyObject base;
  PyObject* name;
  PyObject* keys;  // a tuple, as `values` is; both are null if there are no arguments
  PyObject* values;
  std::optional<std::int64_t> number;  // a span's level, or a step's number
  Entries entries;
};

Scope& ScopeOf(PyObject* self) { return *reinterpret_cast<Scope*>(self); }

PyObject* NewScope(PyTypeObject* type, PyObject* name, std::optional<std::int64_t> number,
                   PyObject* keys, PyObject* values) {
  auto* const scope = PyObject_GC_New(Scope, type);
  if (scope == nullptr) return nullptr;
  scope->name = Py_NewRef(name);
  scope->keys = Py_XNewRef(keys);
  scope->values = Py_XNewRef(values);
  new (&scope->number) std::optional(number);
  new (&scope->entries) Entries;
  if (values != nullptr) PyObject_GC_Track(scope);  // only they can lead back to it
  return &scope->base;
}

void Destroy(PyObject* self) {
  Scope& scope = ScopeOf(self);
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  scope.entries.~Entries();
  Py_DECREF(scope.name);
  Py_XDECREF(scope.keys);
  Py_XDECREF(scope.values);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(ScopeOf(self).values);
  return 0;
}

bool ReadNumber(PyTypeObject* type, PyObject* given, std::optional<std::int64_t>& number) {
  if (given == Py_None) return true;
  number = PyLong_AsLongLong(given);
  if (PyErr_Occurred() != nullptr) return false;
  if (type == step_type || (number >= 1 && number <= 3)) return true;
  PyErr_SetString(PyExc_ValueError, "a span's level is 1, 2 or 3");
  return false;
}

PyObject* Construct(PyObject* type_object, PyObject* const* args, std::size_t flagged_count,
                    PyObject* keys) {
  auto* const type = reinterpret_cast<PyTypeObject*>(type_object);
  const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
  if (count < 1 || count > 2 || !PyUnicode_Check(args[0])) [[unlikely]] {
    if (count == 1 && keys == nullptr && PyCallable_Check(args[0]) != 0)  // a bare decorator
      return PyObject_CallFunctionObjArgs(decorate, type_object, args[0], nullptr);
    return PyErr_Format(PyExc_TypeError,
                        "%s() takes a name, which is a str, and then at most its %s", type->tp_name,
                        type == step_type ? "number" : "level");
  }
  std::optional<std::int64_t> number;
  if (count == 2 && !ReadNumber(type, args[1], number)) return nullptr;
  if (keys == nullptr) return NewScope(type, args[0], number, nullptr, nullptr);
  const nb::object values = nb::steal(PyTuple_New(PyTuple_GET_SIZE(keys)));
  if (!values.is_valid()) return nullptr;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); ++i)
    PyTuple_SET_ITEM(values.ptr(), i, Py_NewRef(args[count + i]));
  // TensorFlow and JAX give a step's number so.
  for (Py_ssize_t i = 0; type == step_type && !number && i < PyTuple_GET_SIZE(keys); ++i) {
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keys, i), "step_num") == 0 &&
        !ReadNumber(type, args[count + i], number))
      return nullptr;
  }
  return NewScope(type, args[0], number, keys, values.ptr());
}

PyObject* New(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  return PyVectorcall_Call(reinterpret_cast<PyObject*>(type), args, keywords);
}

// Steps that are given no number count up, by name. A job may make up new names without end, so
// only the first ones are remembered.
std::int64_t NextStepNumber(PyObject* name) {
  constexpr std::size_t kMostNames = 10'000;
  const auto numbers = nb::borrow<nb::dict>(next_step_numbers);
  const nb::handle key(name);
  const std::int64_t number = numbers.contains(key) ? nb::cast<std::int64_t>(numbers[key]) : 0;
  if (number > 0 || numbers.size() < kMostNames) numbers[key] = number + 1;
  return number;
}

// Converting a value can run Python code, and so other threads: `entry()` is asked afresh for each.
void AddArgs(PyObject* keys, PyObject* const* values, const auto& entry) {
  for (Py_ssize_t i = 0; keys != nullptr && i < PyTuple_GET_SIZE(keys); ++i) {
    WithArgValue(values[i], [&](const ArgValue& value) {
      if (Entry* const open = entry()) open->Arg(Utf8(PyTuple_GET_ITEM(keys, i)).view(), value);
    });
  }
}

void Begin(Scope& scope, bool is_step, bool is_recorded) {
  if (is_recorded) MeetThread();
  Entry entry{.track = TaskTrack::Take(), .thread = PyThreadState_Get(), .event = {}};
  const Utf8 name(scope.name);
  if (is_step) {
    entry.event.emplace<Step>(name.view(),
                              scope.number ? *scope.number : NextStepNumber(scope.name));
  } else if (entry.track.number() == 0) {
    entry.event.emplace<Span>(name.view());
  } else {
    entry.event.emplace<AsyncSpan>(name.view());
  }
  if (entry.track.number() != 0) entry.Arg(recording::kTaskTrackKey, entry.track.number());
  if (is_recorded && scope.keys != nullptr)
    AddArgs(scope.keys, PySequence_Fast_ITEMS(scope.values), [&] { return &entry; });
  scope.entries.Add(std::move(entry));
}

PyObject* Enter(PyObject* self, PyObject* /*none*/) noexcept {
  Scope& scope = ScopeOf(self);
  const bool is_step = Py_IS_TYPE(self, step_type) != 0;
  const bool is_recorded = IsRecording(is_step ? 1 : static_cast<int>(scope.number.value_or(1)));
  try {
    if (is_step || is_recorded) Begin(scope, is_step, is_recorded);
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
  ++scope.entries.depth;
  return Py_NewRef(self);
}

PyObject* Exit(PyObject* self, PyObject* const* args, Py_ssize_t count) noexcept {
  Entries& entries = ScopeOf(self).entries;
  if (entries.depth == 0) Py_RETURN_NONE;
  if (Entry* const entry = entries.first ? entries.Current() : nullptr) {
    const bool failed = count > 0 && PyType_Check(args[0]) && args[0] != PyExc_StopIteration &&
                        args[0] != PyExc_StopAsyncIteration && args[0] != PyExc_GeneratorExit;
    if (failed) entry->Arg("exception", reinterpret_cast<PyTypeObject*>(args[0])->tp_name);
    entries.Remove(*entry);
  }
  --entries.depth;
  Py_RETURN_NONE;
}

PyObject* SetMetadata(PyObject* self, PyObject* const* args, Py_ssize_t count,
                      PyObject* keys) noexcept {
  if (count != 0) return PyErr_Format(PyExc_TypeError, "set_metadata() takes only keywords");
  Entries& entries = ScopeOf(self).entries;
  if (entries.first && IsRecording()) AddArgs(keys, args, [&] { return entries.Current(); });
  Py_RETURN_NONE;
}

PyObject* Copy(PyObject* self, PyObject* /*none*/) {
  const Scope& scope = ScopeOf(self);
  return NewScope(Py_TYPE(self), scope.name, scope.number, scope.keys, scope.values);
}

PyObject* Reduce(PyObject* self, PyObject* /*none*/) {
  const Scope& scope = ScopeOf(self);
  PyObject* const number = scope.number ? PyLong_FromLongLong(*scope.number) : Py_NewRef(Py_None);
  PyObject* const keys = scope.keys != nullptr ? Py_NewRef(scope.keys) : PyTuple_New(0);
  PyObject* const values = scope.keys != nullptr ? Py_NewRef(scope.values) : PyTuple_New(0);
  return Py_BuildValue("O(OONNN)", rebuild, Py_TYPE(self), scope.name, number, keys, values);
}

PyObject* Decorate(PyObject* self, PyObject* args, PyObject* keywords) {
  if (PyTuple_GET_SIZE(args) != 1 || keywords != nullptr ||
      PyCallable_Check(PyTuple_GET_ITEM(args, 0)) == 0)
    return PyErr_Format(PyExc_TypeError, "a %s decorates one function", Py_TYPE(self)->tp_name);
  return PyObject_CallFunctionObjArgs(decorate, self, PyTuple_GET_ITEM(args, 0), nullptr);
}

template <typename Function>
PyCFunction Method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyTypeObject* MakeType(const char* name, std::string doc) {
  static std::array<PyMethodDef, 6> methods = {{
      {"__enter__", Method(Enter), METH_NOARGS, nullptr},
      {"__exit__", Method(Exit), METH_FASTCALL, nullptr},
      {"__copy__", Method(Copy), METH_NOARGS, nullptr},
      {"__reduce__", Method(Reduce), METH_NOARGS, nullptr},
      {"set_metadata", Method(SetMetadata), METH_FASTCALL | METH_KEYWORDS,
       "Adds arguments while it is open."},
      {},
  }};
  std::array<PyType_Slot, 7> slots = {{{Py_tp_new, reinterpret_cast<void*>(New)},
                                       {Py_tp_dealloc, reinterpret_cast<void*>(Destroy)},
                                       {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
                                       {Py_tp_call, reinterpret_cast<void*>(Decorate)},
                                       {Py_tp_methods, methods.data()},
                                       {Py_tp_doc, doc.data()},
                                       {}}};
  PyType_Spec spec{name, sizeof(Scope), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  auto* const type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (type == nullptr) throw nb::python_error();
  type->tp_vectorcall = Construct;
  return type;
}

void Instant(const nb::str& name, const nb::dict& args) {
  if (!IsRecording()) return;
  MeetThread();
  std::vector<std::string> texts;  // that the arguments borrow
  texts.reserve(2 * args.size());
  std::vector<NamedArg> named;
  for (const auto [key, value] : args) {
    WithArgValue(value.ptr(), [&, &its_key = texts.emplace_back(Utf8(key.ptr()).view())](
                                  const ArgValue& arg) {
      const bool is_text = arg.stored().type == profiler::ArgType::kText;
      named.push_back({.key = its_key,
                       .value = is_text ? ArgValue(texts.emplace_back(arg.stored().text)) : arg});
    });
  }
  profiler::WriteInstant(Utf8(name.ptr()).view(), named.data(), named.data() + named.size());
}

}  // namespace

void BindSpans(nb::module_& module) {
  span_type = MakeType("stepscope.span",
                       "span(name, level=1, /, **args)\n--\n\n"
                       "Times a `with` block, or each call of a function that it decorates.");
  step_type = MakeType(
      "stepscope.step",
      "step(name, number=None, /, **args)\n--\n\n"
      "A span that marks one iteration of the job. With no number, steps count up from 0.");
  next_step_numbers = nb::dict().release().ptr();
  module.attr("span") = nb::handle(span_type);
  module.attr("step") = nb::handle(step_type);
  base::HandleForks(base::ForkParticipant::kPython, {.in_child = [] { thread_is_known = false; }});

  module.def("set_hooks",
             [](nb::callable first_event, nb::callable decorator, nb::callable rebuilder) {
               rebuild = rebuilder.release().ptr();
               on_first_event = first_event.release().ptr();
               decorate = decorator.release().ptr();
             });
  module.def(
      "is_recording", [](int level) { return IsRecording(std::max(level, 1)); },
      nb::arg("level") = 1);
  module.def("set_thread_name", [](const nb::str& name) {
    MeetThread();  // which would name it otherwise, later
    SetThreadName(Utf8(name.ptr()).view());
  });
  module.def("instant", Instant);
  module.def("counter", [](const nb::str& name, nb::handle value) {
    if (IsRecording()) MeetThread();
    const Utf8 text(name.ptr());
    if (std::int64_t integer = 0; nb::try_cast(value, integer, false))
      return RecordCounter(text.view(), integer);
    const double real = UnlessExiting([&] { return PyFloat_AsDouble(value.ptr()); });
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    RecordCounter(text.view(), real);
  });
}

}  // namespace stepscope::internal::python
