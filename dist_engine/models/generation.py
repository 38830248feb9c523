"""Sampling from a language model, one token at a time."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from dist_engine import nn
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Array


class KeyValueCache:
    """One attention layer's keys and values [batch, time, heads, head size] for the tokens so far."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self._stored: Array = None

    def extended(self, key: VarBase, value: VarBase) -> tuple[VarBase, VarBase]:
        if self._stored is None:
            self._stored = np.empty((2, len(key), self.capacity, *key.shape[2:]), key.dtype, like=key.array)
        start = self.length
        self.length = self.length + key.shape[1]
        self._stored[:, :, start : self.length] = np.stack([key.array, value.array])
        return VarBase(self._stored[0, :, : self.length]), VarBase(self._stored[1, :, : self.length])


class TokenSampler:
    """Without a `seed` it follows `de.seed`."""

    def __init__(self, temperature: float, top_k: int | None, seed: int | None, allowed: int | None = None) -> None:
        if not 0 <= temperature < np.inf:
            raise ValueError(f"temperature must be a finite number, 0 or more, not {temperature}")
        if top_k is not None and top_k < 1:
            raise ValueError(f"top_k must be 1 or more, not {top_k}")
        self.temperature, self.top_k = temperature, top_k
        self.allowed = allowed  # A model's table may have more rows than its tokenizer has tokens.
        self.generator = randomness.generator() if seed is None else np.random.default_rng(seed)

    def __call__(self, logits: Array) -> Array:
        scores = logits[:, : self.allowed].astype(np.float64)
        if np.isnan(scores).any():
            raise ValueError("the model's logits hold NaN, so its weights are not usable")
        if self.top_k is not None and self.top_k < scores.shape[1]:
            np.put_along_axis(scores, scores.argpartition(-self.top_k)[:, : -self.top_k], -np.inf, 1)
        # With Gumbel noise added, the largest score is a draw from the softmax; nothing is divided by the temperature.
        return (scores + self.temperature * self.generator.gumbel(size=scores.shape)).argmax(1)


class Predictor(Protocol):
    """Gives the logits [batch, vocabulary] of the token after `text`, of which it reads at most `context` tokens."""

    @property
    def model(self) -> nn.Layer: ...

    context: int

    def __call__(self, text: Array) -> Array: ...


class Uncached:
    """For any model from ids [batch, time] to logits [batch, time, vocabulary]."""

    def __init__(self, model: nn.Layer, context: int) -> None:
        self.model, self.context = model, context

    def __call__(self, text: Array) -> Array:
        return self.model(VarBase(text[:, -self.context :])).numpy()[:, -1]


def continuation(predict: Predictor, prompt: Array, sample: TokenSampler) -> Iterator[Array]:
    """The next token of each row, without end. The model computes in eval mode, and is left as it was."""
    text = prompt.astype(np.int64)
    training = [layer for layer in predict.model.sublayers(include_self=True) if layer.training]
    while True:
        try:
            for layer in training:
                layer.training = False
            with no_grad():
                tokens = sample(predict(text))
        finally:
            for layer in training:
                layer.training = True
        yield tokens
        text = np.column_stack([text, tokens])[:, -predict.context :]
