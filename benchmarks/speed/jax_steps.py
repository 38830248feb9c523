"""Some workloads in JAX, with the whole step compiled and its buffers reused."""

import os
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from workloads import FAMILIES
from workloads.kit import CLASSES

RATE = 1e-4
random = np.random.default_rng(0)
Problem = tuple[Any, Callable[..., Any], Any, Any]  # Parameters, the loss as a function of them and a batch, a batch.


def linear_layers(*widths: int) -> list[Any]:
    return [(normal(*pair) / pair[0] ** 0.5, jnp.zeros(pair[1])) for pair in pairwise(widths)]


def normal(*shape: int) -> Any:
    return jnp.asarray(random.standard_normal(shape, "float32"))


def through(layers: list[Any], x: Any, activation: Callable[[Any], Any] = jax.nn.relu) -> Any:
    for weight, bias in layers[:-1]:
        x = activation(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def classification(parameters: Any, model: Callable[[Any, Any], Any], *shape: int) -> Problem:
    def loss(parameters: Any, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(model(parameters, x), y).mean()

    return parameters, loss, normal(*shape), jnp.asarray(random.integers(CLASSES, size=shape[0]))


def mlp(batch: int, *widths: int) -> Problem:
    return classification(linear_layers(*widths, CLASSES), through, batch, widths[0])


def recurrent(batch: int, time: int, cell: str, features: int, width: int, depth: int, directions: int) -> Problem:
    if (cell, directions) != ("LSTM", 1):
        raise ValueError("only an LSTM in one direction is written in JAX")

    def sweep(x: Any, from_input: Any, from_hidden: Any) -> Any:
        def advance(state: Any, gates: Any) -> Any:
            admit, forget, candidate, emit = jnp.split(gates + through(from_hidden, state[0]), 4, -1)
            cells = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
            hidden = jax.nn.sigmoid(emit) * jnp.tanh(cells)
            return (hidden, cells), hidden

        return jax.lax.scan(advance, (jnp.zeros((batch, width)),) * 2, through(from_input, x))[1]

    def model(parameters: Any, x: Any) -> Any:
        x = x.swapaxes(0, 1)
        for layer in parameters["cells"]:
            x = sweep(x, *layer)
        return through(parameters["head"], x[-1])

    inputs = [features, *[width] * (depth - 1)]
    cells = [(linear_layers(size, 4 * width), linear_layers(width, 4 * width)) for size in inputs]
    return classification({"cells": cells, "head": linear_layers(width, CLASSES)}, model, batch, time, features)


def field(batch: int, *widths: int) -> Problem:
    """By the same reverse passes as the other sides."""

    def loss(layers: Any, x: Any, y: Any) -> Any:
        slope = jax.grad(lambda points: through(layers, points, jnp.tanh).sum())
        value = through(layers, x, jnp.tanh)
        for axis in range(widths[0]):
            value += jax.grad(lambda points, axis=axis: slope(points)[:, axis].sum())(x)[:, axis : axis + 1]
        return jnp.square(value - y).mean()

    return linear_layers(*widths, 1), loss, (x := normal(batch, widths[0])), jnp.sin(x[:, :1])


def step(name: str) -> Callable[[], float]:
    builder, *sizes = FAMILIES[name]
    parameters, loss, *batch = {"mlp": mlp, "recurrent": recurrent, "field": field}[builder.__name__](*sizes)
    optimizer = optax.adamw(RATE)
    state = parameters, optimizer.init(parameters)

    def update(state: Any, *batch: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], *batch)
        changes, moments = optimizer.update(gradients, state[1], state[0])
        return (optax.apply_updates(state[0], changes), moments), value

    compiled = jax.jit(update, donate_argnums=0)

    def run() -> float:
        nonlocal state
        state, value = compiled(state, *batch)
        return float(value)

    return run


# XLA sizes its pool of threads by the cores that it may use, when it first computes.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
jax.config.update("jax_cpu_enable_async_dispatch", False)
