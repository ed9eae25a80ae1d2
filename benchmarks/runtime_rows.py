"""The runtime's kernels and its cost for each op, beside TensorFlow's."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rows import Peer, Row, measure, medians


def runtime_rows(programs: Path) -> Iterator[Row]:
    peer = Path(__file__).with_name("runtime_tensorflow.py")
    for threads in ("1", "2"):
        runs = [
            (
                measure(programs / "runtime_benchmark", threads),
                measure(sys.executable, peer, threads),
            )
            for _ in range(5)
        ]
        ours, theirs = (medians(side) for side in zip(*runs, strict=True))
        for name, what, least in [
            ("matmul_gflops", "1024x1024 matmul", 0.8),
            ("conv64_gflops", "3x3 convolution, 64 deep", 0.7),
            ("conv256_gflops", "3x3 convolution, 256 deep", 0.7),
        ]:
            what += ", 1 thread" if threads == "1" else f", {threads} threads"
            yield Peer("TensorFlow", "GFLOP/s").rate(what, ours[name], theirs[name], least)
        if threads != "1":
            continue
        for name, what, least in [("node_ns", "graph node", 1), ("eager_ns", "eager op", 8)]:
            yield Peer("TensorFlow", "ns").speedup(f"tiny {what}", ours[name], theirs[name], least)
        untraced = "the op, untraced", "", f"{ours['untraced_op_us']:.3g} us"
        yield Row(
            "percent that tracing adds to an op", ours["tracing_percent"], ("<=", 3), *untraced
        )
