"""`stepscope model` beside tf.compat.v1.profiler, on graphs of growing size."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rows import Peer, Row, measure, usage_of

HERE = Path(__file__).parent
NODES = 50_000
VIEWS = ["scope", "op", "graph", "code"]


def our_seconds(programs: Path, directory: Path, view: str) -> float:
    """The CPU time of a whole run, from the files to the table."""
    command: list[str | Path] = [programs / "stepscope", "model", directory / "graph.pb"]
    command += ["--run-metadata", directory / "run.pb", f"--view={view}", "--max-depth=10000"]
    command += ["--select=params,float_ops,micros,bytes", "--order-by=name"]
    if view == "code":
        command += ["--op-log", directory / "op_log.pb"]
    return usage_of(*command)["seconds"]


def model_rows(programs: Path) -> Iterator[Row]:
    peer = HERE / "model_tensorflow.py"
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        theirs = measure(sys.executable, peer, small, str(NODES), *VIEWS)
        measure(sys.executable, peer, large, str(4 * NODES))
        for view in VIEWS:
            # The two sizes take turns, so that a busy spell falls on both.
            rounds = [
                [our_seconds(programs, Path(d), view) for d in (small, large)] for _ in range(5)
            ]
            ours, longer = map(min, zip(*rounds, strict=True))
            yield Peer("tfprof", "s").speedup(f"model, {view} view", ours, theirs[view], 5)
            yield Peer("tfprof's C++ alone", "s").speedup(
                "  the same", ours, theirs[f"{view}_core"]
            )
            yield Peer("a quarter as many", "s").cost("  on 200,000 nodes", longer, ours, 5.2)
