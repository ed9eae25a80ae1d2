"""TensorFlow's timeline, tfprof, TensorBoard and XProf read what the runtime records."""

import copy
import json
import time
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from support import xprof_tools
from support.browser import tensorboard
from support.graphs import save_graph
from support.op_cases import Cases
from support.programs import stepscope
from tensorflow.python.client import timeline
from tensorflow.python.framework import ops as tf_ops
from tensorflow.python.summary.summary_iterator import summary_iterator

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """A training graph, and what `run --logdir` leaves for it."""
    directory, case = tmp_path_factory.mktemp("logged"), Cases(0)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [8, 16, 16, 3], name="x")
        kernel = v1.Variable(case.values([3, 3, 3, 8], "f"), name="kernel", use_resource=False)
        dense = v1.Variable(case.values([128, 10], "f"), name="dense", use_resource=False)
        x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME", name="conv"))
        x = tf.nn.avg_pool(tf.nn.max_pool(x, 2, 2, "VALID"), 2, 2, "VALID")
        y = tf.nn.softmax(tf.nn.bias_add(tf.reshape(x, [8, -1]) @ dense, tf.ones(10)))
        loss = tf.reduce_mean(tf.math.squared_difference(y, 0.1)) + tf.nn.l2_loss(dense)
        v1.train.GradientDescentOptimizer(0.1).minimize(loss, name="train")
        v1.global_variables_initializer()
    np.save(directory / "x.npy", case.array([8, 16, 16, 3], "f"))
    flags = ["--init=init", "--target=train", f"--feed=x={directory}/x.npy", "--steps=3"]
    flags += ["--no-pruning", "--no-folding", "--no-identity-removal"]  # fused nodes still show
    logdir, trace = directory / "logs", directory / "trace.json"
    stepscope("run", save_graph(graph, directory), *flags, "--logdir", logdir, "-o", trace)
    [events] = logdir.glob("events.out.tfevents.*")
    [tagged] = [e for e in summary_iterator(str(events)) if e.HasField("tagged_run_metadata")]
    metadata = v1.RunMetadata.FromString(tagged.tagged_run_metadata.run_metadata)
    [device] = metadata.step_stats.dev_stats
    return SimpleNamespace(
        graph=graph,
        logdir=logdir,
        metadata=metadata,
        nodes={node.node_name: node for node in device.node_stats},
        events=json.loads(trace.read_text())["traceEvents"],
    )


def timeline_of(metadata):
    step_stats = copy.deepcopy(metadata.step_stats)  # Timeline renumbers the threads
    chrome = timeline.Timeline(step_stats).generate_chrome_trace_format(show_memory=True)
    return json.loads(chrome)["traceEvents"]


def test_timeline_draws_each_op_its_inputs_and_the_memory(logged):
    events = timeline_of(logged.metadata)
    drawn = {event["args"]["name"]: event for event in events if event["ph"] == "X"}
    assert drawn.keys() == logged.nodes.keys()
    assert drawn["conv"]["args"] == {
        "name": "conv",
        "op": "Conv2D",
        "input0": "x",
        "input1": "kernel/read",
    }
    assert drawn["conv"]["dur"] > 0
    assert (
        max(event["args"]["CPU:0"] for event in events if event["name"] == "CPU:0")
        >= 8 * 16 * 16 * 8 * 4
    )


def test_tfprof_finds_each_nodes_time_and_memory(logged):
    options = v1.profiler.ProfileOptionBuilder(
        v1.profiler.ProfileOptionBuilder.time_and_memory(0, 0)
    )
    root = v1.profiler.profile(
        logged.graph, logged.metadata, options=options.with_empty_output().build()
    )
    assert root.total_exec_micros == sum(
        max(node.op_end_rel_micros, 1) for node in logged.nodes.values()
    )
    [conv] = [node for node in root.children if node.name == "conv"]
    assert conv.exec_micros == logged.nodes["conv"].op_end_rel_micros
    assert conv.output_bytes == conv.residual_bytes == 8 * 16 * 16 * 8 * 4
    assert conv.requested_bytes > conv.output_bytes  # its patches too


def test_the_executed_graph_loads_and_has_just_what_ran(logged):
    [executed] = logged.metadata.partition_graphs
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(executed, name="")
    assert {op.name for op in graph.get_operations()} == {*logged.nodes, "x"}
    assert {op.device for op in graph.get_operations()} == {
        "/job:localhost/replica:0/task:0/device:CPU:0"
    }
    assert "init" not in logged.nodes


def test_spans_have_shapes_bytes_and_tensorflows_flops(logged):
    spans = {event["name"]: event.get("args", {}) for event in logged.events if event["ph"] == "X"}
    assert spans["conv:Conv2D"]["shapes"] == "[8,16,16,3];[3,3,3,8]"
    assert spans["conv:Conv2D"]["bytes"] == 4 * (8 * 16 * 16 * (3 + 8) + 3 * 3 * 3 * 8)
    counted = set()
    for name in logged.nodes:
        op = logged.graph.get_operation_by_name(name)
        if all(tensor.shape.is_fully_defined() for tensor in [*op.inputs, *op.outputs]):
            theirs = tf_ops.get_stats_for_node_def(logged.graph, op.node_def, "flops").value
            assert spans[f"{name}:{op.type}"].get("flops", 0) == (theirs or 0), name
            counted |= {op.type} if theirs else set()
    assert counted >= {
        "Conv2D",
        "Conv2DBackpropFilter",
        "MatMul",
        "MaxPoolGrad",
        "AvgPoolGrad",
        "Softmax",
    }


def test_tensorboard_serves_the_graph_with_its_timings(logged):
    def get(path):
        with urlopen(f"{origin}/data/plugin/graphs/{path}", timeout=60) as reply:
            return reply.read().decode()

    with tensorboard(logged.logdir) as origin:
        for _ in range(300):
            if json.loads(get("info")).get(".", {}).get("tags"):
                break
            time.sleep(0.1)
        assert json.loads(get("info"))["."]["tags"]["step 2"]["profile"]
        graph = text_format.Parse(get("graph?run=."), v1.GraphDef())
        served = text_format.Parse(get("run_metadata?run=.&tag=step+2"), v1.RunMetadata())
    assert served.step_stats == logged.metadata.step_stats
    assert {node.name for node in graph.node} > set(logged.nodes)


def test_xprof_has_the_steps_and_the_ops(logged):
    assert len(xprof_tools.steps(logged.logdir)) == 3
    assert xprof_tools.op_stats(logged.logdir)["conv"]["occurrences"] == 3


def test_xprofs_memory_profile_has_each_devices_peak(runtime_files):
    profile = xprof_tools.tool(runtime_files / "logs", "memory_profile")[
        "memoryProfilePerAllocator"
    ]
    for index, peak in enumerate((runtime_files / "peaks.txt").read_text().split()):
        summary = profile[f"CPU:{index}"]["profileSummary"]
        assert summary["peakStats"]["peakBytesInUse"] == peak != "0"
        assert summary["memoryCapacity"] == str(1 << 20)


def test_a_context_exports_what_ran_since_the_last_export(runtime_files):
    first, second = (
        v1.RunMetadata.FromString((runtime_files / f"{name}_export.pb").read_bytes())
        for name in ("first", "second")
    )

    def ran(metadata):
        return {
            device.device.split("device:")[1]: {node.node_name for node in device.node_stats}
            for device in metadata.step_stats.dev_stats
        }

    inner = {f"Layer/{name}" for name in ("ReadVariableOp", "MatMul", "Tanh", "Const", "Split")}
    assert ran(first) == {"CPU:0": {"Layer"}, "CPU:0/functions": inner, "CPU:1": {"Exp"}}
    assert ran(second) == {"CPU:0": {"Neg"}}
    assert {node.name for node in first.function_graphs[0].partition_graphs[0].node} > inner
    assert not second.function_graphs
    assert {event["name"] for event in timeline_of(first)} >= {"Layer", "MatMul", "Exp"}
