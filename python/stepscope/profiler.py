"""Recording this process: sessions, the flight recorder and the server."""

from __future__ import annotations

import atexit
import gc
import os
from typing import NamedTuple, Unpack, cast

from . import _core
from ._arguments import Path, path_text, whole_units
from ._options import FlightOptions, Identity, Options, ServerOptions
from ._trace import Trace
from .errors import Error, ProfilerAlreadyRunningError, ProfilerNotRunningError

__all__ = [
    "FlightOptions",
    "FlightRecorder",
    "Identity",
    "Options",
    "Profile",
    "ProfilerAlreadyRunningError",
    "ProfilerNotRunningError",
    "Saves",
    "Server",
    "ServerOptions",
    "get_identity",
    "record_gc",
    "set_identity",
    "start",
    "start_server",
    "stop",
]

_logdir: Path | None = None
_pause: _core.span | None = None


def set_identity(**identity: Unpack[Identity]) -> None:
    """Says which job and rank this process is, in a running recording and in all later ones.

    What it leaves out is taken from the launcher's environment variables.
    """
    _core.set_identity(identity)


def get_identity() -> Identity:
    """What `set_identity` and the environment have said, with None for what is not known."""
    return cast(Identity, _core.get_identity())


def start(logdir: Path | None = None, **options: Unpack[Options]) -> None:
    """Starts recording on all threads. With `logdir`, `stop` saves there for TensorBoard."""
    global _logdir
    directory = None if logdir is None else os.path.abspath(path_text(logdir))
    _core.start(options)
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

    def __init__(self, path: Path | None = None, **options: Unpack[FlightOptions]) -> None:
        self._native = _core.FlightRecorder({"path": path, **options})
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
        **options: Unpack[ServerOptions],
    ) -> None:
        from . import _service

        grpc, http = ("" if address is None else str(address) for address in (port, metrics))
        self._native = _service.Server(grpc, http, options)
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
