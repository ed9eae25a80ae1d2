"""`stepscope run` on the SavedModels that Keras and TensorFlow export."""

import json
import os
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from support.graphs import assert_matches, run_graph
from support.op_cases import Cases
from support.programs import error_of, run, stepscope, stepscope_json

v1 = tf.compat.v1
SWITCHES = ["--no-pruning", "--no-folding", "--no-identity-removal", "--no-fusion"]


def resnet():
    """ResNet50's stem and two of its blocks. The benchmark runs all of it."""

    def unit(x, filters, size, stride=1):
        x = layers.Conv2D(filters, size, stride, "same" if size == 3 else "valid")(x)
        return layers.BatchNormalization(epsilon=1.001e-5)(x)

    images = keras.Input((32, 32, 3), name="x")
    x = layers.ReLU()(unit(layers.ZeroPadding2D(3)(images), 16, 7, 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stride in (2, 1):
        inner = layers.ReLU()(unit(layers.ReLU()(unit(x, 20, 1, stride)), 20, 3))
        shortcut = x if stride == 1 else unit(x, 80, 1, stride)
        x = layers.ReLU()(layers.Add()([shortcut, unit(inner, 80, 1)]))
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, layers.Dense(10, activation="softmax")(x), name="resnet")


def mobilenet():
    """MobileNetV2 as far as its first residual connection."""
    images = keras.Input((32, 32, 3), name="x")
    whole = keras.applications.MobileNetV2(
        weights=None, input_tensor=images, alpha=0.35, include_top=False
    )
    return keras.Model(images, whole.get_layer("block_2_add").output, name="mobilenet")


def recurrent():
    tokens = keras.Input((None,), dtype="int32", name="x")
    x = layers.Embedding(50, 8, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    x = layers.LSTM(7, dropout=0.1)(layers.GRU(5, return_sequences=True)(x))
    return keras.Model(tokens, layers.Dense(3)(x), name="recurrent")


def encoder():
    tokens = keras.Input((12,), dtype="int32", name="x")
    x = layers.Embedding(50, 16, mask_zero=True)(tokens)
    attended = layers.MultiHeadAttention(2, 8, dropout=0.1)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
    return keras.Model(tokens, layers.Dense(2)(x), name="encoder")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives the directory of a model with every weight random, and its input x.npy in that."""
    root = tmp_path_factory.mktemp("models")

    def export(make):
        directory, case = root / make.__name__, Cases(0)
        if directory.exists():
            return directory
        model = make()
        for weight in model.weights:
            value = case.array(weight.shape, np.float32, 0.3)
            weight.assign(
                abs(value) + 0.5 if weight.name in ("moving_variance", "gamma") else value
            )
        model.export(directory, verbose=False)
        if model.inputs[0].dtype == "int32":
            x = case.random.integers(1, 50, (3, 12), np.int32)
            x[1, 7:] = 0
        else:
            x = case.array([3, 32, 32, 3], np.float32, 1)
        np.save(directory / "x.npy", x)
        return directory

    return export


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [resnet, mobilenet, recurrent, encoder])
def test_a_keras_model_gives_its_outputs_with_each_pass_on_or_off(make, exported, tmp_path):
    directory = exported(make)
    x = directory / "x.npy"
    loaded = tf.saved_model.load(directory)
    expected = loaded.signatures["serving_default"](x=np.load(x))["output_0"].numpy()
    assert np.ptp(expected, axis=0).max() > 0.01
    results = [
        run_graph(directory, tmp_path, {"x": x}, ["output_0"], flags=flags)[0]
        for flags in [[], *([switch] for switch in SWITCHES), SWITCHES]
    ]
    assert_matches(results[0], expected, "output_0")
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])


def test_a_keras_model_that_tensorflow_saved_gives_its_outputs(tmp_path):
    stack = [keras.Input([4]), layers.Dense(3), layers.BatchNormalization()]
    model, case = keras.Sequential(stack), Cases(0)
    for weight in model.weights:
        weight.assign(abs(case.array(weight.shape, np.float32, 1)))
    tf.saved_model.save(model, tmp_path / "model")
    x = case.array([2, 4], np.float32, 1)
    np.save(tmp_path / "x.npy", x)
    [result] = run_graph(tmp_path / "model", tmp_path, {"inputs": tmp_path / "x.npy"}, ["output_0"])
    assert_matches(result, model(x).numpy(), "output_0")


def test_keras_files_get_told_how_to_export(tmp_path):
    keras.Sequential([keras.Input([4]), layers.Dense(3)]).save(tmp_path / "m.keras")
    assert "model.export(DIR)" in error_of("run", tmp_path / "m.keras")


def test_the_directory_alone_profiles_a_model_by_its_own_names(exported, tmp_path):
    directory = exported(resnet)
    done = run("run", directory, "--steps=2", "--batch=5", "-o", tmp_path / "t.json")
    assert "input 'x' is not fed, so it gets random float32[5,32,32,3]" in done.stderr
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    products = {span["name"] for span in spans if span["name"].endswith((":Conv2D", ":MatMul"))}
    assert len(products) == 9
    assert all(name.startswith(("resnet/conv2d", "resnet/dense")) for name in products)
    relus = [span for span in spans if span["name"].endswith(":Relu")]
    assert len(relus) == 2 * 7
    assert all(f"{span['args']['fused_into']}:Conv2D" in products for span in relus)


def test_random_inputs_follow_the_seed_and_the_shape(exported, tmp_path):
    def output(*flags):
        return run_graph(exported(recurrent), tmp_path, {}, ["output_0"], flags=flags)[0]

    np.testing.assert_array_equal(output(), output("--seed=0"))
    assert not np.array_equal(output(), output("--seed=1"))
    assert output("--shape=x=4,9").shape == output("--batch=4").shape == (4, 3)


def test_model_counts_parameters_and_flops_and_takes_a_run(exported, tmp_path):
    directory, model = exported(resnet), resnet()
    one = stepscope_json("model", directory)
    assert one["total_params"] == model.count_params()
    trainable = stepscope_json("model", directory, "--preset=params")["total_params"]
    assert trainable == sum(np.prod(weight.shape) for weight in model.trainable_weights)

    def product_flops(*flags):
        only = "--account-type-regexes=Conv2D,MatMul"
        return stepscope_json("model", directory, only, *flags)["total_float_ops"]

    expected = sum(
        2 * np.prod(layer.kernel.shape) * np.prod(layer.output.shape[1:-1])
        for layer in model.layers
        if hasattr(layer, "kernel")
    )
    assert product_flops() == expected
    assert product_flops("--batch=3") == product_flops("--shape=x=3,32,32,3") == 3 * expected
    stepscope("run", directory, "--batch=2", "--steps=2", "--logdir", tmp_path)
    assert product_flops("--run-metadata", *tmp_path.glob("events.*")) == 2 * expected


class Module(tf.Module):
    def __init__(self):
        self.scale = tf.Variable([2.0, 3.0], name="same")
        self.calls = tf.Variable(10, name="same", trainable=False)
        self.label = tf.Variable("text that no signature needs")

    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([None, 1])])
    def mix(self, a, b):
        twice = tf.function(lambda x: x * self.scale)
        return {"sum": twice(twice(a)) + b, "a": a}

    @tf.function(input_signature=[tf.TensorSpec(None, tf.int32)])
    def count(self, by):
        add = tf.function(lambda: self.calls.assign_add(tf.reduce_sum(by)))
        before = self.calls + 0
        add()
        add()
        return {"before": before, "after": self.calls + 0}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    directory, saved = tmp_path_factory.mktemp("module"), Module()
    tf.saved_model.save(saved, directory, {"serving_default": saved.mix, "count": saved.count})
    return directory


def test_signatures_by_their_keys(module, tmp_path):
    np.save(tmp_path / "a.npy", np.ones([3, 2], "f"))
    np.save(tmp_path / "by.npy", np.int32([1, 2]))
    total, same = run_graph(module, tmp_path, {"a": tmp_path / "a.npy"}, ["sum", "a"])
    np.testing.assert_array_equal(same, np.ones([3, 2]))
    np.testing.assert_array_equal(np.floor(total), [[4, 9]] * 3)
    assert len(set(total[:, 0])) == 3  # b is random, and of a's batch
    for switches in ([], SWITCHES):
        flags = ["--signature=count", *switches]
        feeds = {"by": tmp_path / "by.npy"}
        assert run_graph(module, tmp_path, feeds, ["before", "after"], flags=flags) == [16, 22]


def test_a_saved_model_takes_other_weights_from_either_kind_of_checkpoint(module, tmp_path):
    later = Module()
    later.calls.assign(100)
    tf.train.Checkpoint(root=later).write(str(tmp_path / "theirs"))
    np.save(tmp_path / "by.npy", np.int32(1))
    for source, expected in [("theirs", 100), ("ours", 102)]:
        flags = ["--signature=count", f"--restore={tmp_path}/{source}", f"--save={tmp_path}/ours"]
        feeds = {"by": tmp_path / "by.npy"}
        assert run_graph(module, tmp_path, feeds, ["before"], steps=1, flags=flags) == [expected]


def test_a_saved_model_of_tensorflow_1(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        saved = v1.Variable([1.0, 2.0], use_resource=False)
        local = v1.Variable(5.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        session.run(saved.assign([3.0, 4.0]))
        builder = v1.saved_model.Builder(str(tmp_path / "old"))
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * saved + local})
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"predict": signature}, main_op=v1.local_variables_initializer()
        )
        builder.save()
    np.save(tmp_path / "x.npy", np.float32([[1, 10]]))
    feeds, flags = {"x": tmp_path / "x.npy"}, ["--signature=predict"]
    [y] = run_graph(tmp_path / "old/saved_model.pb", tmp_path, feeds, ["y"], flags=flags)
    np.testing.assert_array_equal(y, [[8, 45]])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--signature=other"], "no signature 'other'; it has count, serving_default"),
        (["--fetch=other"], "no output 'other'; it has a (float32[?,2]), sum (float32[?,2])"),
        (["--shape=c=1"], "the signature has no input 'c'"),
        (["--shape=a=1,3"], "input 'a' must be float32[?,2], not float32[1,3]"),
        (["--shape=a=1,,2"], "--shape a=1,,2: give a tensor and its sizes"),
        (["--signature=count"], "input 'by' may have any rank; give --shape by=SIZES"),
        (["--shape=a=99999999999999,2"], "input 'a': cannot allocate"),
    ],
)
def test_mistakes_name_the_cause(flags, cause, module):
    assert cause in error_of("run", module, *flags)


def test_a_changed_model_runs_or_is_refused(module, tmp_path):
    copy = shutil.copytree(module, tmp_path / "copy")
    whole, random = (module / "saved_model.pb").read_bytes(), np.random.default_rng(0)
    statuses = set()
    for _ in range(int(os.environ.get("STEPSCOPE_CASES_PER_OP", "60"))):
        changed = bytearray(whole)
        for at in random.integers(len(whole), size=2):
            changed[at] ^= 1 << random.integers(7)
        (copy / "saved_model.pb").write_bytes(changed)
        statuses.add(run("run", copy, "--memory-limit=64M").returncode)
    assert statuses == {0, 2}


def test_damage_names_the_file_or_the_tensor(module, tmp_path):
    copy = shutil.copytree(module, tmp_path / "copy")
    [data] = copy.glob("variables/*.data-*")
    data.write_bytes(data.read_bytes().replace(np.float32(3).tobytes(), b"\0" * 4))
    message = error_of("run", copy)
    assert "tensor 'scale/.ATTRIBUTES/VARIABLE_VALUE'" in message
    assert "its checksum is wrong" in message
    assert stepscope_json("run", copy, "--signature=count", "--shape=by=")["steps"]["count"] == 1

    model = copy / "saved_model.pb"
    model.write_bytes(model.read_bytes()[:-100])
    assert "saved_model.pb': it is damaged or cut short" in error_of("run", copy)
    model.unlink()
    assert "is not a SavedModel" in error_of("run", copy)
    assert "1 step" in stepscope("run", module)
