"""The files, programs and variables that the manual's samples take for granted."""

import gzip
import os

import numpy as np
import tensorflow as tf

from support import jobs
from support.graphs import session_for
from support.programs import BIN, stepscope
from support.tfprof import traced
from support.training import write_run

v1 = tf.compat.v1

# What a page's C++ fragments find in scope. A page that is not here gets nothing.
CXX_CONTEXTS = {
    "model": """
        using namespace stepscope;
        GraphBuilder builder;
        const Output x = builder.Placeholder("x", DType::kFloat32, {Shape{2, 2}});
        builder.Op("MatMul", {x, x});
        Session session(builder.graph());
        const RunRequest request{.feeds = {{"x", Tensor({2, 2}, std::vector<float>(4))}},
                                 .fetches = {"MatMul"}};""",
    "recording": 'const auto Train = [] { STEPSCOPE_SPAN("train"); };',
    "runtime": "const stepscope::Tensor images({1, 8, 8, 3}, std::vector<float>(192));",
    "training": """
        using namespace stepscope;
        GraphBuilder root;
        const Output x = root.Placeholder("x", DType::kFloat32, {Shape{2}});
        const auto w = root.AddVariable("w", root.Constant(MakeLiteral<float>({2}, {0.5F})));
        const Output loss = root.Op("L2Loss", {root.Op("Mul", {x, w.value})});
        const Tensor batch({2}, std::vector<float>{1, 2});""",
}
CXX_CONTEXT_HEADERS = ["builder.h", "profiler.h", "session.h"]


def write_traces(directory):
    def write_packed(name, **how):
        path = directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(write_run(path, **how).read_bytes()))

    write_run(directory / "trace.json", stalls=[26])
    write_packed("trace.json.gz", stalls=[26])
    write_packed("huge.json.gz")
    for seed in range(3):
        write_packed(f"before/{seed}.json.gz", seed=seed)
        write_packed(f"after/{seed}.json.gz", seed=seed + 3, attention=1.6)
        write_run(directory / f"rank{seed}.json", seed=seed, rank=seed)
    stepscope("convert", directory / "trace.json", "--logdir", directory / "logs")

    recorded = os.environ | {"STEPSCOPE_FLIGHT_PATH": str(directory / "killed.stepscope")}
    with jobs.running(BIN / "job", "wait", env=recorded) as waiting:
        assert waiting.stdout.readline()


def write_graph(graph, path):
    path.write_bytes(graph.as_graph_def(add_shapes=True).SerializeToString())


def write_small_graphs(directory):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        y = tf.nn.relu(x @ v1.get_variable("w", initializer=np.eye(2, dtype="f")), name="y")
        v1.train.GradientDescentOptimizer(1e-3).minimize(tf.nn.l2_loss(y), name="train")
        v1.global_variables_initializer()
    write_graph(graph, directory / "graph.pb")
    np.save(directory / "x.npy", np.ones((4, 2), "f"))

    with tf.Graph().as_default() as graph:
        tf.tanh(v1.placeholder(tf.float32, [None, 2], name="input"), name="pooled")
    write_graph(graph, directory / "encoder.pb")


def write_cnn(directory):
    """As a GraphDef with a run and an op log, and as a SavedModel."""
    images = np.ones((1, 8, 8, 3), "f")
    np.save(directory / "images.npy", images)
    with tf.Graph().as_default() as graph, session_for(graph) as session:
        y = x = v1.placeholder(tf.float32, [None, 8, 8, 3], name="x")
        for layer, channels in [("conv1", 16), ("conv2", 32)]:
            with v1.variable_scope(layer):
                ones = np.ones((3, 3, y.shape[-1], channels), "f")
                weights = v1.get_variable("weights", initializer=ones)
                y = tf.nn.relu(tf.nn.conv2d(y, weights, 1, "SAME"))
        session.run(v1.global_variables_initializer())
        run = traced(session, y, {x: images})
        (directory / "step.pb").write_bytes(run.SerializeToString())
        v1.profiler.write_op_log(graph, str(directory), run_meta=run)
        write_graph(graph, directory / "cnn.pb")
        saved = str(directory / "saved_model")
        v1.saved_model.simple_save(session, saved, {"images": x}, {"output_0": y})


def write_programs(directory):
    for name in ("app", "train"):
        (directory / name).write_text(f"#!/bin/sh\nexec '{BIN}/job' family\n")
        (directory / name).chmod(0o755)
    (directory / "train.py").write_text("import stepscope\nwith stepscope.step('train'): pass\n")


def write_all(directory):
    for write in (write_traces, write_small_graphs, write_cnn, write_programs):
        write(directory)
