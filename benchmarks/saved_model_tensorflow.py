"""TensorFlow's side of saved_model_rows.py.

`export DIRECTORY NAME...` saves Keras's applications with random weights, each with an input.
`run MODEL THREADS STEPS` prints a line at the first result, and then a step's median milliseconds.
"""

import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import tensorflow as tf


def export(name: str, directory: Path) -> None:
    keras = tf.keras
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None,
        input_tensor=keras.Input((224, 224, 3), name="images"),
        classifier_activation=None,
    )
    images = np.random.default_rng(0).random((2, 224, 224, 3), np.float32)
    # With its first statistics, MobileNetV2 gives next to 0 whatever its input is.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model([images], training=True)
    model.export(directory, verbose=False)
    np.save(directory / "images.npy", images[:1])


def run(directory: Path, threads: int, steps: int) -> None:
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    model = tf.saved_model.load(directory)
    images = tf.constant(np.load(directory / "images.npy"))
    signature = model.signatures["serving_default"]
    np.save(directory / "theirs.npy", signature(images=images)["output_0"])
    print("ready", flush=True)
    seconds = timeit.repeat(lambda: signature(images=images), number=1, repeat=steps)
    print(1000 * statistics.median(seconds))


def main() -> None:
    action, directory, *rest = sys.argv[1:]
    if action == "run":
        run(Path(directory), *map(int, rest))
        return
    for name in rest:
        export(name, Path(directory, name))


if __name__ == "__main__":
    main()
