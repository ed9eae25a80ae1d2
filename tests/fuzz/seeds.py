"""Usage: seeds.py DIRECTORY

Writes small, valid inputs for each fuzz target, most of them by TensorFlow or by `make dev`'s
programs.
"""

import gzip
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

sys.path.append(str(Path(__file__).resolve().parents[1] / "interop"))

from support import kineto, training
from support.op_cases import MAKERS, Cases
from support.programs import BIN, BUILD, stepscope, stepscope_json
from support.tfprof import Recorded, traced

v1 = tf.compat.v1


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(*fields):
    """From pairs of a field's number and its integer or bytes."""
    return b"".join(
        varint(8 * number) + varint(value)
        if isinstance(value, int)
        else varint(8 * number + 2) + varint(len(value)) + value
        for number, value in fields
    )


# ---- Traces ----


def own_traces(scratch):
    """Paths of JSON files with every kind of event."""
    for scenario in ("known_steps", "everything"):
        (scratch / scenario).mkdir()
        command = [BIN / "write_scenario", scenario, scratch / scenario]
        subprocess.run(command, check=True, capture_output=True)
        path = scratch / scenario / "trace.json"
        path.write_text(path.read_text().replace("k" * 5000, "k"))
        yield path
    yield kineto.write_gpu_trace(scratch / "gpu.json", steps=2)
    yield training.write_run(scratch / "slow.json", steps=7, stalls=[5], rank=1)


def as_lines(events):
    return ("[\n" + "".join(json.dumps(event) + ",\n" for event in events)).encode()


def chrome_json(scratch):
    for path in own_traces(scratch):
        yield json.dumps(json.loads(path.read_text())).replace("}, {", "},\n{").encode()
    about = {"pid": 1, "tid": 2, "name": "n", "cat": "c", "id": 7, "dur": 3, "args": {"name": "a"}}
    for phases in ("BBEXE", "bnesStTfF", "iIRCNODPM"):
        text = as_lines({"ph": ph, "ts": 1.5 * i} | about for i, ph in enumerate(phases))
        yield from (text, text.replace(b"\n", b"\n\f", 1), gzip.compress(text))
        yield text.decode().encode("utf-16")
    memory = {"Addr": 8, "Bytes": 64, "Total Allocated": 64, "Device Type": 1, "Device Id": 0}
    yield as_lines([about | {"ph": "i", "ts": 1, "name": "[memory]", "args": memory}])
    yield as_lines(about | {"ph": "X", "ts": 9 * i, "dur": 8} for i in range(12))


def converted(scratch, ending):
    for path in own_traces(scratch):
        stepscope("convert", path, "-o", scratch / ending)
        yield (scratch / ending).read_bytes()


def xspace(scratch):
    yield from converted(scratch, "t.xplane.pb")
    with tf.profiler.experimental.Profile(str(scratch / "logs")):
        for step in range(2):
            with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                tf.square(tf.ones([2]))
    yield next(scratch.glob("logs/**/*.xplane.pb")).read_bytes()


def tf_trace(scratch):
    return converted(scratch, "t.trace.pb")


def run_metadata(scratch):
    recorded = small_model(scratch)
    run = v1.RunMetadata.FromString((recorded.directory / "run0.pb").read_bytes())
    del run.step_stats.dev_stats[0].node_stats[6:]
    yield from (run.SerializeToString(), run.step_stats.SerializeToString())
    yield on_a_gpu(run).SerializeToString()


def on_a_gpu(run):
    for device in ("/device:GPU:0/stream:all", "/device:GPU:0/stream:7", "/gpu:0/memcpy"):
        nodes = run.step_stats.dev_stats[0].node_stats[:3]
        run.step_stats.dev_stats.add(device=device, node_stats=nodes)
    return run


def squeezed_header(recording):
    """The header of a recording of version 2, with its two slots of metadata cut to fit."""
    slots_at, slot_bytes = struct.unpack_from("<2Q", recording, 376)
    starts = (slots_at, slots_at + slot_bytes)
    slots = [recording[at : at + slot_bytes].rstrip(b"\0") for at in starts]
    size = 128 * (max(map(len, slots)) // 128 + 1)
    header = bytearray(recording[:slots_at]) + b"".join(slot.ljust(size, b"\0") for slot in slots)
    struct.pack_into("<Q", header, 384, size)
    return header


def squeezed(recording):
    """The same recording with only its blocks in use, and as small as they can be."""
    geometry = struct.Struct("<4Q")
    literals_at, _, blocks_at, block_bytes = geometry.unpack_from(recording, 16)
    literals = recording[literals_at:blocks_at].rstrip(b"\0")
    starts = range(blocks_at, len(recording), block_bytes)
    blocks = [recording[at : at + block_bytes].rstrip(b"\0") for at in starts]
    size = 128 * (max(map(len, [literals, *blocks])) // 128 + 1)
    header = bytearray(recording[:4096]) if recording[8] == 1 else squeezed_header(recording)
    geometry.pack_into(header, 16, len(header), size, len(header) + size, size)
    used = blocks[: max(i for i, block in enumerate(blocks) if block) + 1]
    return bytes(header) + b"".join(part.ljust(size, b"\0") for part in [literals, *used])


EVERY_EVENT = """
import asyncio, os, stepscope
async def task():
    with stepscope.span("task", x=1.5):
        await asyncio.sleep(0)
for i in range(3):
    with stepscope.step("train", i), stepscope.span("load", n=i, text="t", yes=True):
        asyncio.run(task())
with stepscope.step("train", 3), stepscope.span("open"):
    os._exit(0)
"""


def recording(scratch):
    commands = [[sys.executable, "-c", EVERY_EVENT], [BIN / "job", "family"]]
    commands += [[BIN / "stepscope", "run", small_model(scratch).directory / "graph.pb"]]
    commands[-1] += ["--target=init", "--steps=1"]
    if (workload := BUILD / "lib/libfake_workload.so").exists():
        commands += [[BIN / "gpu_cases", workload, "known", scratch]]
    commands += [[BIN / "write_scenario", "everything", scratch]]
    for number, command in enumerate(commands):
        path = scratch / f"{number}.stepscope"
        flight = {"STEPSCOPE_FLIGHT_PATH": str(path), "STEPSCOPE_FLIGHT_BYTES": "4M"}
        subprocess.run(command, env=os.environ | flight, check=True, capture_output=True)
        yield squeezed(path.read_bytes().replace(b"k" * 64, bytes(64)))


def rpc(_):
    options = message((1, 1), (2, 2), (3, 1), (5, 1), (8, 10**18), (9, 50))
    profile = message((1, 100), (3, b"xplane.pb"), (4, options), (6, b"session"))
    monitor = message((1, 100), (2, 2), (3, 1))
    yield message((2, profile), (4, message((1, b"session"))), (3, monitor))
    yield message(
        (5, profile), (3, monitor), (2, message((1, 5))), (1, message((1000, 99))), (6, b"")
    )

    def row(name, count):
        numbers = [(field, 1000 * field) for field in range(2, count + 1)]
        doubles = (varint(8 * field + 1) + struct.pack("<d", 2.5) for field, _ in numbers)
        return message((1, name), *numbers) + b"".join(doubles)

    rows = [(field, row(b"name", 7)) for field in (6, 7, 7, 13, 14, 15, 16, 18)]
    yield message((7, row(b"host", 12) + message(*rows, (9, 5), (9, 70), (17, b"warning"))))


# ---- Graphs and their files ----


def npy(_):
    for dtype in ("<f4", ">f8", "<i4", ">i8", "?"):
        for array in (np.ones((), dtype), np.ones((2, 3, 2), dtype, "F"), np.ones((0, 2), dtype)):
            for version in ((1, 0), (2, 0)):
                np.lib.format.write_array(file := io.BytesIO(), array, version)
                yield file.getvalue()


def checkpoint(scratch):
    with tf.Graph().as_default(), v1.Session() as session:
        halves = v1.fixed_size_partitioner(2, axis=1)
        v1.get_variable("sliced", [2, 4], initializer=tf.zeros_initializer, partitioner=halves)
        v1.Variable([True, False], name="flags")
        v1.Variable(np.zeros([2, 2], np.int64), name="whole")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, str(scratch / "c"))
    data = (4, (scratch / "c.data-00000-of-00001").read_bytes())
    index = (scratch / "c.index").read_bytes()
    parts, key, at = [], b"", 0
    while key != b"whole":  # every length here is one byte
        shared, own, size = index[at : at + 3]
        key, at = key[:shared] + index[at + 3 : at + 3 + own], at + 3 + own + size
        parts += [(1, key), (2, index[at - size : at])]
    yield from (message(*parts, data), message((3, index[:at]), data))
    yield message((5, index), data, (6, (scratch / "checkpoint").read_bytes()))


def loosened(graph_def):
    """With each constant's first few values in a list, so that its shape can change alone."""
    fields = {
        "f4": "float_val",
        "f8": "double_val",
        "i4": "int_val",
        "i8": "int64_val",
        "b1": "bool_val",
    }
    for node in graph_def.node:
        tensor = node.attr["value"].tensor if node.op == "Const" else None
        if tensor is not None and tensor.tensor_content:
            values = tf.make_ndarray(tensor).ravel()
            if name := fields.get(values.dtype.str[1:]):
                tensor.ClearField("tensor_content")
                getattr(tensor, name).extend(
                    values[: 1 if values.dtype.kind == "f" else 12].tolist()
                )
    return graph_def.SerializeToString()


def kernels(_):
    for op, make in MAKERS.items():
        for seed in range(3):
            with tf.Graph().as_default() as built:
                make(op, Cases([seed, len(op)]))
            yield loosened(built.as_graph_def())


@tf.function
def loop_and_branch(x):
    items = tf.TensorArray(tf.float32, 2)
    for i in tf.range(2):
        x = tf.cond(i > 0, lambda x=x: -x, lambda x=x: x)
        items = items.write(i, x)
    return items.stack()


def layers(x):
    kernel = v1.Variable(tf.ones([2, 2, 2, 2]), name="conv/kernel")
    y = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), [1.0, 2.0]))
    with tf.device("/device:CPU:1"):
        return tf.tanh(tf.reshape(tf.nn.max_pool(y, 2, 2, "VALID"), [-1, 2]) @ tf.ones([2, 3]) + 1)


def chain(x):
    y = tf.nn.depthwise_conv2d(x, tf.ones([2, 2, 2, 1]), [1] * 4, "SAME") * [1.0, 2.0] + [3.0, 4.0]
    y = tf.concat([tf.nn.relu6(y), tf.pad(x[:, 1:], [[0, 0], [0, 1], [0, 0], [0, 0]])], 3)
    return tf.reduce_mean(tf.nn.softmax(tf.gather(tf.transpose(y), [1, 0])), [0, 2])


def graph(_):
    def updates(_):
        count = v1.Variable([1, 2], use_resource=False)
        return v1.assign_add(count, tf.identity(count))

    for body in (layers, chain, loop_and_branch, updates, tf.function(tf.square)):
        with tf.Graph().as_default() as built:
            x = v1.placeholder(tf.float32, [None, 4, 4, 2])
            tf.identity(body(x))
        yield loosened(built.as_graph_def())
    yield str(built.as_graph_def()).encode()


def saved_model(scratch):
    module = tf.Module()
    module.w = tf.Variable([2.0, 3.0])
    serve = tf.function(lambda x: {"y": x * module.w}, input_signature=[tf.TensorSpec([None, 2])])
    tf.saved_model.save(module, scratch / "2", serve)
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        y = x * v1.Variable([1.0, 2.0])
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(scratch / "1"), {"x": x}, {"y": y})
    return [(scratch / version / "saved_model.pb").read_bytes() for version in "12"]


def small_model(scratch):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default() as built, v1.Session(config=config) as session:
        x = v1.placeholder(tf.float32, [None, 4, 4, 2])
        y = layers(x)
        session.run(v1.global_variables_initializer())
        return Recorded.of(built, [traced(session, y, {x: np.ones([1, 4, 4, 2])})], scratch)


def model(scratch):
    stepscope("model", *small_model(scratch).inputs, "--save-profile", scratch / "profile.pb")
    stepscope("run", scratch / "graph.pb", "--target=init", "--logdir", scratch / "logs")
    built, run, log, profile = (
        (scratch / f"{name}.pb").read_bytes() for name in ("graph", "run0", "op_log", "profile")
    )
    gpu_run = on_a_gpu(v1.RunMetadata.FromString(run)).SerializeToString()
    yield message((1, built), (2, run), (3, log), (4, b"order_by=micros"), (4, b"max_depth=3"))
    yield message((1, built), (2, gpu_run), (4, b"step=0"), (4, b"hide_name_regexes=.*v"))
    yield message((1, profile), (4, b"trim_name_regexes=conv"), (4, b"min_bytes=1"))
    yield from (message((1, path.read_bytes())) for path in scratch.glob("logs/**/*tfevents*"))
    yield from (message((1, each)) for each in graph(scratch))


def settings(_):
    words = "1.5s 200ms 64MiB 1.5G 5% 0.05 2x [::1]:80 localhost:9012 :1 node:1 ^node CPU:1"
    yield from (word.encode() for word in words.split())
    yield from (b"/job:localhost/replica:0/task:0/device:CPU:1", "é\x1b😀".encode("utf-16"))
    yield from (op["signature"].encode() for op in stepscope_json("ops")["ops"])


MAKERS_OF_SEEDS = [chrome_json, xspace, tf_trace, run_metadata, recording, rpc, npy, checkpoint]
MAKERS_OF_SEEDS += [graph, kernels, saved_model, model, settings]


def main(directory):
    with tempfile.TemporaryDirectory() as seeds:
        for make in MAKERS_OF_SEEDS:
            (folder := Path(seeds, make.__name__)).mkdir()
            with tempfile.TemporaryDirectory() as scratch:
                for number, seed in enumerate(make(Path(scratch))):
                    (folder / str(number)).write_bytes(seed)
        shutil.copytree(seeds, directory, dirs_exist_ok=True)


if __name__ == "__main__":
    main(sys.argv[1])
