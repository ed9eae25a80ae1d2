"""The package in one process with TensorFlow, JAX and grpcio, and on one clock with them."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import jobs
from support.frameworks import USES
from support.programs import ROOT
from support.scripts import COMMAND, run_script

import stepscope
from stepscope import client

USE_OURS = """
import stepscope, threading
graph = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
with stepscope.profiler.start_server() as server, stepscope.profiler.FlightRecorder():
    assert stepscope.runtime.Session(graph).run("x", {"x": 2.0}) == 2
    assert stepscope.explain(stepscope.client.trace(server.address, last_ms=60_000))["steps"] == 1
"""


@pytest.mark.parametrize("ours_first", [True, False], ids=["ours first", "theirs first"])
@pytest.mark.parametrize("framework", USES)
def test_every_module_works_in_either_order(framework, ours_first):
    order = [USE_OURS, USES[framework]] if ours_first else [USES[framework], USE_OURS]
    run_script("\n".join(order * 2))


@pytest.mark.parametrize(
    ("module", "start", "annotation", "stop"),
    [
        ("jax", "profiler.start_trace", "profiler.TraceAnnotation", "profiler.stop_trace"),
        ("tensorflow", *(f"profiler.experimental.{name}" for name in ["start", "Trace", "stop"])),
    ],
)
def test_our_trace_and_a_frameworks_line_up(module, start, annotation, stop):
    run_script(f"""
        import time, stepscope, {module}
        stepscope.profiler.start()
        time.sleep(0.2)
        {module}.{start}("theirs")
        for _ in range(20):
            with stepscope.span("ours"), {module}.{annotation}("theirs"):
                time.sleep(0.002)
        {module}.{stop}()
        stepscope.profiler.stop().save("ours.json")
    """)
    subprocess.run([COMMAND, "convert", "ours.json", "theirs", "-o", "both.json"], check=True)
    spans = pd.DataFrame(stepscope.load("both.json"))
    ours, theirs = (
        spans[spans.name == name].start_ns.sort_values().to_numpy() for name in ["ours", "theirs"]
    )
    assert abs(pd.Series(theirs - ours).median()) < 200_000


def test_the_jax_example_is_monitored_trips_the_recorder_and_is_explained():
    with jobs.running(sys.executable, ROOT / "examples/jax/train.py", "--seconds", 4) as job:
        address = job.stdout.readline().split()[-1]
        seen = jobs.eventually(
            lambda: "next_batch" in (text := client.monitor(address, 500, 2)) and text
        )
        printed = job.stdout.read()
        assert job.wait() == 0
    assert "/train/loss" in seen
    assert "batch was 170, typically 512" in " ".join(printed.split())
    told = stepscope.explain(max(Path("slow-steps").iterdir()))
    causes = [step["causes"][0] for step in told["slow_steps"]]
    assert ("update", "other_arguments") in [(cause["name"], cause["how"]) for cause in causes]
