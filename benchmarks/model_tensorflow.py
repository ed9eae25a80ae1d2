"""Writes a graph of so many nodes with a run and an op log, and times tfprof's views of it."""

import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf
from tensorflow.python.profiler import model_analyzer, tfprof_logger
from tensorflow.python.util import _pywrap_tfprof

v1 = tf.compat.v1
NODES_IN_LAYER = 5
LAYERS_IN_TOWER = 10


def towers(nodes: int) -> Any:
    with tf.Graph().as_default() as graph:
        images = v1.placeholder(tf.float32, [8, 32], name="x")
        for tower in range(nodes // (NODES_IN_LAYER * LAYERS_IN_TOWER)):
            x = images
            for layer in range(LAYERS_IN_TOWER):
                with tf.name_scope(f"tower{tower}/layer{layer}"):
                    w = tf.raw_ops.VariableV2(shape=[32, 32], dtype=tf.float32)
                    b = tf.raw_ops.VariableV2(shape=[32], dtype=tf.float32)
                    x = tf.nn.relu(tf.nn.bias_add(tf.raw_ops.MatMul(a=x, b=w), b))
    return graph


def made_up_run(graph: Any) -> Any:
    metadata = v1.RunMetadata()
    device = metadata.step_stats.dev_stats.add(
        device="/job:localhost/replica:0/task:0/device:CPU:0"
    )
    for i, op in enumerate(graph.get_operations()):
        node = device.node_stats.add(
            node_name=op.name, all_start_micros=1000 + 20 * i, op_end_rel_micros=i % 17
        )
        shape = op.outputs[0].shape
        size = 4 * shape.num_elements()
        node.memory.add(allocator_name="cpu", total_bytes=size, peak_bytes=size, live_bytes=size)
        output = node.output.add().tensor_description
        output.shape.CopyFrom(shape.as_proto())
        output.allocation_description.requested_bytes = size
    return metadata


def main() -> None:
    directory, graph = Path(sys.argv[1]), towers(int(sys.argv[2]))
    metadata = made_up_run(graph)
    messages = {
        "graph.pb": graph.as_graph_def(add_shapes=True).SerializeToString(),
        "run.pb": metadata.SerializeToString(),
        "op_log.pb": tfprof_logger.merge_default_with_oplog(graph).SerializeToString(),
    }
    for name, data in messages.items():
        (directory / name).write_bytes(data)
    builder = v1.profiler.ProfileOptionBuilder().with_max_depth(10000)
    builder.select(["params", "float_ops", "micros", "bytes"])
    options = builder.with_file_output(str(directory / "tfprof.txt")).build()
    for view in sys.argv[3:]:
        start = time.process_time()
        v1.profiler.profile(graph, metadata, cmd=view, options=options)
        print(view, time.process_time() - start)

        log = tfprof_logger.merge_default_with_oplog(graph, add_trace=view == "code")
        inputs = messages["graph.pb"], messages["run.pb"], log.SerializeToString()
        request = model_analyzer._build_options(options).SerializeToString()
        start = time.process_time()
        _pywrap_tfprof.PrintModelAnalysis(*inputs, view, request)
        print(f"{view}_core", time.process_time() - start)


if __name__ == "__main__":
    main()
