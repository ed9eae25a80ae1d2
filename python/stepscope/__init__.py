"""A profiler and monitoring toolkit for ML runtimes and services.

import stepscope

stepscope.profiler.start()
for i, batch in enumerate(batches):
    with stepscope.step("train", i), stepscope.span("forward", size=len(batch)):
        ...
trace = stepscope.profiler.stop()
print(stepscope.explain(trace))
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

from . import _core, _hooks, errors, profiler
from ._core import __version__, is_recording, set_thread_name, span, step
from ._trace import Columns, Loss, Process, Trace
from .errors import Error

if TYPE_CHECKING:
    from . import client, monitoring, runtime
    from ._results import DiffResult, Result, diff, explain, load, report

__all__ = [
    "Columns",
    "DiffResult",
    "Error",
    "Loss",
    "Process",
    "Result",
    "Trace",
    "__version__",
    "client",
    "cmake_dir",
    "counter",
    "diff",
    "errors",
    "explain",
    "include_dir",
    "instant",
    "is_recording",
    "library_dir",
    "load",
    "monitoring",
    "profiler",
    "report",
    "runtime",
    "set_thread_name",
    "span",
    "step",
]

_core.set_hooks(_hooks.on_first_event, _hooks.decorate, _hooks.rebuild)


def instant(name: str, /, **args: object) -> None:
    """Marks a moment in the trace."""
    _core.instant(name, args)


def counter(name: str, value: float) -> None:
    """Adds a point to the trace's curve called `name`. For a metric, see `monitoring`."""
    _core.counter(name, value)


def include_dir() -> str:
    """Where the C and C++ headers are."""
    return os.path.join(os.path.dirname(__file__), "include")


def library_dir() -> str:
    """Where libstepscope is. An extension that links it records into Python's own session."""
    return os.path.join(os.path.dirname(__file__), "lib")


def cmake_dir() -> str:
    """What to set `stepscope_DIR` to, for `find_package(stepscope)`."""
    return os.path.join(library_dir(), "cmake", "stepscope")


# These are slow to import, and most load gRPC, protobuf or the runtime, so each waits until used.
def _load_on_use(name: str) -> object:
    if name in ("client", "monitoring", "runtime"):
        return importlib.import_module(f".{name}", __name__)
    if name in ("DiffResult", "Result", "diff", "explain", "load", "report"):
        return getattr(importlib.import_module("._results", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:
    __getattr__ = _load_on_use


def __dir__() -> list[str]:
    return __all__
