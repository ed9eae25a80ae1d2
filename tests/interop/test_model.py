"""`stepscope model` beside TensorFlow's own tfprof."""

import contextlib
import json
import random
import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from support.graphs import save_graph
from support.programs import error_of, run, stepscope, stepscope_json
from support.tfprof import Builder, Recorded, ask_stepscope, ask_tfprof, table_of, traced
from tensorflow.core.profiler import tfprof_options_pb2, tfprof_output_pb2
from tensorflow.python.summary.summary_iterator import summary_iterator
from tensorflow.python.util import _pywrap_tfprof

v1 = tf.compat.v1

VIEWS = ["scope", "op", "graph", "code"]
TIMES = ["micros", "accelerator_micros", "cpu_micros"]
FIGURES = ["params", "float_ops", "bytes", "peak_bytes", "residual_bytes", "output_bytes", *TIMES]
EVERYTHING = Builder().with_max_depth(10000).build() | {
    "select": [*FIGURES, "occurrence", "device", "op_types"]
}


@contextlib.contextmanager
def tfprof_on(recorded):
    recorded.load_into_tfprof()
    try:
        yield
    finally:
        _pywrap_tfprof.DeleteProfiler()


@contextlib.contextmanager
def old_control_flow():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def weights(name, *shape):
    return v1.Variable(np.full(shape, 0.01, "f"), name=name, use_resource=False)


def network(x):
    with tf.name_scope("features"):
        x = tf.nn.relu(tf.nn.conv2d(x, weights("kernel", 3, 3, 3, 8), 2, "SAME"))
        x = tf.nn.max_pool(tf.nn.bias_add(x, weights("bias", 8)), 2, 2, "VALID")
    with tf.name_scope("head"):
        return tf.reshape(x, [-1, 128]) @ weights("dense", 128, 10)


def minimize(y):
    loss = tf.reduce_mean(tf.math.squared_difference(tf.nn.softmax(y), 0.1))
    return v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, name="train")


def moved_to_a_gpu(metadata):
    """The run as if the convolutions had run on a GPU, whose kernels were recorded."""
    [cpu] = [d for d in metadata.step_stats.dev_stats if d.device.endswith("device:CPU:0")]
    gpu = metadata.step_stats.dev_stats.add(device=cpu.device.replace("CPU", "GPU"))
    streams = metadata.step_stats.dev_stats.add(device="/device:GPU:0/stream:all")
    for node in [node for node in cpu.node_stats if "Conv2D" in node.node_name]:
        gpu.node_stats.append(node)
        kernel = streams.node_stats.add(node_name=f"{node.node_name}:Conv2D", op_end_rel_micros=7)
        kernel.all_start_micros = node.all_start_micros + 5
        cpu.node_stats.remove(node)
    return metadata


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Three steps of TensorFlow's, with a loop and an open batch size."""
    with tf.Graph().as_default() as graph, old_control_flow():
        x = v1.placeholder(tf.float32, [None, 16, 16, 3], name="x")
        turn = weights("turn", 10, 10)
        y = network(x)
        _, turned = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y @ turn), (0, y))
        train, init = minimize(y), v1.global_variables_initializer()
    with v1.Session(graph=graph) as session:
        session.run(init)
        feeds = {x: np.ones([4, 16, 16, 3], "f")}
        runs = [traced(session, ends, feeds) for ends in [(train, turned), train, (train, turned)]]
    return Recorded.of(graph, list(map(moved_to_a_gpu, runs)), tmp_path_factory.mktemp("trained"))


def random_options(rng):
    names = [".*Conv2D.*", "features.*", "gradients.*", ".*MatMul", r".*\.py:\d{1,3}:.*", "head"]
    options = EVERYTHING | {
        "select": rng.sample(EVERYTHING["select"], rng.randint(1, 4)),
        "step": rng.randint(-1, 2),
        "account_displayed_op_only": rng.random() < 0.5,
    }
    types = ["_trainable_variables", ".*gpu.*", "MatMul|Conv2D", "VariableV2|Const"]
    choices = {
        "max_depth": rng.choice([1, 2, 3, 5, 50]),
        f"min_{rng.choice([*FIGURES, 'occurrence'])}": rng.choice([1, 2, 30]),
        "account_type_regexes": [rng.choice(types)],
    }
    for kind in ["start", "trim", "show", "hide"]:
        choices[f"{kind}_name_regexes"] = rng.sample(names, 2)
    return options | dict(rng.sample(sorted(choices.items()), rng.randint(0, 3)))


def comparable(row):
    """Without input shapes, for which tfprof always takes the source's first output."""
    for node in getattr(row, "graph_nodes", [row]):
        node.ClearField("input_shapes")
    children = sorted(map(comparable, row.children))
    row.ClearField("children")
    return str(row), children


def assert_same_answers(inputs, view, options, directory):
    their_table, theirs = ask_tfprof(view, options, directory)
    our_table, ours = ask_stepscope(inputs, view, options, directory)
    # Filters can bring lines of one name side by side, and those have no order.
    arranged = sorted if view == "code" and options != EVERYTHING else list
    assert arranged(our_table.splitlines()) == arranged(their_table.splitlines()), options
    assert comparable(ours) == comparable(theirs), options


@pytest.mark.parametrize("view", VIEWS)
def test_any_options_give_tfprofs_table_and_message(trained, view, tmp_path):
    rng = random.Random(view)
    for options in [EVERYTHING, *(random_options(rng) for _ in range(25))]:
        with tfprof_on(trained):
            assert_same_answers(trained.inputs, view, options, tmp_path)


@pytest.mark.parametrize("view", VIEWS)
def test_rows_are_in_tfprofs_order_but_for_ties(trained, view, tmp_path):
    def outline(row, field):
        """The order of each row's children, whose own outlines may come in any order."""
        children = [outline(child, field) for child in row.children]
        return getattr(row, field), [child[0] for child in children], sorted(children)

    fields = {"params": "parameters", "bytes": "requested_bytes", "cpu_micros": "cpu_exec_micros"}
    for order, field in (fields | {"float_ops": "float_ops", "micros": "exec_micros"}).items():
        options = EVERYTHING | {"order_by": order}
        with tfprof_on(trained):
            _, theirs = ask_tfprof(view, options, tmp_path)
        _, ours = ask_stepscope(trained.inputs, view, options, tmp_path)
        assert outline(ours, f"total_{field}") == outline(theirs, f"total_{field}"), order


def test_presets_are_tfprofs(trained, tmp_path):
    with tfprof_on(trained):
        for preset, options in [
            ("params", Builder.trainable_variables_parameter()),
            ("flops", Builder.float_operation()),
            ("time", Builder.time_and_memory()),
        ]:
            ours = stepscope("model", *trained.inputs, "--preset", preset)
            theirs, _ = ask_tfprof("scope", options, tmp_path)
            assert sorted(table_of(ours).splitlines()) == sorted(theirs.splitlines()), preset


def test_a_run_fills_in_shapes_as_in_tfprof(trained):
    logged, counted = (stepscope_json("model", *i) for i in (trained.inputs, trained.without_log))
    assert counted["total_float_ops"] == logged["total_float_ops"] > 0


def test_a_run_of_the_same_names_with_other_sizes_gets_a_warning(trained, tmp_path):
    assert "another graph" not in run("model", *trained.inputs).stderr
    graph = v1.GraphDef.FromString((trained.directory / "graph.pb").read_bytes())
    for node in graph.node:
        node.attr["_output_shapes"].Clear()
    (tmp_path / "bare.pb").write_bytes(graph.SerializeToString())
    flags = ["--shape=x=2,16,16,3", "--run-metadata", trained.directory / "run0.pb"]
    warnings = run("model", tmp_path / "bare.pb", *flags).stderr
    assert "step 0 may be from another graph or batch size" in warnings


def test_each_reads_the_others_profile_file(trained, tmp_path):
    with tfprof_on(trained):
        _pywrap_tfprof.WriteProfile(str(tmp_path / "theirs"))
        for view in VIEWS:
            assert_same_answers([tmp_path / "theirs"], view, EVERYTHING, tmp_path)
    stepscope("model", *trained.inputs, "--save-profile", tmp_path / "ours")
    _pywrap_tfprof.ProfilerFromFile(str(tmp_path / "ours"))
    try:
        for view in VIEWS:
            assert_same_answers(trained.inputs, view, EVERYTHING, tmp_path)
    finally:
        _pywrap_tfprof.DeleteProfiler()


def test_advice_is_tfprofs(trained, tmp_path):
    stepscope("model", *trained.inputs, "--advise", "--proto", tmp_path / "advice.pb")
    ours = tfprof_output_pb2.AdviceProto.FromString((tmp_path / "advice.pb").read_bytes()).checkers
    request = tfprof_options_pb2.AdvisorOptionsProto(checkers={name: {} for name in ours})
    with tfprof_on(trained):
        data = _pywrap_tfprof.Profile("advise", request.SerializeToString())
    theirs = tfprof_output_pb2.AdviceProto.FromString(data).checkers
    assert "utilization" in ours["AcceleratorUtilizationChecker"].reports[0]
    for name in ["AcceleratorUtilizationChecker", "ExpensiveOperationChecker"]:
        assert ours[name] == theirs[name]
    for checkers in [ours, theirs]:
        [report] = checkers["OperationChecker"].reports
        assert "NCHW" in report
    listed = stepscope_json("model", *trained.inputs, "--advise")["checkers"]
    assert {c["name"]: c["reports"] for c in listed} == {n: c.reports for n, c in ours.items()}


def test_a_run_of_our_runtime_gives_tfprofs_answers(tmp_path):
    with tf.Graph().as_default() as graph:
        minimize(network(v1.placeholder(tf.float32, [4, 16, 16, 3], name="x")))
        v1.global_variables_initializer()
    np.save(tmp_path / "x.npy", np.ones([4, 16, 16, 3], "f"))
    flags = ["--init=init", "--target=train", f"--feed=x={tmp_path}/x.npy", "--steps=2"]
    stepscope("run", save_graph(graph, tmp_path), *flags, "--logdir", tmp_path / "logs")
    [events] = tmp_path.glob("logs/events.out.tfevents.*")
    [tagged] = [e for e in summary_iterator(str(events)) if e.HasField("tagged_run_metadata")]
    metadata = v1.RunMetadata.FromString(tagged.tagged_run_metadata.run_metadata)
    recorded = Recorded.of(graph, [metadata], tmp_path)
    with tfprof_on(recorded):
        for view in VIEWS:
            assert_same_answers(recorded.inputs, view, EVERYTHING, tmp_path)
        # The event file's graph has no shapes, and it has no op log.
        assert_same_answers([events], "op", EVERYTHING | {"select": FIGURES}, tmp_path)
        shapes = EVERYTHING | {"select": ["input_shapes"], "show_name_regexes": ["MatMul|Conv2D"]}
        for view in ["op", "scope"]:
            options = shapes if view == "op" else shapes | {"show_name_regexes": [".*/Conv2D"]}
            theirs = ask_tfprof(view, options, tmp_path)
            assert ask_stepscope(recorded.inputs, view, options, tmp_path) == theirs


def test_pprof_shows_each_lines_figures(trained, tmp_path):
    flags = ["--view=code", "--select=float_ops,micros", "--pprof", tmp_path / "model.pprof"]
    report = stepscope_json("model", *trained.inputs, *flags)
    pprof = ["go", "tool", "pprof", "-top", "-nodefraction=0", "-sample_index=float_ops"]
    top = subprocess.check_output([*pprof, tmp_path / "model.pprof"], text=True)
    assert f"of {report['total_float_ops']} total" in top
    assert re.search(r"% +test_model\.py:\d+:network$", top, re.MULTILINE)


def test_the_timeline_has_each_run_and_the_memory(trained, tmp_path):
    report = stepscope_json("model", *trained.inputs, "--step=2", "--timeline", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert sum(span["dur"] for span in spans) == report["total_exec_micros"]
    assert sum(span["name"] == "while/matmul" for span in spans) == 3
    assert max(max(e["args"].values()) for e in events if e["ph"] == "C") >= 4 * 8 * 8 * 8 * 4


def flops_by_node(report):
    ops = report["root"]["children"]
    return {n["name"]: n["float_ops"] for op in ops for n in op["graph_nodes"] if n["float_ops"]}


def test_shapes_are_inferred_for_ops_that_the_runtime_lacks(tmp_path):
    with tf.Graph().as_default() as graph, old_control_flow():
        x = v1.placeholder(tf.float32, [2, 9, 12, 12, 3])
        x = tf.nn.conv3d(x, tf.ones([3, 3, 3, 3, 8]), [1, 2, 1, 1, 1], "VALID")
        x = tf.reduce_sum(tf.nn.max_pool3d(x, 2, 2, "SAME"), 1)
        x = tf.nn.dilation2d(x, tf.ones([2, 2, 8]), [1] * 4, "VALID", "NHWC", [1, 2, 2, 1])
        x = tf.nn.depth_to_space(tf.nn.lrn(tf.image.resize(x, [6, 6])), 2) * 2
        x = tf.pad(tf.math.atan(x), [[0, 0], [1, 1], [2, 2], [0, 0]], "REFLECT") + 1
        x = tf.reshape(x, tf.stack([tf.shape(x, name="sizes")[0] * 2, -1]))
        x = tf.cond(x[0, 0] > 0, lambda: tf.square(x), lambda: -x)
        _, x = tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * x), (0, x))
        rows = tf.TensorArray(tf.float32, 2, element_shape=[5]).unstack(tf.ones([2, 5]))
        tf.math.rsqrt(rows.read(1) + rows.gather([0, 1]))
        tf.math.log(tf.gather_nd(tf.math.top_k(x, 5).values, [[0], [1]]))
        minimize(network(v1.placeholder(tf.float32, [4, 16, 16, 3])))
    log = v1.profiler.OpLogProto.FromString(
        (Recorded.of(graph, [], tmp_path).directory / "op_log.pb").read_bytes()
    )
    expected = {entry.name: entry.float_ops for entry in log.log_entries if entry.float_ops}
    assert {"Conv3D", "Dilation2D", "Log"} <= expected.keys()
    assert flops_by_node(stepscope_json("model", tmp_path / "graph.pb", "--view=op")) == expected
    (tmp_path / "bare.pbtxt").write_text(text_format.MessageToString(graph.as_graph_def()))
    assert flops_by_node(stepscope_json("model", tmp_path / "bare.pbtxt", "--view=op")) == expected


def test_function_bodies_are_counted_as_often_as_they_run(tmp_path):
    @tf.function
    def layer(x):
        return tf.math.top_k(tf.linalg.matmul(x, x, name="inner"), 4).values * 2

    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [4, 4], name="x")
        y = layer(x)
        _, z = tf.while_loop(lambda i, _: i < 5, lambda i, z: (i + 1, z @ x), (0, y))
    path = save_graph(graph, tmp_path)
    static = stepscope_json("model", path, "--view=op")
    flops = flops_by_node(static)
    assert (flops["PartitionedCall/inner"], flops["PartitionedCall/mul"]) == (128, 16)
    [in_loop] = [name for name in flops if re.fullmatch("while/body/.*matmul.*", name)]
    assert flops[in_loop] == 128
    assert {"op": "TopKV2", "reason": "no formula", "nodes": 1} in static["uncounted"]
    with v1.Session(graph=graph) as session:
        metadata = traced(session, z, {x: np.ones([4, 4], "f")})
    (tmp_path / "run.pb").write_bytes(metadata.SerializeToString())
    ran = stepscope_json("model", path, "--view=op", "--run-metadata", tmp_path / "run.pb")
    assert flops_by_node(ran)[in_loop] == 5 * 128


def test_a_given_batch_size_reaches_the_rows_that_a_loop_reads(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [3, None, 5], name="x")
        rows = tf.TensorArray(tf.float32, 3).unstack(x)
        tf.while_loop(
            lambda i, _: i < 3,
            lambda i, _: (i + 1, tf.reduce_max(tf.square(rows.read(i)))),
            (0, 0.0),
        )
    report = stepscope_json("model", save_graph(graph, tmp_path), "--shape=x=3,7,5", "--view=op")
    assert flops_by_node(report)["while/body/Square"] == 7 * 5


def test_a_given_size_outweighs_the_op_log_and_stops_at_a_loop_that_changes_it(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 8], name="x")
        tf.matmul(x, tf.ones([8, 4]), name="before")
        _, grown = tf.while_loop(
            lambda i, _: i < 6, lambda i, y: (i + 1, tf.concat([y, y], 0)), (0, x)
        )
        tf.matmul(grown, tf.ones([8, 4]), name="after")
    log = v1.profiler.OpLogProto(id_to_string={0: "none"})
    log.log_entries.add(name="before", float_ops=64)
    (tmp_path / "log.pb").write_bytes(log.SerializeToString())
    flags = ["--view=op", "--shape=x=10,8", "--op-log", tmp_path / "log.pb"]
    report = stepscope_json("model", save_graph(graph, tmp_path), *flags)
    assert flops_by_node(report)["before"] == 640
    assert {"op": "MatMul", "reason": "unknown shapes", "nodes": 1} in report["uncounted"]


def test_a_row_has_its_shape_whatever_its_index(tmp_path):
    with tf.Graph().as_default() as graph:
        rows = v1.placeholder(tf.float32, [5, 4, 8])
        tf.square(rows[v1.placeholder(tf.int32, [])], name="of_row")
    (tmp_path / "bare.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert flops_by_node(stepscope_json("model", tmp_path / "bare.pb", "--view=op"))["of_row"] == 32


def test_an_adjoint_batched_product_is_counted_right_despite_the_op_log(tmp_path):
    with tf.Graph().as_default() as graph:
        tf.matmul(tf.ones([2, 5, 4]), tf.ones([2, 5, 6]), adjoint_a=True)
    assert (
        stepscope_json("model", *Recorded.of(graph, [], tmp_path).inputs)["total_float_ops"] == 480
    )


def test_unknown_shapes_are_named_and_can_be_given(tmp_path):
    with tf.Graph().as_default() as graph:
        network(v1.placeholder(tf.float32, [None, 16, 16, 3], name="x"))
    path = Recorded.of(graph, [], tmp_path).directory / "graph.pb"
    unknown = run("model", path).stderr
    assert "FLOPs not counted (no formula): Relu x1" in unknown
    assert "FLOPs not counted (unknown shapes): BiasAdd x1, Conv2D x1, MatMul x1" in unknown
    assert "'x' [?,16,16,3]. Give them, as in --shape x=1,16,16,3" in unknown
    given = stepscope_json("model", path, "--shape", "x=2,16,16,3", "--view=op")
    assert flops_by_node(given)["head/matmul"] == 2 * 2 * 128 * 10
    assert "which cannot be [2,9]" in error_of("model", path, "--shape", "x=2x9")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--select=params,flop"], "there is no column 'flop'"),
        (["--order-by=size"], "there is no order 'size'"),
        (["--view=tree"], "there is no view 'tree'"),
        (["--hide-name-regexes=a("], "hide_name_regexes: 'a(' is not a regular expression"),
        (["--min-bytes=-1"], "min_bytes must be a whole number"),
        (["--min-size=1"], "--min-size"),
        (["--step=7"], "there is no step 7; the steps are 0, 1, 2"),
        (["--view=code"], "give an op log"),
        (["--shape=y=1"], "'y' is not in the graph"),
        (["--shape=x=1,,2"], "as in images="),
        (["--run-metadata={}/graph.pb"], "RunMetadata"),
        (["--op-log={}/run0.pb"], "this is not a binary OpLogProto"),
        (["--op-log={}/missing.pb"], "missing.pb"),
    ],
)
def test_bad_input_is_named(trained, flags, cause):
    flags = [flag.format(trained.directory) for flag in flags]
    assert cause in error_of("model", *trained.without_log, *flags)
