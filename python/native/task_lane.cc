#include "python/native/task_lane.h"

#include <Python.h>

#include <set>
#include <thread>
#include <unordered_map>

namespace stepscope::internal::python {
namespace {

struct Lanes {
  struct Held {
    std::thread::id thread;
    std::int64_t number = 0;
    int open_spans = 0;
  };
  std::unordered_map<const void*, Held> by_task;
  std::set<std::thread::id> threads_taken;  // whose lane 0 a task has
  std::set<std::int64_t> free_numbers;
  std::int64_t highest_number = 0;
};

Lanes& TheLanes() {
  static auto* const never_destroyed = new Lanes;
  return *never_destroyed;
}

}  // namespace

// It never imports asyncio: if nothing else has, no task is running. Nor does it run Python code,
// in which a signal's exception or the interpreter's exit could arrive.
const void* TaskLane::CurrentTask() {
  static PyObject* const module_name = PyUnicode_InternFromString("_asyncio");
  static PyObject* running_loop = nullptr;
  static PyObject* task_of_loop = nullptr;
  if (task_of_loop == nullptr) {
    PyObject* const module = PyDict_GetItem(PyImport_GetModuleDict(), module_name);
    if (module == nullptr || !PyModule_Check(module)) return nullptr;
    PyObject* const names = PyModule_GetDict(module);
    running_loop = PyDict_GetItemString(names, "_get_running_loop");
    PyObject* const current_task = PyDict_GetItemString(names, "current_task");  // from 3.12 on
    PyObject* const current_tasks = PyDict_GetItemString(names, "_current_tasks");
    if (running_loop == nullptr || (current_task == nullptr && current_tasks == nullptr))
      return nullptr;
    Py_INCREF(running_loop);
    task_of_loop = current_task != nullptr ? Py_NewRef(current_task)
                                           : PyObject_GetAttrString(current_tasks, "get");
  }
  PyObject* const loop = task_of_loop != nullptr ? PyObject_CallNoArgs(running_loop) : nullptr;
  const bool is_running = loop != nullptr && loop != Py_None;
  PyObject* const task = is_running ? PyObject_CallOneArg(task_of_loop, loop) : nullptr;
  if (loop == nullptr || (is_running && task == nullptr)) PyErr_Clear();
  Py_XDECREF(loop);
  Py_XDECREF(task);  // the loop holds it
  return task == Py_None ? nullptr : task;
}

TaskLane TaskLane::Take() {
  TaskLane lane;
  const void* const task = CurrentTask();
  if (task == nullptr) return lane;
  Lanes& lanes = TheLanes();
  Lanes::Held& held = lanes.by_task[task];
  if (held.open_spans++ == 0) {
    held.thread = std::this_thread::get_id();
    if (!lanes.threads_taken.insert(held.thread).second) {
      held.number = lanes.free_numbers.empty()
                        ? ++lanes.highest_number
                        : lanes.free_numbers.extract(lanes.free_numbers.begin()).value();
    }
  }
  lane.task_ = task;
  lane.number_ = held.number;
  return lane;
}

void TaskLane::Release() noexcept {
  Lanes& lanes = TheLanes();
  const auto found = lanes.by_task.find(task_);
  if (--found->second.open_spans != 0) return;
  if (number_ == 0) {
    lanes.threads_taken.erase(found->second.thread);
  } else {
    lanes.free_numbers.insert(number_);
  }
  lanes.by_task.erase(found);
}

}  // namespace stepscope::internal::python
