"""Capturing from and monitoring other processes: stepscope's, TensorFlow's and JAX's.

Calls block, let other threads run, and end on Ctrl-C.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Unpack

from . import _service
from ._arguments import Path, path_bytes, whole_units
from ._options import CaptureOptions, Connection
from ._trace import Trace
from .errors import Error, NotFoundError, _class_for_code

__all__ = ["CaptureOptions", "Connection", "monitor", "trace"]


def _client(connection: Mapping[str, object]) -> _service.ClientOptions:
    if connection.get("token") is None:
        connection = {**connection, "token": os.environ.get("STEPSCOPE_TOKEN")}
    return _service.ClientOptions(connection)


def _address(service_addr: str | int) -> str:
    return str(service_addr).strip().removeprefix("grpc://")


def trace(
    service_addr: str | int | Sequence[str],
    logdir: Path | None = None,
    duration_ms: float = 2000,
    *,
    last_ms: float = 0,
    **options: Unpack[CaptureOptions],
) -> Trace:
    """Captures from one address, or several as a list or with commas, and returns them merged.

    With `logdir` it also saves them for TensorBoard; TensorFlow's server on another machine must
    see that directory too. `last_ms` fetches that much of the past from flight recorders instead.
    A process that fails is a warning, unless all do.
    """
    from ._results import merged

    listed = str(service_addr).split(",") if isinstance(service_addr, (str, int)) else service_addr
    addresses = list(dict.fromkeys(map(_address, listed)))
    times = whole_units("duration_ms", duration_ms), whole_units("last_ms", last_ms)
    directory = path_bytes(logdir)
    connection = {key: value for key, value in options.items() if key in Connection.__annotations__}
    capture = {key: value for key, value in options.items() if key not in connection}
    capture["shared_directory"] = options.get("shared_directory") or logdir
    outcomes = _service.capture(addresses, _client(connection), *times, capture)

    traces, xspaces = [], {}
    failures: list[Error] = []
    for address, (data, is_xspace, code, message) in zip(addresses, outcomes, strict=True):
        if code != 0:
            failures.append(_class_for_code(code)(message))
            continue
        try:
            one = merged(data)
        except Error as error:
            failures.append(type(error)(f"{address} sent a trace that cannot be read: {error}"))
            continue
        if not (one._native.tracks() or one.dropped or one._native.counter_rows()):
            failures.append(NotFoundError(f"{address} recorded nothing in that time"))
            continue
        traces.append(one)
        xspaces[address] = data if is_xspace else one.to_bytes()
    if failures and not traces:
        raise failures[0]
    for failure in failures:
        warnings.warn(str(failure), stacklevel=2)
    if directory and traces:
        _service.save_xspaces(xspaces, directory)
    return merged(traces)


def monitor(
    service_addr: str | int,
    duration_ms: float,
    level: int = 1,
    display_timestamp: bool = False,
    **connection: Unpack[Connection],
) -> str:
    """How a process does during the next `duration_ms`, as text. Level 2 adds spans and metrics."""
    window_ms = whole_units("duration_ms", duration_ms)
    client = _client(connection)
    return _service.monitor(_address(service_addr), client, window_ms, level, display_timestamp)
