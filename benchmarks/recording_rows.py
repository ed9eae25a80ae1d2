"""What recording costs the job: spans, metrics, the flight recorder, captures and GPU records."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rows import Figures, Peer, Row, measure

FLOOR = Peer("two bare rdtsc", "ns")


def span_rows(programs: Path) -> Iterator[Row]:
    ns = measure(programs / "span_benchmark")
    for name, what, most in [
        ("literal", "STEPSCOPE_SPAN, recycled chunks", 1.1),
        ("first_touch", "STEPSCOPE_SPAN, first touch", None),
        ("run_time_name", "run-time name, 5 bytes", 1.8),
        ("long_run_time_name", "run-time name, 35 bytes", 1.8),
        ("distinct_names", "run-time name, never repeated", 1.8),
        ("two_args", "span with two arguments", None),
        ("monotonic_clock", "span on the monotonic clock", None),
        ("off", "span with the profiler off", 0.05),
    ]:
        yield FLOOR.cost(what, ns[name], ns["floor"], most)
    yield FLOOR.cost("span on two threads", ns["two_threads_literal"], ns["two_threads_floor"], 1.1)
    yield Row("bytes for each span", ns["bytes_per_span"], ("<=", 24))


def traceme_rows(programs: Path) -> Iterator[Row]:
    ns = measure(programs / "traceme_benchmark")
    yield Peer("TensorFlow's TraceMe", "ns").speedup("a span", ns["literal"], ns["traceme"], 3)


def tracy_rows(programs: Path) -> Iterator[Row]:
    what, tracy, least = "a span, on growing memory", Peer("Tracy with no viewer", "ns"), 1.5
    program = programs / "tracy_benchmark"
    # Tracy's client listens and broadcasts, so it gets a network namespace that leads nowhere.
    loopback_only = str(Path(__file__).parents[1] / "scripts" / "loopback_only.py")
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, loopback_only]
    if not program.exists():
        yield Row(what, None, (">=", least), tracy.name, why_skipped="it is not installed")
    elif subprocess.run([*isolated, "true"], capture_output=True, check=False).returncode != 0:
        yield Row(what, None, (">=", least), tracy.name, why_skipped="no network namespace")
    else:
        quiet = {"TRACY_ONLY_LOCALHOST": "1", "TRACY_NO_SYS_TRACE": "1"}
        ns = measure(*isolated, program, env=quiet)
        yield tracy.speedup(what, ns["literal"], ns["tracy"], least)


def metrics_rows(programs: Path) -> Iterator[Row]:
    ns = measure(programs / "metrics_benchmark")
    atomic, prometheus = Peer("one atomic add", "ns"), Peer("prometheus-cpp", "ns")
    for threads, key, least in (("one thread", "", 2.5), ("two threads", "two_", 8)):
        yield atomic.cost(f"counter, {threads}", ns[f"{key}counter"], ns["atomic"], 0.4)
        times = ns[f"{key}sampler"], ns[f"{key}their_histogram"]
        yield prometheus.speedup(f"sampler, {threads}", *times, least)
    yield prometheus.speedup("look-up by labels", ns["look_up"], ns["their_look_up"], 10)
    yield atomic.cost("Step with nothing recording", ns["step"], ns["atomic"])


def pause_row(us: Figures, name: str) -> Row:
    pauses = us[f"{name}_pause"], us[f"{name}_busy_pause"]
    return Peer("a spinning thread", "us").cost(f"worst pause beside a {name}", *pauses, 1)


def capture_rows(programs: Path) -> Iterator[Row]:
    yield pause_row(measure(programs / "capture_benchmark"), "capture")


def flight_rows(programs: Path) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as tmpfs,
        tempfile.TemporaryDirectory(dir=programs) as disk,
    ):
        figures = measure(programs / "flight_benchmark", f"{tmpfs}/ring", f"{disk}/ring")
    for name, where, most in [
        ("anonymous", "in anonymous memory", None),
        ("tmpfs", "on tmpfs", 1.2),
        ("disk", "on disk", None),
        ("written_back", "on disk, after writeback", None),
    ]:
        yield FLOOR.cost(f"span in a ring {where}", figures[name], figures[f"{name}_floor"], most)
    resident = figures["resident_after_100_laps"], figures["resident_after_2_laps"]
    yield Peer("after 2 laps", "MiB").cost("memory after 100 laps of a ring", *resident, 1.01)
    yield pause_row(figures, "snapshot")


def gpu_rows(programs: Path) -> Iterator[Row]:
    what, target = "million GPU records joined a second", (">=", 2)
    if not (programs / "gpu_benchmark").exists():
        yield Row(what, None, target, why_skipped="built without the CUDA toolkit")
        return
    ns = measure(programs / "gpu_benchmark")
    few, many = ns["record_ns_100000"], ns["record_ns_1000000"]
    yield Row(what, 1000 / many, target)
    yield Peer("each of 300,000", "ns").cost("  each of 3 million", many, few, 1.5)
