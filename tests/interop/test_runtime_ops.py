"""Each op computes what TensorFlow's computes, and is declared as TensorFlow declares it."""

import os
import platform
import subprocess
import zlib

import numpy as np
import pytest
import tensorflow as tf
from support.graphs import assert_both_agree, assert_matches, run_graph, save_graph, session_for
from support.op_cases import MAKERS, Cases, call
from support.programs import BIN, BUILD, error_of, stepscope, stepscope_json
from tensorflow.core.framework import api_def_pb2, kernel_def_pb2, op_def_pb2

CASES_PER_OP = int(os.environ.get("STEPSCOPE_CASES_PER_OP", "25"))


def random_uses(op, count):
    seed = zlib.crc32(op.encode())
    return tf.nest.flatten([list_of(MAKERS[op](op, Cases([seed, i]))) for i in range(count)])


def list_of(outputs):
    return [outputs] if tf.is_tensor(outputs) else list(outputs)


@pytest.mark.parametrize("op", MAKERS)
def test_an_op_on_random_arguments(op, tmp_path):
    count = CASES_PER_OP * (4 if op in ("StridedSlice", "Einsum") else 1)
    with tf.Graph().as_default() as graph:
        outputs = random_uses(op, count)
    assert_both_agree(graph, outputs, tmp_path)


@pytest.mark.parametrize("instruction_set", ["baseline", "avx2", "avx512"])
def test_ops_large_enough_to_share_among_threads(instruction_set, tmp_path):
    environment = os.environ | {"STEPSCOPE_MAX_ISA": instruction_set}
    if stepscope_json("ops", "Exp", env=environment)["instruction_set"] != instruction_set:
        pytest.skip(f"this processor lacks {instruction_set}")
    case, outputs = Cases(0), []
    with tf.Graph().as_default() as graph:
        for dtype in (np.float32, np.float64):
            x = case.values([5, 41, 47, 67], dtype, 0.5)
            kernel = case.values([3, 3, 67, 35], dtype, 0.1)
            matrix = tf.reshape(x, [5 * 41, -1])
            y = tf.nn.conv2d(x, kernel, 1, "SAME")
            pooled = tf.nn.max_pool(x, 3, 2, "SAME")
            outputs += [y, pooled, *tf.gradients([y, pooled], [x, kernel], [y / 20, pooled])]
            outputs += [tf.nn.depthwise_conv2d(x, kernel[..., :2], [1] * 4, "SAME")]
            outputs += [tf.matmul(matrix, matrix, transpose_b=True), matrix[:3, :205] @ matrix]
            outputs += [tf.matmul(matrix[:, :700], matrix[:, :90], transpose_a=True)]
            outputs += [tf.matmul(matrix[:, :90], matrix[:, :700], transpose_a=True)]
            outputs += [tf.matmul(x, x, adjoint_b=True), tf.transpose(x, [3, 1, 0, 2])]
            outputs += [tf.exp(x), tf.tanh(x), tf.sigmoid(x), tf.nn.softmax(x), x * x[0, :, :1]]
            outputs += [tf.random.truncated_normal([70_001], dtype=dtype, seed=1)]
        outputs += random_uses("MatMul", 40)
    flags = ["--intra-op-threads=3", "--inter-op-threads=3"]
    assert_both_agree(graph, outputs, tmp_path, steps=1, flags=flags, env=environment)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 flushes")
def test_subnormal_numbers_are_zero_to_arithmetic_and_kept_by_copies(tmp_path):
    outputs = []
    with tf.Graph().as_default() as graph:
        for dtype in (np.float32, np.float64):
            least = np.finfo(dtype).tiny
            x = tf.constant(np.array([[least / 4, least, 4 * least]], dtype))
            outputs += [x * 0.5, x * 8, x > 0, tf.matmul(x, np.eye(3, dtype=dtype) / 2)]
            outputs += [tf.identity(x), tf.concat([x, x], 0)]
    with session_for(graph) as session:
        expected = session.run(outputs)
    names = [output.name for output in outputs]
    actual = run_graph(save_graph(graph, tmp_path), tmp_path, {}, names)
    for name, ours, theirs in zip(names, actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, name, strict=True)


def test_each_instruction_sets_code_is_sealed():
    """A shared symbol or a constructor would run AVX code on a processor that lacks it."""
    objects = sorted(BUILD.glob("runtime/numeric_*.o"))
    assert objects
    for path in objects:
        symbols = subprocess.check_output(["nm", "-g", "--defined-only", "-j", path], text=True)
        assert symbols.split() == [f"kStepscopeNumeric_{path.stem.removeprefix('numeric_')}"]
        sections = subprocess.check_output(["objdump", "-h", path], text=True)
        assert ".init_array" not in sections
        assert ".group" not in sections


def test_what_tensorflows_cpu_kernels_refuse_equals_what_they_take(tmp_path):
    """Channels first, and dilated or grouped gradients, against the same thing said otherwise."""
    case, pairs = Cases(1), []
    with tf.Graph().as_default() as graph:
        x, kernel = case.values([2, 9, 8, 4], "f8"), case.values([3, 2, 4, 6], "f8")
        first = tf.transpose(x, [0, 3, 1, 2])
        for op, inputs in [("Conv2D", [kernel]), ("MaxPool", []), ("AvgPool", [])]:
            last = {"strides": [1, 2, 3, 1]} | ({} if inputs else {"ksize": [1, 3, 2, 1]})
            moved = {name: [1, 1, *sizes[1:3]] for name, sizes in last.items()}
            ours = call(op, first, *inputs, padding="SAME", data_format="NCHW", **moved)
            pairs += [
                (ours, tf.transpose(call(op, x, *inputs, padding="SAME", **last), [0, 3, 1, 2]))
            ]

        same = {"strides": [1] * 4, "padding": "SAME"}
        holes = tf.reshape(tf.stack([kernel, 0 * kernel], axis=1), [6, 2, 4, 6])[:5]
        for op in ("Conv2D", "DepthwiseConv2dNative"):
            ours, theirs = (
                call(op, x, kernel, dilations=[1, 2, 1, 1], **same),
                call(op, x, holes, **same),
            )
            pairs += [(ours, theirs)]
            pairs += zip(
                *(tf.gradients(y, [x, kernel], theirs) for y in (ours, theirs)), strict=True
            )
        shallow = kernel[:, :, :2]
        halves = zip(tf.split(x, 2, 3), tf.split(shallow, 2, 3), strict=True)
        theirs = tf.concat([call("Conv2D", *half, **same) for half in halves], 3)
        ours = call("Conv2D", x, shallow, **same)
        pairs += zip(*(tf.gradients(y, [x, shallow], theirs) for y in (ours, theirs)), strict=True)
    names = [tensor.name for pair in pairs for tensor in pair]
    values = run_graph(save_graph(graph, tmp_path), tmp_path, {}, names)
    for name, ours, theirs in zip(names[::2], values[::2], values[1::2], strict=True):
        assert_matches(ours, theirs, name)


def test_bad_values_and_what_is_not_supported_are_named(tmp_path):
    with tf.Graph().as_default() as graph:
        hidden = lambda value: tf.compat.v1.placeholder_with_default(value, None)  # noqa: E731
        x = hidden(tf.zeros([2, 3]))
        causes = {
            tf.gather(x, hidden([2])): "index 2 is out of range",
            x[hidden(-3)]: "index -3 is out of range",
            tf.slice(x, hidden([1, 1]), [2, 1]): "out of range for [2,3]",
            x + hidden([1.0, 2.0]): "[2,3] and [2] cannot be broadcast",
            x @ x: "cannot multiply [2,3] by [2,3]",
            tf.reshape(x, hidden([4, -1])): "cannot reshape [2,3] to [4,?]",
            tf.reduce_sum(x, hidden(2)): "axis 2 is out of range",
            tf.transpose(x, hidden([0, 0])): "given twice",
            tf.fill(hidden([2**30, 2**30]), 0.0): "too large for any memory",
            tf.fill(hidden([2**22, 2**22]), 0.0): "cannot allocate",
            tf.tile(x, hidden(np.int64([2**62, 1]))): "too large for any memory",
            tf.range(hidden(1e30)): "too long for any memory",
            hidden(1) // 0: "division by zero",
            call("SparseSoftmaxCrossEntropyWithLogits", x, [0, 3])[0]: "label 3 is out of range",
            tf.debugging.check_numerics(x / 0, "mine"): "mine: the tensor holds",
            call("MaxPool", x[None, None], [2, 1, 1, 1], [1] * 4, "SAME"): "not supported",
            tf.constant("text"): "string is not supported",
            tf.cast(x, tf.float16): "half is not supported",
        }
    path = save_graph(graph, tmp_path)
    for tensor, cause in causes.items():
        message = error_of("run", path, "--fetch", tensor.name)
        assert cause in message
        assert f"node '{tensor.op.name}'" in message


def listed(message, form, *name):
    command = [BIN / "stepscope", "ops", *name, "--format", form]
    return message.FromString(subprocess.check_output(command))


def test_every_op_is_declared_as_in_tensorflow():
    def args(arguments):
        return [
            (a.name, a.type, a.type_attr, a.number_attr, a.type_list_attr, a.is_ref)
            for a in arguments
        ]

    def attrs(op):
        return {a.name: (a.type, a.default_value, a.has_minimum, a.minimum) for a in op.attr}

    for ours in listed(op_def_pb2.OpList, "op-list").op:
        theirs = tf.Graph().op_def_for_type(ours.name)
        assert args(ours.input_arg) == args(theirs.input_arg), ours.name
        assert args(ours.output_arg) == args(theirs.output_arg), ours.name
        assert attrs(ours) == attrs(theirs), ours.name
        assert ours.is_stateful == theirs.is_stateful, ours.name


def test_every_op_has_a_kernel_a_summary_and_a_comparison():
    names = [op["name"] for op in stepscope_json("ops")["ops"]]
    assert [
        kernel.op for kernel in listed(kernel_def_pb2.KernelList, "kernel-list").kernel
    ] == names
    apis = listed(api_def_pb2.ApiDefs, "api-defs").op
    assert [api.graph_op_name for api in apis if api.summary] == names
    # test_runtime_graphs.py compares those that have state or call functions.
    elsewhere = ("Var", "Assign", "Apply", "Resource", "Call", "If", "Case", "While")
    uncompared = {name for name in names if not any(part in name for part in elsewhere)}
    assert uncompared - set(MAKERS) == {"Const", "NoOp", "Placeholder"}


def test_one_op_in_full():
    [kernel] = listed(kernel_def_pb2.KernelList, "kernel-list", "Tanh").kernel
    assert (kernel.device_type, kernel.constraint[0].name) == ("CPU", "T")
    assert list(map(tf.as_dtype, kernel.constraint[0].allowed_values.list.type)) == [
        "float32",
        "float64",
    ]
    [api] = listed(api_def_pb2.ApiDefs, "api-defs", "MatMul").op
    assert api.arg_order == ["a", "b"]
    assert "transpose_a: bool = false" in stepscope("ops", "MatMul")
    assert "no op 'matmul'; there is BatchMatMul" in error_of("ops", "matmul")
