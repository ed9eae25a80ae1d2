"""Prints the nanoseconds that each kind of `with` block takes, less those of the loop."""

import math
import os
import tempfile
import timeit

import stepscope

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
import tensorflow as tf

BLOCKS = 50_000


class Empty:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


def time_in_turns(least: dict[str, float], statements: dict[str, str]) -> None:
    names = {"Empty": Empty, "span": stepscope.span, "Trace": tf.profiler.experimental.Trace}
    for _ in range(7):
        loop = timeit.timeit("pass", number=BLOCKS)
        for name, statement in statements.items():
            seconds = timeit.timeit(f"with {statement}: pass", number=BLOCKS, globals=names)
            least[name] = min(least.get(name, math.inf), 1e9 * (seconds - loop) / BLOCKS)


def main() -> None:
    least: dict[str, float] = {}
    time_in_turns(least, {"empty": "Empty()", "off": "span('load')"})
    with tempfile.TemporaryDirectory() as logdir, stepscope.profiler.Profile():
        tf.profiler.experimental.start(logdir)
        time_in_turns(
            least,
            {
                "ours": "span('load')",
                "theirs": "Trace('load')",
                "ours_with_args": "span('load', rows=32, split='train')",
                "theirs_with_args": "Trace('load', rows=32, split='train')",
            },
        )
        tf.profiler.experimental.stop(save=False)
    for name, nanos in least.items():
        print(name, nanos)


if __name__ == "__main__":
    main()
