"""JAX's steps and serving for the descriptions that hold only dense layers; see draw.R."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from build import Row, random_batch
from timing import Job, Jobs

STEPS_IN_SCAN = 10 if jax.default_backend() == "cpu" else 100
ACTIVATIONS = {"relu": jax.nn.relu, "silu": jax.nn.silu, "gelu": lambda x: jax.nn.gelu(x, False)}
NORM_AXES = {"batch_norm": 0, "layer_norm": 1}

jax.config.update("jax_default_matmul_precision", "highest")


def first_weights(row: Row) -> tuple[jax.Array, ...]:
    if row[0] in NORM_AXES:
        return jnp.ones(row[1]), jnp.zeros(row[1])
    if row[0] not in ("linear", "members"):
        return ()
    *members, before, after = row[1:-1]
    weight = jax.random.normal(jax.random.key(0), (*members, before, after)) / before**0.5
    return weight, jnp.zeros((*members, 1, after))


def forward(rows: list[Row], weights: Any, x: jax.Array, key: jax.Array | None) -> jax.Array:
    """With no key, as in serving."""
    for i, (row, own) in enumerate(zip(rows, weights)):
        if row[0] == "batch_norm" and key is None:
            x = x * own[0] + own[1]
        elif row[0] in NORM_AXES:
            x = jax.nn.standardize(x, NORM_AXES[row[0]]) * own[0] + own[1]
        elif row[0] == "dropout" and key is not None:
            is_kept = jax.random.bernoulli(jax.random.fold_in(key, i), 1 - row[1], x.shape)
            x = x * is_kept / (1 - row[1])
        elif own:
            x = x @ own[0] + own[1]
        x = ACTIVATIONS.get(row[-1], lambda same: same)(x)
    return x


def jax_serving(rows: list[Row], samples: np.ndarray, chunk: int) -> Job:
    """From the host's memory to the host's memory."""
    weights = [first_weights(row) for row in rows[3:]]
    run = jax.jit(lambda x: forward(rows[3:], weights, x, None))
    parts = np.split(samples, len(samples) // chunk)
    if len(parts) == 1:
        return lambda: np.asarray(run(samples))
    return lambda: np.concatenate([run(part) for part in parts], -2)


def jax_steps(rows: list[Row]) -> Jobs:
    layers = rows[3:]
    data = [jnp.asarray(random_batch(row, rows[0][1]).numpy()) for row in rows[1:3]]
    adam = optax.adam(1e-3)

    def loss(weights: Any, x: jax.Array, y: jax.Array, key: jax.Array) -> jax.Array:
        out = forward(layers, weights, x, key)
        if rows[2][0] == "classes":
            return optax.softmax_cross_entropy_with_integer_labels(out, y).mean()
        return ((out - y) ** 2).mean()

    def step(state: Any, x: jax.Array, y: jax.Array) -> Any:
        key = jax.random.fold_in(jax.random.key(1), state[1][0].count)
        changes, moments = adam.update(jax.grad(loss)(state[0], x, y, key), state[1])
        return optax.apply_updates(state[0], changes), moments

    def many(state: Any, x: jax.Array, y: jax.Array) -> Any:
        return jax.lax.scan(lambda now, _: (step(now, x, y), None), state, length=STEPS_IN_SCAN)[0]

    weights = [first_weights(row) for row in layers]
    held = [(weights, adam.init(weights))]

    def job_of(function: Callable[..., Any]) -> Callable[[], None]:
        compiled = jax.jit(function, donate_argnums=0)
        return lambda: held.append(compiled(held.pop(), *data))

    def wait() -> object:
        return jax.block_until_ready(held)

    return {"jax": (job_of(step), 1, wait), "jax-scan": (job_of(many), STEPS_IN_SCAN, wait)}
