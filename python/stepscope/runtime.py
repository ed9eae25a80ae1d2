"""Runs TensorFlow graphs on stepscope's own runtime, with every op recorded. It needs NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy
from numpy.typing import ArrayLike, NDArray

from . import _runtime
from ._arguments import Path, path_bytes
from .errors import InvalidArgumentError

__all__ = ["Session", "TracedRun"]

_Feeds = Mapping[str, ArrayLike] | None
_Names = str | Sequence[str]


class TracedRun(NamedTuple):
    fetched: Any
    """As `Session.run` returns it."""
    run_metadata: bytes
    """TensorFlow's RunMetadata, serialized."""


def _listed(names: _Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Session:
    """A graph and the values of its variables. Several threads may run it at once.

    `model` is a GraphDef's bytes or file, binary or text, or a SavedModel's directory. Thread
    counts of 0 are one for each core.
    """

    def __init__(
        self,
        model: Path | bytes,
        *,
        signature: str = "serving_default",
        inter_op_threads: int = 0,
        intra_op_threads: int = 0,
    ) -> None:
        source = model if isinstance(model, bytes) else path_bytes(model)
        self._native, inputs, outputs = _runtime.open(
            source, not isinstance(model, bytes), signature, inter_op_threads, intra_op_threads
        )
        self.inputs = inputs
        """A SavedModel's input tensors by their keys, which feeds may use in their place."""
        self.outputs = outputs
        """The same for fetches."""

    @overload
    def run(  # type: ignore[overload-overlap]
        self, fetches: str, feed_dict: _Feeds = None, *, targets: _Names = ()
    ) -> NDArray[Any]: ...
    @overload
    def run(
        self, fetches: Sequence[str] = (), feed_dict: _Feeds = None, *, targets: _Names = ()
    ) -> list[NDArray[Any]]: ...
    def run(self, fetches: _Names = (), feed_dict: _Feeds = None, *, targets: _Names = ()) -> Any:
        """Computes tensors, named "node" or "node:1", and runs the nodes of `targets` too.

        A feed is converted to its placeholder's type, unless that would turn reals into integers.
        """
        return self._run(fetches, feed_dict, targets, with_metadata=False).fetched

    def run_with_metadata(
        self, fetches: _Names = (), feed_dict: _Feeds = None, *, targets: _Names = ()
    ) -> TracedRun:
        """The same, with each node's time and memory."""
        return self._run(fetches, feed_dict, targets, with_metadata=True)

    def _run(
        self, fetches: _Names, feeds: _Feeds, targets: _Names, with_metadata: bool
    ) -> TracedRun:
        fed = {self.inputs.get(name, name): value for name, value in (feeds or {}).items()}
        fetched, metadata = self._native.run(
            {name: self._tensor(name, value) for name, value in fed.items()},
            [self.outputs.get(name, name) for name in _listed(fetches)],
            _listed(targets),
            with_metadata,
        )
        arrays = [numpy.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in fetched]
        return TracedRun(arrays[0] if isinstance(fetches, str) else arrays, metadata)

    def _tensor(self, name: str, value: ArrayLike) -> _runtime.Tensor:
        array = numpy.asarray(value)
        dtype = self._native.declared_type(name) or array.dtype.name
        try:
            typed = array.astype(dtype, casting="same_kind", copy=False)
        except TypeError:
            raise InvalidArgumentError(
                f"'{name}' takes {dtype}, and was fed {array.dtype}"
            ) from None
        if typed.dtype.kind == "i" and typed is not array and not numpy.array_equal(typed, array):
            raise InvalidArgumentError(
                f"'{name}' takes {dtype}, and was fed numbers too large for it"
            )
        return _runtime.tensor(dtype, typed.shape, typed.tobytes())
