"""Our gradients and optimisers match TensorFlow's, and each reads the other's checkpoints."""

import os
import subprocess
import zlib

import numpy as np
import pytest
import tensorflow as tf
from support.graphs import assert_matches, run_graph, save_graph, session_for
from support.op_cases import ALL, MAKERS, Cases, convolution_kin
from support.programs import BIN, error_of, stepscope

v1 = tf.compat.v1
USES = int(os.environ.get("STEPSCOPE_CASES_PER_OP", "10"))

DIFFERENTIABLE = {
    "of one": """Cast Neg Abs Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sin Cos Erf Erfc Tanh
        Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Softmax LogSoftmax""",
    "of several": """Add AddV2 AddN Sub Mul Div RealDiv DivNoNan FloorMod Pow Maximum Minimum
        SquaredDifference Select SelectV2 Sum Mean Max Min Cumsum L2Loss""",
    "layers": """MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum BiasAdd Conv2D
        Conv2DBackpropInput DepthwiseConv2dNative MaxPool AvgPool FusedBatchNorm FusedBatchNormV2
        FusedBatchNormV3 SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits""",
    "arrays": """Identity IdentityN EnsureShape CheckNumerics Reshape ExpandDims Squeeze Fill
        Transpose ReverseV2 ConcatV2 Split SplitV Pack Unpack Slice StridedSlice Pad Tile
        BroadcastTo SpaceToBatchND BatchToSpaceND Gather GatherV2 MatrixBandPart""",
}


def changed(graph, directory, how, *arguments, lines=()):
    """The path of the graph that our API makes of TensorFlow's."""
    command = [BIN / "write_runtime_files", how, save_graph(graph, directory), *arguments]
    path = directory / "changed.pb"
    path.write_bytes(subprocess.check_output(command, input="\n".join(lines).encode()))
    return path


class Floats(Cases):
    def pick(self, choices):
        floats = [choice for choice in choices if choice is np.float32 or choice is np.float64]
        return super().pick(floats or choices)

    def values(self, shape, dtype, spread=1):
        return super().values(shape, dtype, min(spread, 1))

    def index(self, values):
        return tf.constant(np.int32(values))  # TensorFlow's gradients mix up the two widths


def tensorflow_has_a_gradient(node):
    if node.type == "SoftmaxCrossEntropyWithLogits":
        return node.inputs[0].shape == node.inputs[1].shape
    if node.type == "DepthwiseConv2dNative":
        return node.inputs[0].shape[0] > 0  # else it leaves the filter's uninitialised
    if node.type.startswith("FusedBatchNorm"):
        return node.get_attr("is_training") or node.get_attr("data_format").endswith(b"C")
    return node.type != "MaxPool" or node.get_attr("ksize")[3] == 1


def uses_of(op, count):
    """Each is a node's first output, a weight for that, and TensorFlow's gradient by input."""
    for i in range(count):
        case = Floats([zlib.crc32(op.encode()), i])
        make = convolution_kin if op == "Conv2D" else MAKERS[op]
        y = tf.nest.flatten(make(op, case))[0].op.outputs[0]
        xs = {at: x for at, x in enumerate(y.op.inputs) if x.dtype.is_floating}
        known = [value for value in map(tf.get_static_value, xs.values()) if value is not None]
        is_tame = all((abs(value) < 50).all() for value in known)
        if not (y.dtype.is_floating and xs and is_tame and tensorflow_has_a_gradient(y.op)):
            continue
        weight = tf.random.stateless_uniform(tf.shape(y), [i, 1], dtype=y.dtype) + 0.5
        gradients = tf.gradients(y, list(xs.values()), weight)
        theirs = {}
        for (at, x), gradient in zip(xs.items(), gradients, strict=True):
            # Some of the sizes are known to us only when the graph runs.
            declared = case.pick([None, [None] * x.shape.rank, x.shape, x.shape])
            y.op._update_input(at, v1.placeholder_with_default(x, declared))
            if gradient is not None:
                theirs[y.op.inputs[at].name] = tf.convert_to_tensor(gradient)
        yield y, weight, theirs


@pytest.mark.parametrize("family", DIFFERENTIABLE)
def test_gradients_on_random_arguments(family, tmp_path):
    ops = DIFFERENTIABLE[family].split()
    with tf.Graph().as_default() as graph:
        uses = [use for op in ops for use in uses_of(op, USES * (5 if op == "Einsum" else 1))]
    lines = [
        " ".join([f"ours{i}", y.name, weight.name, *theirs])
        for i, (y, weight, theirs) in enumerate(uses)
    ]
    path = changed(graph, tmp_path, "gradients", lines=lines)
    made = {node.name for node in v1.GraphDef.FromString(path.read_bytes()).node}
    nodes, expected = {}, {}
    for i, (y, _, theirs) in enumerate(uses):
        if f"ours{i}/refused" in made:
            assert y.op.type in ("Einsum", "GatherV2")
            continue
        for j, gradient in enumerate(theirs.values()):
            nodes[f"ours{i}/{j}"], expected[f"ours{i}/{j}"] = y.op, gradient
    assert {node.type for node in nodes.values()} == set(ops)
    with session_for(graph) as session:
        expected = session.run(expected)
    for name, actual in zip(nodes, run_graph(path, tmp_path, {}, nodes), strict=True):
        assert_matches(actual, expected[name], f"{name} of {nodes[name].node_def}")


OPTIMISERS = {
    "sgd": lambda: v1.train.GradientDescentOptimizer(0.05),
    "momentum": lambda: v1.train.MomentumOptimizer(0.05, 0.9),
    "nesterov": lambda: v1.train.MomentumOptimizer(0.05, 0.9, use_nesterov=True),
    "adam": lambda: v1.train.AdamOptimizer(0.05, epsilon=1e-3),
}


def add_model():
    case = Cases(0)

    def weights(name, *shape):
        return v1.Variable(case.array(shape, np.float32, 0.3), name=name, use_resource=True)

    x = tf.gather(weights("table", 4, 8, 8, 2), [0, 1, 2, 3, 1, 0])
    x = tf.nn.conv2d(x, weights("kernel", 3, 3, 2, 4), 1, "SAME")
    x = v1.nn.fused_batch_norm(x, weights("scale", 4), tf.zeros(4))[0]
    x = tf.concat([tf.nn.max_pool(tf.nn.relu(x), 2, 2, "SAME"), tf.tanh(x[:, ::2, 1::2])], 3)
    dense = weights("dense", 8, 3)
    logits = tf.nn.bias_add(tf.reduce_mean(x, [1, 2]) @ dense, weights("bias", 3))
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(case.below(3, [6]), logits)
    return tf.add(tf.reduce_mean(losses), 0.1 * tf.nn.l2_loss(dense), name="loss")


def tensors_in(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_training_goes_on_from_either_sides_checkpoint(optimiser, tmp_path):
    with tf.Graph().as_default() as graph:
        loss = add_model()
        path = changed(graph, tmp_path, "train", optimiser)
        rule = OPTIMISERS[optimiser]()
        dense = [(tf.convert_to_tensor(g), v) for g, v in rule.compute_gradients(loss)]
        with tf.control_dependencies([loss]):
            train = rule.apply_gradients(dense)
        saver = v1.train.Saver()
        with session_for(graph) as session:
            session.run(v1.global_variables_initializer())
            session.run(train)
            first = saver.save(session, str(tmp_path / "theirs/first"), write_meta_graph=False)
            losses = [session.run([train, loss])[1] for _ in range(4)]
            last = saver.save(session, str(tmp_path / "theirs/last"), write_meta_graph=False)

            flags = ["--target=train", f"--restore={first}", f"--save={tmp_path}/ours/last"]
            [ours] = run_graph(path, tmp_path, {}, ["loss"], steps=4, flags=flags)
            assert_matches(ours, losses[-1], "the last loss")
            assert losses[-1] < losses[0]
            expected, actual = tensors_in(last), tensors_in(tmp_path / "ours")
            assert actual.keys() == expected.keys()
            for name, value in expected.items():
                assert_matches(np.asarray(actual[name]), value, name)

            final = session.run(loss)
            session.run(v1.global_variables_initializer())
            saver.restore(session, tf.train.latest_checkpoint(tmp_path / "ours"))
            assert_matches(np.asarray(session.run(loss)), final, "the loss from our checkpoint")


def graph_of_variables(values, directory):
    with tf.Graph().as_default() as graph:
        for i, (name, value) in enumerate(values.items()):
            v1.Variable(
                v1.placeholder(value.dtype, value.shape), name=name, use_resource=i % 2 == 0
            )
        tf.no_op("nothing")
    return save_graph(graph, directory)


def copy_through_us(values, source, directory):
    graph, copy = graph_of_variables(values, directory), directory / "copy é" / 'a"é'
    for _ in range(2):  # the second replaces the first
        stepscope("run", graph, "--target=nothing", "--restore", source, "--save", copy)
    assert sorted(path.name for path in copy.parent.iterdir()) == [
        'a"é.data-00000-of-00001',
        'a"é.index',
        "checkpoint",
    ]
    stepscope("run", graph, "--target=nothing", "--restore", copy.parent)
    np.testing.assert_equal(tensors_in(copy.parent), values)


def test_every_type_and_shape_and_an_index_of_many_blocks(tmp_path):
    case = Cases(0)
    values = {f"{'long/' * 50}{i}": case.array(case.shape(), case.pick(ALL)) for i in range(1100)}
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "theirs"),
        tensor_names=[*values, "text"],
        shape_and_slices=[""] * (len(values) + 1),
        tensors=[*values.values(), "not for us"],
    )
    copy_through_us(values, tmp_path / "theirs.index", tmp_path)


def test_shards_and_slices(tmp_path):
    cube = Cases(0).array([3, 200, 70], np.float32)
    parts = {"-:0,130:-": cube[:, :130], "-:130,70:0,5": cube[:, 130:, :5]}
    parts["0,3:130,70:5,65"] = cube[:, 130:, 5:]
    prefixes = [str(tmp_path / f"part{i}") for i in range(len(parts))]
    for prefix, (extent, part) in zip(prefixes, parts.items(), strict=True):
        tf.raw_ops.SaveV2(
            prefix=prefix,
            tensor_names=["cube"],
            shape_and_slices=[f"3 200 70 {extent}"],
            tensors=[part],
        )
    merged = str(tmp_path / "merged")
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes, destination_prefix=merged, delete_old_dirs=False
    )
    assert len(list(tmp_path.glob("merged.data-*"))) == 3
    copy_through_us({"cube": cube}, merged, tmp_path)

    (tmp_path / "merged.data-00001-of-00003").unlink()
    message = error_of("run", tmp_path / "graph.pb", "--target=nothing", "--restore", merged)
    assert "tensor 'cube'" in message
    assert "merged.data-00001-of-00003': No such file" in message
