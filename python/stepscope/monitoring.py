"""Counters, gauges and samplers, under TensorFlow's names.

    requests = Counter("/app/requests", "Requests served.", "route")
    requests.get_cell("/predict").increase_by(1)

A metric is exported for as long as it, or one of its cells, is held. Any thread may use them.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from . import _core
from ._core import (
    BoolGaugeCell,
    Buckets,
    CounterCell,
    FloatGaugeCell,
    Histogram,
    IntGaugeCell,
    SamplerCell,
    StringGaugeCell,
)

__all__ = [
    "BoolGauge",
    "BoolGaugeCell",
    "Buckets",
    "Counter",
    "CounterCell",
    "ExplicitBuckets",
    "ExponentialBuckets",
    "FloatGauge",
    "FloatGaugeCell",
    "Histogram",
    "IntGauge",
    "IntGaugeCell",
    "Sampler",
    "SamplerCell",
    "StringGauge",
    "StringGaugeCell",
    "collect",
    "prometheus_text",
]

_Cell = TypeVar("_Cell")


class _Metric(Generic[_Cell]):
    _kind: ClassVar[Any]

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self._native = self._kind(name, description, labels)

    def get_cell(self, *labels: str) -> _Cell:
        """The series with these label values, one for each of the metric's labels."""
        cell: _Cell = self._native.cell(labels)
        return cell


class Counter(_Metric[CounterCell]):
    """A total that only grows."""

    _kind = _core.Counter


class IntGauge(_Metric[IntGaugeCell]):
    _kind = _core.IntGauge


class FloatGauge(_Metric[FloatGaugeCell]):
    _kind = _core.FloatGauge


class BoolGauge(_Metric[BoolGaugeCell]):
    _kind = _core.BoolGauge


class StringGauge(_Metric[StringGaugeCell]):
    _kind = _core.StringGauge


class Sampler(_Metric[SamplerCell]):
    """A distribution of samples."""

    def __init__(self, name: str, buckets: Buckets, description: str, *labels: str) -> None:
        self._native = _core.Sampler(name, description, buckets, labels)


def ExponentialBuckets(scale: float, growth_factor: float, bucket_count: int) -> Buckets:
    """The limits scale, scale * growth_factor and so on. One more bucket takes all above them."""
    return _core.exponential_buckets(scale, growth_factor, bucket_count)


def ExplicitBuckets(limits: Sequence[float]) -> Buckets:
    return Buckets(limits)


def collect() -> list[dict[str, Any]]:
    """All of the process's metrics, those of C++ code too, as plain data."""
    metrics: list[dict[str, Any]] = json.loads(_core.metrics_json())["metrics"]
    return metrics


def prometheus_text() -> str:
    """The same, as /metrics serves it."""
    return _core.metrics_prometheus()
