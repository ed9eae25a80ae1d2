"""The installed Python package beside TensorFlow's."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rows import Peer, Row, measure

TIME_IMPORT = """
import time
start = time.perf_counter()
import stepscope
print("ms", 1000 * (time.perf_counter() - start))
"""


def python_rows(programs: Path) -> Iterator[Row]:
    ns = measure(sys.executable, Path(__file__).with_name("python_spans.py"))
    trace, empty = Peer("tf.profiler's Trace", "ns"), Peer("an empty context manager", "ns")
    yield trace.speedup("span from Python", ns["ours"], ns["theirs"], 4)
    yield trace.speedup("  with two arguments", ns["ours_with_args"], ns["theirs_with_args"], 4)
    yield empty.cost("  with the profiler off", ns["off"], ns["empty"], 1)
    times = sorted(measure(sys.executable, "-c", TIME_IMPORT)["ms"] for _ in range(9))
    yield Row("import stepscope, in ms", times[len(times) // 2], target=("<=", 50))
