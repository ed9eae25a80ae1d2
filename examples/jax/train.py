"""Trains a small network with JAX, with the flight recorder on and a server to watch it by.

Late in the run comes a batch of another size. JAX compiles again, the slow step trips the flight
recorder, and `explain` says what happened.

    python examples/jax/train.py --port 9012 &
    stepscope monitor 9012 --watch
"""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import stepscope
from stepscope import monitoring, profiler

FEATURES, HIDDEN, BATCH = 256, 512, 512

Weights = tuple[jax.Array, jax.Array]

examples_seen = monitoring.Counter("/train/examples", "Examples trained on.").get_cell()
latest_loss = monitoring.FloatGauge("/train/loss", "The loss of the latest batch.").get_cell()


def loss_of(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def update(weights: Weights, x: jax.Array, y: jax.Array) -> tuple[Weights, jax.Array]:
    loss, (first, second) = jax.value_and_grad(loss_of)(weights, x, y)
    return (weights[0] - 0.01 * first, weights[1] - 0.01 * second), loss


def train(seconds: float) -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((16 * BATCH, FEATURES), np.float32)
    y = np.sin(x[:, :1])
    weights = (
        jnp.asarray(random.standard_normal((FEATURES, HIDDEN), np.float32) / 16),
        jnp.zeros((HIDDEN, 1)),
    )
    compiled = jax.jit(update)

    @stepscope.step("train")
    def train_step(size: int) -> None:
        nonlocal weights
        with stepscope.span("next_batch"):
            rows = random.integers(len(x), size=size)
            batch = x[rows], y[rows]
        with stepscope.span("update", batch=size):
            weights, loss = compiled(weights, *batch)
            latest_loss.set(float(loss))  # which waits for JAX
        examples_seen.increase_by(size)

    train_step(BATCH)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        train_step(BATCH)
    for size in [BATCH // 3] + [BATCH] * 20:
        train_step(size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="to serve on; 0 picks a free one")
    parser.add_argument("--seconds", type=float, default=10, help="to train before the odd batch")
    parser.add_argument("--saves", type=Path, default=Path("slow-steps"), help="for the traces")
    arguments = parser.parse_args()

    print("Serving on", profiler.start_server(arguments.port).address, flush=True)
    profiler.record_gc()
    with profiler.FlightRecorder(
        save_directory=arguments.saves, slow_step_factor=8, after=0.1, cool_down=0, step_usage=True
    ):
        train(arguments.seconds)
    for saved in sorted(arguments.saves.glob("*.stepscope"))[-1:]:
        print(f"The flight recorder saved {saved}\n\n{stepscope.explain(saved)}")


if __name__ == "__main__":
    main()
