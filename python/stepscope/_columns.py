"""Turns the native rows of int64 into named columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _core

try:
    import numpy
except ImportError:
    numpy = None  # type: ignore[assignment]

_ROLES = ["plain", "step", "kernel", "copy", "collective"]


def _split(rows: bytearray, names: str) -> dict[str, Any]:
    keys = names.split()
    if numpy is None:
        cells = memoryview(rows).cast("q")
        return {key: cells[i :: len(keys)].tolist() for i, key in enumerate(keys)}
    table = numpy.frombuffer(rows, numpy.int64).reshape(-1, len(keys))
    return {key: table[:, i].copy() for i, key in enumerate(keys)}


def _column(values: Sequence[Any], dtype: type) -> Any:
    return list(values) if numpy is None else numpy.fromiter(values, dtype, len(values))


def _look_up(values: Sequence[Any], dtype: type, indices: Any) -> Any:
    return [values[i] for i in indices] if numpy is None else _column(values, dtype)[indices]


def _finish(
    trace: _core.Trace, columns: dict[str, Any], text: list[str], flag: str = ""
) -> dict[str, Any]:
    strings = trace.strings()
    for key in text:
        columns[key] = _look_up(strings, object, columns[key])
    if flag:
        columns[flag] = _look_up([False, True], bool, columns[flag])
    tracks = trace.tracks()
    for i, (key, dtype) in enumerate(
        [("process", object), ("pid", int), ("thread", object), ("tid", int)]
    ):
        columns[key] = _look_up([track[i] for track in tracks], dtype, columns["track"])
    if "args" in columns:
        columns["args"] = _column([trace.args_at(int(at)) for at in columns.pop("args")], object)
    return columns


def spans(trace: _core.Trace, with_args: bool) -> dict[str, Any]:
    names = "name start_ns duration_ns self_ns depth track category role unfinished args"
    columns = _split(trace.span_rows(), names)
    columns["role"] = _look_up(_ROLES, object, columns["role"])
    if not with_args:
        del columns["args"]
    return _finish(trace, columns, ["name", "category"], "unfinished")


def instants(trace: _core.Trace) -> dict[str, Any]:
    return _finish(trace, _split(trace.instant_rows(), "name time_ns track args"), ["name"])


def allocations(trace: _core.Trace) -> dict[str, Any]:
    columns = _split(trace.allocation_rows(), "allocator time_ns track bytes bytes_in_use freed")
    return _finish(trace, columns, ["allocator"], "freed")


def counters(trace: _core.Trace) -> dict[str, Any]:
    rows = trace.counter_rows()
    kinds = [("name", object), ("series", object), ("pid", int), ("time_ns", int), ("value", float)]
    return {key: _column([row[i] for row in rows], dtype) for i, (key, dtype) in enumerate(kinds)}
