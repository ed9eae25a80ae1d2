"""`stepscope run` and `stepscope demo`, as a user meets them."""

import json
import os
import resource

import numpy as np
import pytest
import tensorflow as tf
from support.programs import error_of, run, stepscope, stepscope_json
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Relu" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
"""
X = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4)
RUN = ["run", "graph.pbtxt", "--feed", "x=x.npy", "--fetch", "y=y.npy"]


@pytest.fixture(autouse=True)
def in_a_directory_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    np.save("x.npy", X)


def test_run_ends_with_a_table_and_how_to_open_the_files():
    text = stepscope(*RUN, "--steps", 3, "-o", "my trace.json", "--logdir", "logs")
    assert "3 steps" in text
    assert "y:Relu" in text
    assert "open 'my trace.json' at https://ui.perfetto.dev" in text
    assert "tensorboard --logdir logs" in text


def test_each_op_is_a_span_inside_a_step(tmp_path):
    stepscope(*RUN, "--steps", 3, "-o", "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    steps = [event for event in events if event.get("cat") == "step"]
    relus = [event for event in events if event["name"] == "y:Relu"]
    assert [step["args"]["step_num"] for step in steps] == [0, 1, 2]
    for step, relu in zip(steps, relus, strict=True):
        assert step["ts"] < relu["ts"] < relu["ts"] + relu["dur"] < step["ts"] + step["dur"]


def test_level_and_memory_limit():
    assert "y:Relu" not in stepscope(*RUN, "--level", 1)
    report = stepscope_json(*RUN, "--steps", 20_000, "--max-mib", 1)
    assert report["dropped"] > 0
    assert report["warnings"][0].startswith(f"{report['dropped']} events were dropped")


def test_a_limit_on_the_models_memory():
    assert "cannot allocate 96 bytes on CPU:0" in error_of(*RUN, "--memory-limit", 95)
    assert "y:Relu" in stepscope(*RUN, "--memory-limit", 96)


def test_demo_fits_the_terminal_and_says_how_to_open_its_files():
    text = stepscope("demo", "--steps", 30, env=os.environ | {"COLUMNS": "70"})
    tables, files = text.split("To open it:")
    assert max(map(len, tables.splitlines())) <= 70
    assert "Trained a small CNN for 30 steps" in tables
    assert "backward" in tables
    assert "What `stepscope explain` says" in tables
    for path in ("stepscope-demo/trace.json", "stepscope-demo/report.html"):
        assert f"open {path}" in files


def on_a_steady_clock(trace, cost_us):
    """The spans of the thread that takes steps, nested as they were. Each has a self time of
    `cost_us(name)`, whatever the machine was doing."""
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    [thread] = {span["tid"] for span in spans if span.get("cat") == "step"}
    spans = [span for span in spans if span["tid"] == thread]
    edges = []  # at one time, ends come before starts, and outer spans start first
    for index, span in enumerate(spans):
        start_ns, length_ns = round(span["ts"] * 1000), round(span["dur"] * 1000)
        edges += [(start_ns, 1, -length_ns, index), (start_ns + max(length_ns, 1), 0, 0, index)]
    now_us = 0
    for _, starts, _, index in sorted(edges):
        span = spans[index]
        if starts:
            span["ts"] = now_us
            now_us += cost_us(span["name"])
        else:
            span["dur"] = now_us - span["ts"]
    return spans


def test_demo_learns_and_explain_finds_its_checkpoints(tmp_path):
    logs = tmp_path / "logs"
    demo = stepscope_json("demo", "--logdir", logs)
    assert demo["explain"]["steps"] == 200
    assert (
        demo["explain"]["slow_steps"]
        == stepscope_json("explain", logs / "trace.json")["slow_steps"]
    )

    trace = json.loads((logs / "trace.json").read_text())
    spans = on_a_steady_clock(trace, lambda name: 5000 if name == "Checkpoint.Save" else 10)
    (tmp_path / "steady.json").write_text(json.dumps(spans))
    told = stepscope_json("explain", "steady.json")
    blamed = {step["step"]: step["causes"][0]["name"] for step in told["slow_steps"]}
    assert blamed == dict.fromkeys(range(24, 200, 25), "Checkpoint.Save")
    [periodic] = [each["message"] for each in told["findings"] if each["kind"] == "periodic"]
    assert "every 25 steps" in periodic

    assert demo["training"]["last_loss"] < demo["training"]["first_loss"] / 4
    layers = {row["name"]: row for row in demo["layers"]}
    assert all(layers[name]["forward_us"] > 0 for name in ("conv1", "pool2", "dense1"))

    assert "<html" in (logs / "report.html").read_text()
    assert len(list(logs.glob("plugins/profile/*/*.xplane.pb"))) == 1
    events = EventAccumulator(str(logs)).Reload()
    assert [event.step for event in events.Scalars("loss")] == list(range(200))
    assert events.Histograms("conv2/kernel")[0].histogram_value.num == 3 * 3 * 16 * 32
    assert "train" in {node.name for node in events.Graph().node}
    saved = tf.train.load_checkpoint(str(logs / "checkpoints"))
    assert saved.get_tensor("beta2_power") == pytest.approx(0.999**201, rel=1e-4)


@pytest.mark.parametrize(
    ("array", "version"),
    [(np.asfortranarray(X), (1, 0)), (X.astype(">f4"), (2, 0)), (np.float32(-1), (3, 0))],
)
def test_npy_files_in_every_layout(array, version, tmp_path):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, np.asanyarray(array), version)
    stepscope(*RUN)
    np.testing.assert_array_equal(np.load("y.npy"), np.maximum(array, 0), strict=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "none.pb"], "cannot read 'none.pb': No such file"),
        (["run", "x.npy"], "cannot load 'x.npy': this is not a GraphDef"),
        (["run", "graph.pbtxt"], "this graph ends in: y"),
        (["run", "graph.pbtxt", "--fetch", "y"], "node 'x' (Placeholder): it must be fed"),
        ([*RUN, "--fetch", "\x1b[2J"], r"'\x1b[2J' is not in the graph"),
        ([*RUN, "--feed", "y"], "--feed takes TENSOR=F.npy"),
        ([*RUN, "--feed", "y=graph.pbtxt"], "'graph.pbtxt': this is not an .npy file"),
        ([*RUN, "--steps", "-1"], "'-1' is not a whole number"),
        ([*RUN, "-o", "trace.txt"], "end its name in one of .json"),
        ([*RUN, "-o", "missing/trace.json"], "cannot write 'missing/trace.json'"),
        ([*RUN, "--logdir", "x.npy"], "cannot create directory 'x.npy'"),
        ([*RUN, "--fetch", "x=y.npy"], "two fetches go to 'y.npy'"),
        (["frobnicate", "x"], "there is no command 'frobnicate'"),
    ],
)
def test_mistakes_exit_2_name_the_cause_and_write_nothing(arguments, cause, tmp_path):
    assert cause in error_of(*arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.pbtxt", "x.npy"]


def test_each_failed_save_is_told(tmp_path):
    (tmp_path / "logs/report.html").mkdir(parents=True)
    (tmp_path / "logs/plugins").touch()
    (tmp_path / "logs/trace.json").symlink_to("/dev/full")
    message = error_of("demo", "--steps", 1, "--logdir", "logs")
    assert [name for name in ("trace.json", "plugins", "report.html") if name not in message] == []


def test_one_failed_save_costs_nothing_else(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = run(*RUN, "--steps", 100, "-o", "t.json", "--logdir", "logs", preexec_fn=limit_file_size)
    assert done.returncode == 2
    assert "cannot write 't.json'" in done.stderr
    assert "100 steps" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "graph.pbtxt",
        "logs",
        "x.npy",
        "y.npy",
    ]
    assert len(list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))) == 1
