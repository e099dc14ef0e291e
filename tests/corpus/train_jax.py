"""A JAX training loop on a GPU, with one planted cause of slowness: train_jax.py CASE SECONDS.

The line that rankwise must name for a case ends with a comment that names the case.
"""

import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Step = Callable[[], object]
WIDTH = 2048


def loss_of(weights: list[jax.Array], inputs: jax.Array) -> jax.Array:
    for layer in weights:
        inputs = jax.nn.gelu(inputs @ layer)
    return jnp.square(inputs).mean()


@jax.jit
def update(weights: list[jax.Array], inputs: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs)
    return jax.tree.map(lambda layer, gradient: layer - 1e-3 * gradient, weights, gradients), loss


def training() -> Callable[..., jax.Array]:
    key = jax.random.key(0)
    weights = list(jax.random.normal(key, (8, WIDTH, WIDTH), jnp.bfloat16) / WIDTH**0.5)
    data = jax.random.normal(key, (32768, WIDTH), jnp.bfloat16)

    def step(inputs: ArrayLike = data) -> jax.Array:
        weights[:], loss = update(weights, inputs)  # pageable_copy
        return loss

    return step


def healthy() -> Step:
    return training()


def healthy_read_back() -> Step:
    train = training()
    return lambda: float(train())


def healthy_blocking() -> Step:
    train = training()
    return lambda: train().block_until_ready()


def tiny_kernels() -> Step:
    def step() -> jax.Array:
        state = jnp.ones(1024)
        for _ in range(200):
            state = jnp.tanh(state * 1.01 + 0.1)  # tiny_kernels
        return state

    return step


def read_back() -> Step:
    rows = list(jax.random.uniform(jax.random.key(0), (64, 1 << 22)))
    norm_of = jax.jit(lambda row: jnp.square(row).sum())

    def step() -> float:
        total = 0.0
        for row in rows:
            norm = norm_of(row)
            total += float(norm)  # read_back
        return total

    return step


def pageable_copy() -> Step:
    train = training()
    inputs = np.ones((32768, WIDTH), jnp.bfloat16)
    return lambda: float(train(inputs))


def main() -> None:
    case, seconds = sys.argv[1], float(sys.argv[2])
    step: Step = globals()[case]()
    result = jax.block_until_ready(step())
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        result = step()
        steps += 1
    jax.block_until_ready(result)
    print(f"{steps / (time.perf_counter() - start):.3f} steps/s", file=sys.stderr)


if __name__ == "__main__":
    main()
