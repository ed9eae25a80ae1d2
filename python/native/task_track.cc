#include "python/native/task_track.h"

#include <Python.h>

#include <set>
#include <thread>
#include <unordered_map>

namespace stepscope::internal::python {
namespace {

struct Tracks {
  struct Held {
    std::thread::id thread;
    std::int64_t number = 0;
    int open_spans = 0;
  };
  std::unordered_map<const void*, Held> by_task;
  std::set<std::thread::id> threads_taken;  // whose track 0 a task has
  std::set<std::int64_t> free_numbers;
  std::int64_t highest_number = 0;
};

Tracks& TheTracks() {
  static auto* const never_destroyed = new Tracks;
  return *never_destroyed;
}

}  // namespace

// It never imports asyncio: if nothing else has, no task is running. Nor does it run Python code,
// in which a signal's exception or the interpreter's exit could arrive.
const void* TaskTrack::CurrentTask() {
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

TaskTrack TaskTrack::Take() {
  TaskTrack track;
  const void* const task = CurrentTask();
  if (task == nullptr) return track;
  Tracks& tracks = TheTracks();
  Tracks::Held& held = tracks.by_task[task];
  if (held.open_spans++ == 0) {
    held.thread = std::this_thread::get_id();
    if (!tracks.threads_taken.insert(held.thread).second) {
      held.number = tracks.free_numbers.empty()
                        ? ++tracks.highest_number
                        : tracks.free_numbers.extract(tracks.free_numbers.begin()).value();
    }
  }
  track.task_ = task;
  track.number_ = held.number;
  return track;
}

void TaskTrack::Release() noexcept {
  Tracks& tracks = TheTracks();
  const auto found = tracks.by_task.find(task_);
  if (--found->second.open_spans != 0) return;
  if (number_ == 0) {
    tracks.threads_taken.erase(found->second.thread);
  } else {
    tracks.free_numbers.insert(number_);
  }
  tracks.by_task.erase(found);
}

}  // namespace stepscope::internal::python
