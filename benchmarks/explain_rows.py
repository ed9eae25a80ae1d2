"""explain beside report, and the size of its page."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import traces
from rows import Peer, Row, usage_of


def best_seconds(*commands: list[str | Path]) -> list[float]:
    """The least CPU time of each, in turns."""
    rounds = [[usage_of(*command)["seconds"] for command in commands] for _ in range(5)]
    return [min(times) for times in zip(*rounds, strict=True)]


def explain_rows(programs: Path) -> Iterator[Row]:
    program = programs / "stepscope"
    with tempfile.TemporaryDirectory() as directory:
        path, small = Path(directory) / "trace.json", Path(directory) / "small.json"
        for what, with_arguments in [("2M events", False), ("2M with arguments", True)]:
            traces.write_job(path, 20_000, with_arguments=with_arguments)
            explain, report = best_seconds([program, "explain", path], [program, "report", path])
            yield Peer("report", "s").cost(f"explain on {what}", explain, report, 1.5)

        traces.write_job(path, 20_000)
        page = subprocess.check_output([program, "explain", path, "--format", "html"])
        yield Row("  its page, in MB", len(page) / 1e6, target=("<=", 5))

        traces.write_job(small, 2000)
        many, few = best_seconds([program, "explain", path], [program, "explain", small])
        yield Peer("a tenth as many", "s").cost("explain on 20,000 steps", many, few, 15)

        ranks = [Path(directory) / f"{rank}.json" for rank in range(200)]
        for rank, file in enumerate(ranks):
            traces.write_job(file, 100, rank=rank)
        many, few = best_seconds([program, "explain", *ranks], [program, "explain", *ranks[:20]])
        yield Peer("a tenth as many", "s").cost("explain on 200 ranks", many, few, 15)
