"""Capturing from and monitoring other processes: stepscope's, TensorFlow's and JAX's.

Calls block, let other threads run, and end on Ctrl-C.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TypedDict, Unpack

from . import _service
from ._arguments import Path, path_bytes, path_text, whole_units
from ._trace import Trace
from .errors import Error, NotFoundError, _class_for_code

__all__ = ["Connection", "monitor", "trace"]


class Connection(TypedDict, total=False):
    """The keywords that `trace` and `monitor` share."""

    tls: bool
    """Uses TLS. Each of the next three implies it."""
    tls_ca: Path
    tls_cert: Path
    tls_key: Path
    token: str
    """STEPSCOPE_TOKEN by default."""
    insecure: bool
    """Sends the token to other machines with no TLS."""


def _options(
    *,
    tls: bool = False,
    tls_ca: Path | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    token: str | None = None,
    insecure: bool = False,
) -> _service.ClientOptions:
    token = os.environ.get("STEPSCOPE_TOKEN", "") if token is None else token
    files = path_text(tls_ca), path_text(tls_cert), path_text(tls_key)
    return _service.ClientOptions(tls, *files, token, insecure)


def _address(service_addr: str | int) -> str:
    return str(service_addr).strip().removeprefix("grpc://")


def trace(
    service_addr: str | int | Sequence[str],
    logdir: Path | None = None,
    duration_ms: float = 2000,
    *,
    last_ms: float = 0,
    level: int = 2,
    gpu: bool = True,
    **connection: Unpack[Connection],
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
    outcomes = _service.capture(addresses, _options(**connection), *times, level, gpu, directory)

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
    options = _options(**connection)
    return _service.monitor(_address(service_addr), options, window_ms, level, display_timestamp)
