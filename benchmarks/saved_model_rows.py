"""Keras's ResNet50 and MobileNetV2 as SavedModels, in `stepscope run` and in TensorFlow."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rows import Figures, Peer, Row, measure

PEER = Path(__file__).with_name("saved_model_tensorflow.py")
MODELS = ("ResNet50", "MobileNetV2")
STEPS = 40
ROUNDS = 3


def watch(*command: str | Path) -> tuple[str, Figures]:
    """What a program prints, how long its first line takes, and its peak memory."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        assert child.stdout
        printed = child.stdout.readline()
        first_seconds = time.perf_counter() - start
        printed += child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return printed, {"first_seconds": first_seconds, "peak_mib": usage.ru_maxrss / 1024}


def ours(programs: Path, model: Path, threads: int) -> Figures:
    command: list[str | Path] = [programs / "stepscope", "run", model, "--format=json"]
    command += [f"--feed=images={model}/images.npy", f"--fetch=output_0={model}/ours.npy"]
    command += [f"--inter-op-threads={threads}", f"--intra-op-threads={threads}"]
    _, once = watch(*command)
    printed, many = watch(*command, f"--steps={STEPS}")
    return many | {
        "first_seconds": once["first_seconds"],
        "step_ms": json.loads(printed)["steps"]["p50_us"] / 1000,
    }


def theirs(model: Path, threads: int) -> Figures:
    printed, figures = watch(sys.executable, PEER, "run", model, str(threads), str(STEPS))
    return figures | {"step_ms": float(printed.split()[-1])}


def compare(programs: Path, model: Path, threads: int) -> Iterator[Row]:
    # In turn, and the best of each, since other work on the machine only ever adds time.
    rounds = [(ours(programs, model, threads), theirs(model, threads)) for _ in range(ROUNDS)]
    us, them = (
        {key: min(figures[key] for figures in side) for key in side[0]}
        for side in zip(*rounds, strict=True)
    )
    expected = np.load(model / "theirs.npy")
    if not np.allclose(np.load(model / "ours.npy"), expected, rtol=0, atol=1e-4 * np.ptp(expected)):
        sys.exit(f"{model.name} does not give TensorFlow's outputs")
    name = model.name
    what = f"{name}, {threads} thread{'s' * (threads > 1)}"
    yield Peer("TensorFlow", "ms").cost(what, us["step_ms"], them["step_ms"], 1.5)
    if threads == 1:
        yield Peer("TensorFlow", "MiB").cost(
            "  its peak memory", us["peak_mib"], them["peak_mib"], 1
        )
        first = us["first_seconds"], them["first_seconds"]
        yield Peer("TensorFlow", "s").speedup("  its first result", *first, 5)


def saved_model_rows(programs: Path) -> Iterator[Row]:
    if importlib.util.find_spec("tensorflow") is None:
        yield Row("SavedModels", why_skipped="TensorFlow is not installed")
        return
    with tempfile.TemporaryDirectory() as directory:
        measure(sys.executable, PEER, "export", directory, *MODELS)
        for name in MODELS:
            for threads in sorted({1, len(os.sched_getaffinity(0))}):
                yield from compare(programs, Path(directory, name), threads)
