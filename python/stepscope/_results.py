"""Reading traces, and report, explain and diff."""

from __future__ import annotations

import html
import json
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Literal

from . import _analysis
from ._arguments import Path, path_bytes
from ._trace import Columns, Trace
from .errors import InvalidArgumentError

Source = Path | bytes | Trace | Columns
"""A file or directory, a trace's bytes, or one that is loaded."""

Sources = Source | Iterable[Source]


def _listed(sources: Sources) -> list[Source]:
    one = isinstance(sources, (str, os.PathLike, bytes, Trace, Columns))
    listed: list[Any] = [sources] if one else list(sources)  # type: ignore[arg-type]
    if not listed:
        raise InvalidArgumentError("no trace was given")
    return [source.trace if isinstance(source, Columns) else source for source in listed]


def merged(sources: Sources) -> Trace:
    listed = _listed(sources)
    if len(listed) == 1 and isinstance(listed[0], Trace):
        return listed[0]
    files, data, loaded = [], [], []
    for source in listed:
        if isinstance(source, Trace):
            loaded.append(source._native)
        elif isinstance(source, bytes):
            data.append(source)
        else:
            files.append(path_bytes(source))  # type: ignore[arg-type]
    return Trace(*_analysis.load(files, data, loaded))


class Result(dict[str, Any]):
    """The keys of the command's JSON. It prints as the command's text, and a notebook shows its
    HTML page."""

    def __init__(self, data: str, text: str, make_html: Callable[[], str]) -> None:
        super().__init__(json.loads(data))
        self._text = text
        self._make_html = make_html

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    def to_html(self) -> str:
        """One self-contained page."""
        return self._make_html()

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.to_html())}"'
            ' style="width:100%;height:48rem;border:0;resize:vertical"></iframe>'
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class DiffResult(Result):
    """The result of `diff`, which can go into a pull request too."""

    def __init__(self, native: _analysis.Diff) -> None:
        super().__init__(native.json(0), native.text(10), native.html)
        self._native = native

    def to_markdown(self) -> str:
        return self._native.markdown()


def load(source: Sources, *, args: bool = False) -> Columns:
    """The spans of any trace, as columns. Several are merged onto one clock.

    `args` adds a column with each span's arguments. The result's `trace` has the rest, and can be
    saved. What weakens the trace's numbers is given as a warning.
    """
    trace = merged(source)
    for warning in trace.warnings:
        warnings.warn(warning, stacklevel=2)
    return trace.spans(args=args)


def report(
    source: Sources,
    *,
    top: int | None = None,
    group_by: Literal["name", "op", "layer", "category", "thread", "device"] = "name",
    match: str = "",
    track: str = "",
    tree: bool = False,
) -> Result:
    """Where the time went. `match` and `track` are regular expressions that choose spans."""
    trace = merged(source)
    native = _analysis.report(trace._native, trace.format, group_by, match, track, tree)
    return Result(
        native.json(top or 0),
        native.text((5 if tree else 20) if top is None else top),
        lambda: _analysis.html(trace._native, native, _analysis.explain(trace._native, "", 0)),
    )


def explain(source: Sources, *, step: str = "", slow: float | None = None) -> Result:
    """Which step was slow, and why. Give all ranks of a job together.

    `step` names the span to take for a step, and `slow` is how many times the median is slow.
    """
    trace = merged(source)
    native = _analysis.explain(trace._native, step, slow or 0)

    def page() -> str:
        tables = _analysis.report(trace._native, trace.format, "name", "", "", False)
        return _analysis.html(trace._native, tables, native)

    return Result(native.json(0), native.text(5), page)


def diff(
    base: Sources, new: Sources, *, threshold: float = 0.05, noise: float = 0.05, step: str = ""
) -> DiffResult:
    """Whether `new` is slower than `base`. Each trace is a run.

    Files of different ranks in one directory are one run, as for the command.
    """

    def measure(side: str, sources: Sources) -> list[_analysis.MeasuredRun]:
        paths, runs = [], []
        for number, source in enumerate(_listed(sources), 1):
            if isinstance(source, (str, os.PathLike)):
                paths.append(path_bytes(source))
            else:
                runs.append(_analysis.measure_run(merged(source)._native, f"{side} {number}", step))
        return runs + _analysis.measure_runs_at(paths, step)

    return DiffResult(
        _analysis.compare(measure("base", base), measure("new", new), threshold, noise)
    )
