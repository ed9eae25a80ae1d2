"""Recording this process: sessions, the flight recorder and the server."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict, Unpack

from . import _core
from ._arguments import Path, path_bytes, path_text, whole_units
from ._trace import Trace
from .errors import Error, ProfilerAlreadyRunningError, ProfilerNotRunningError

__all__ = [
    "FlightRecorder",
    "Options",
    "Profile",
    "ProfilerAlreadyRunningError",
    "ProfilerNotRunningError",
    "Saves",
    "Server",
    "record_gc",
    "start",
    "start_server",
    "stop",
]

_logdir: Path | None = None
_pause: _core.span | None = None


class Options(TypedDict, total=False):
    """The keywords that `start` and `Profile` share."""

    level: int
    """Spans of this level and below are recorded: 1, 2 (the default) or 3."""
    max_bytes: int
    """Past this, 512 MiB by default, events are dropped and counted."""
    gpu: bool
    """Traces NVIDIA GPUs too."""
    step_usage: bool
    """Records each step's CPU time, context switches and page faults."""


def start(logdir: Path | None = None, **options: Unpack[Options]) -> None:
    """Starts recording on all threads. With `logdir`, `stop` saves there for TensorBoard."""
    global _logdir
    defaults = {"level": 2, "max_bytes": 512 << 20, "gpu": False, "step_usage": False}
    for unknown in options.keys() - defaults.keys():
        raise TypeError(f"start() has no option {unknown!r}, only {', '.join(defaults)}")
    directory = None if logdir is None else os.path.abspath(path_text(logdir))
    _core.start({**defaults, **options})
    _logdir = directory


def stop(save: bool = True) -> Trace:
    """Stops recording, and returns the trace.

    If it cannot be saved in the `logdir` of `start`, the error has it as its `trace`.
    """
    global _logdir
    trace = Trace(_core.stop())
    logdir, _logdir = _logdir, None
    if save and logdir is not None:
        try:
            trace.save_for_tensorboard(logdir)
        except Error as error:
            error.trace = trace  # type: ignore[attr-defined]
            raise
    return trace


class Profile:
    """Records a `with` block, as `start` and `stop` do. Afterwards it has the `trace`."""

    trace: Trace

    def __init__(self, logdir: Path | None = None, **options: Unpack[Options]) -> None:
        self._logdir = logdir
        self._options = options

    def __enter__(self) -> Profile:
        start(self._logdir, **self._options)
        self._pid = os.getpid()
        return self

    def __exit__(self, *exception: object) -> None:
        if os.getpid() == self._pid:  # a forked child has no part in it
            self.trace = stop()


def _on_collection(phase: str, info: dict[str, int]) -> None:
    global _pause
    if phase == "start" and _core.is_recording():
        _pause = _core.span("python.gc", generation=info["generation"]).__enter__()
    elif _pause is not None:
        _pause.set_metadata(collected=info["collected"])
        _pause.__exit__(None, None, None)
        _pause = None


def record_gc(enabled: bool = True) -> None:
    """From now on, each pause of the garbage collector is a span "python.gc" in any recording.

    STEPSCOPE_PYTHON_GC=1 in the environment does the same.
    """
    if _on_collection in gc.callbacks:
        gc.callbacks.remove(_on_collection)
    if enabled:
        gc.callbacks.append(_on_collection)


class Saves(NamedTuple):
    files: list[str]
    """Those that triggers saved and that are still there, oldest first."""
    skipped: int
    """Triggers that came during a save or the cool-down."""
    failed: int
    last_failure: str


# Servers and flight recorders run until they are closed, whether or not anybody holds them.
_running: set[FlightRecorder | Server] = set()


@atexit.register
def _close_all() -> None:
    for each in list(_running):
        each.close()


class FlightRecorder:
    """Keeps the latest events of all threads in `bytes` of memory, until it is closed.

    With a `path` they are in that file, which can be read even after the process is killed. With a
    `save_directory`, triggers save the time from `before` each to `after` it. Times are in seconds,
    and 0 turns a trigger off.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        bytes: int = 16 << 20,
        level: int = 2,
        gpu: bool = False,
        step_usage: bool = False,
        keep_runs: int = 3,
        save_directory: Path | None = None,
        slow_step: float = 0,
        slow_step_factor: float = 0,
        slow_step_floor: float = 0.01,
        hung_step: float = 0,
        slow_spans: Mapping[str, float] | None = None,
        signal: int = 0,
        before: float = 5,
        after: float = 0.5,
        cool_down: float = 30,
        max_files: int = 10,
    ) -> None:
        times = {
            "slow_step": slow_step,
            "slow_step_floor": slow_step_floor,
            "hung_step": hung_step,
            "before": before,
            "after": after,
            "cool_down": cool_down,
        }
        options: dict[str, Any] = {
            "path": path_bytes(path),
            "bytes": bytes,
            "level": level,
            "gpu": gpu,
            "step_usage": step_usage,
            "keep_runs": keep_runs,
            "save_directory": path_bytes(save_directory),
            "slow_step_factor": slow_step_factor,
            "slow_spans": _in_nanoseconds(slow_spans or {}),
            "signal": int(signal),
            "max_files": max_files,
        }
        self._native = _core.FlightRecorder(options | _in_nanoseconds(times))
        _running.add(self)

    def snapshot(self, last: float | None = None) -> Trace:
        """All that it holds, or the `last` seconds."""
        last_ns = -1 if last is None else whole_units("last", last, 10**9)
        return Trace(self._native.snapshot(last_ns))

    def trigger(self, reason: str = "the program asked for it") -> None:
        """Has the moments around now saved, and returns at once."""
        self._native.trigger(reason)

    def saves(self) -> Saves:
        files, skipped, failed, last_failure = self._native.saves()
        return Saves([os.fsdecode(file) for file in files], skipped, failed, last_failure)

    @property
    def path(self) -> str | None:
        """The file that this process records into."""
        return os.fsdecode(self._native.path()) or None

    def close(self) -> None:
        """Finishes a save that is under way, and stops. The file stays."""
        _running.discard(self)
        self._native.close()

    def __enter__(self) -> FlightRecorder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _in_nanoseconds(seconds: Mapping[str, float]) -> dict[str, int]:
    return {name: whole_units(name, value, 10**9) for name, value in seconds.items()}


class Server:
    """Lets others capture from and monitor this process, until it is closed.

    An address is "HOST:PORT", or a port on loopback; port 0 picks a free one. One that other
    machines can reach needs TLS and a token, or else `insecure`. `metrics` is one for /metrics.
    """

    def __init__(
        self,
        port: int | str | None = 0,
        *,
        metrics: int | str | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        tls_ca: Path | None = None,
        token: str = "",
        insecure: bool = False,
    ) -> None:
        from . import _service

        grpc, http = ("" if address is None else str(address) for address in (port, metrics))
        tls = path_text(tls_cert), path_text(tls_key), path_text(tls_ca)
        self._native = _service.Server(grpc, http, *tls, token, insecure)
        self.address, self.port, self.metrics_address, self.metrics_port = self._native.addresses()
        _running.add(self)

    def close(self) -> None:
        """A capture that is under way ends now, and its client gets what there is."""
        _running.discard(self)
        self._native.stop()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


start_server = Server

if os.environ.get("STEPSCOPE_PYTHON_GC", "0") not in ("", "0"):
    record_gc()
