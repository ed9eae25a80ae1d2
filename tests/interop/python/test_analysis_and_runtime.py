"""Reading and explaining traces, and running graphs, from Python."""

import json
import os
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from support.kineto import write_gpu_trace
from support.programs import stepscope_json
from support.training import write_run

import stepscope
from stepscope import errors, runtime


def test_columns_agree_with_the_report():
    write_gpu_trace(Path("t.json"))
    columns = stepscope.load("t.json")
    assert np.asarray(columns["duration_ns"]).dtype == np.int64
    spans = pd.DataFrame(columns)
    totals = spans.groupby("name")[["duration_ns", "self_ns"]].sum() / 1000
    assert {name: tuple(row) for name, row in totals.iterrows()} == {
        row["name"]: (row["total_us"], row["self_us"]) for row in stepscope.report(columns)["rows"]
    }
    assert {"kernel", "step", "collective"} <= set(spans.role)
    assert len(
        stepscope.load([Path("t.json").read_bytes(), columns.trace, "t.json"])["name"]
    ) == 3 * len(spans)


def test_a_trace_that_is_cut_short_warns():
    text = write_run(Path("t.json")).read_bytes()
    with pytest.warns(UserWarning, match="cut short"):
        stepscope.load(text[:5000])
    with pytest.raises(stepscope.Error):
        stepscope.load(b"\xff" * 100)


def test_results_are_the_commands_json_as_plain_data():
    path = write_run(Path("t.json"), stalls=[9])
    other = write_run(Path("slower.json"), attention=3)
    told = stepscope.explain(path)
    assert told == stepscope_json("explain", path)
    for group in ["name", "op", "layer", "category", "thread", "device"]:
        assert stepscope.report(path, group_by=group, top=2) == stepscope_json(
            "report", path, "--group-by", group, "--top", 2
        )
    assert json.loads(json.dumps(told)) == pickle.loads(pickle.dumps(told)) == told
    assert "checkpoint" in str(told)
    diff = stepscope.diff([path], stepscope.load(other))
    assert (diff["verdict"], diff["changes"][0]["name"]) == ("slower", "attention")
    assert diff.to_markdown().startswith("### Step time: slower")
    with pytest.raises(errors.InvalidArgumentError, match="regular expression"):
        stepscope.report(path, match="(")


def test_a_tree_prints_as_many_rows_as_the_commands():
    events = [{"ph": "X", "name": f"part {i}", "ts": i, "dur": 1} for i in range(8)]
    assert "and 3 more rows" in str(stepscope.report(json.dumps(events).encode(), tree=True))


def test_results_show_in_a_notebooks_cell(browser):
    path = write_run(Path("t.json"), stalls=[9], save='"></iframe><img src=x>')
    results = [stepscope.explain(path), stepscope.report(path), stepscope.diff(path, path)]
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content("".join(result._repr_html_() for result in results))
        for i, heading in enumerate(["1 slow step", "1 slow step", "Same"]):
            expect(page.frame_locator("iframe").nth(i).locator("h1")).to_contain_text(heading)
        assert page.locator("img").count() == 0


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


def test_a_graph_runs_on_numpy_and_gives_its_run_metadata(tf):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2], name="x")
        rows = tf.compat.v1.placeholder(tf.int32, name="rows")
        tf.gather(tf.matmul(x, [[1.0], [10.0]], name="dense"), rows, name="picked")
    session = runtime.Session(graph.as_graph_def().SerializeToString())
    strided = np.arange(12.0).reshape(3, 4)[:, ::2]
    np.testing.assert_array_equal(session.run("dense", {"x": strided}), [[20], [64], [108]])

    with stepscope.profiler.Profile() as profile, stepscope.step("serve", 0):
        [picked], metadata = session.run_with_metadata(["picked:0"], {"x": [[1, 2]], "rows": 0})
    assert (picked.dtype, picked.tolist()) == (np.float32, [21])
    [device] = tf.compat.v1.RunMetadata.FromString(metadata).step_stats.dev_stats
    assert "dense" in [node.node_name for node in device.node_stats]
    spans = pd.DataFrame(profile.trace.spans())
    assert spans[spans.name == "Session.Run"].depth.item() == 1
    assert "dense:MatMul" in set(spans.name)

    for feeds in [{"rows": 0.5}, {"rows": 2**40}, {"x": "text"}, {"x": [1, 2, 3]}, {}]:
        with pytest.raises(errors.InvalidArgumentError):
            session.run("dense", feeds)
    with pytest.raises(stepscope.Error, match="nothing"):
        session.run("nothing")


def test_a_saved_model_goes_by_its_keys_and_an_endless_loop_answers_ctrl_c(tf):
    module = tf.Module()
    module.stride = tf.Variable(2)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def count_to(end):
        return {"reached": tf.while_loop(lambda i: i != end, lambda i: [i + module.stride], [0])[0]}

    tf.saved_model.save(module, "model", count_to)
    session = runtime.Session("model")
    assert session.run("reached", {"end": 6}) == 6
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run("reached", {"end": 7})
