"""Distributions over a few outcomes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine.distribution.base import Distribution, with_own_kl
from dist_engine.imperative.core.errors import user_line, warn_user
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.sampling import rand_like
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.functional import log_softmax


def logit(probability: VarBase) -> VarBase:
    return probability.log() - (-probability).log1p()


@with_own_kl
class Bernoulli(Distribution):
    """1 with the probability `probs`, which is kept a rounding error away from 0 and from 1. Otherwise 0."""

    probs: VarBase  # type: ignore[assignment]  # A tensor here, and a method in the other families.

    def __init__(self, probs: Any) -> None:
        (probs,) = self._parameters(probs)
        margin = np.finfo(self.dtype).eps
        self.probs = probs.clip(margin, 1 - margin)
        self.logits = logit(self.probs)
        super().__init__(probs.shape)

    @property
    def mean(self) -> VarBase:
        return self.probs

    @property
    def variance(self) -> VarBase:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Sequence[int] = ()) -> VarBase:
        return (self._noise(rand_like, shape) < self.probs).astype(self.dtype)

    def rsample(self, shape: Sequence[int] = (), temperature: float = 1.0) -> VarBase:
        """The logit of a relaxed draw. Its sigmoid nears 0 or 1 as the temperature falls."""
        uniform = self._noise(rand_like, shape).clip(min=np.finfo(self.dtype).epsneg)
        return (self.logits + logit(uniform)) / temperature

    def log_prob(self, value: Any) -> VarBase:
        outcome = self._value(value)
        return outcome * self.probs.log() + (1 - outcome) * (-self.probs).log1p()

    def cdf(self, value: Any) -> VarBase:
        bound = self._value(value)
        return (1 - self.probs).masked_fill(bound >= 1, 1).masked_fill(bound < 0, 0)

    def entropy(self) -> VarBase:
        return -self.log_prob(self.probs)

    def _kl_divergence(self, other: "Bernoulli") -> VarBase:
        return self.log_prob(self.probs) - other.log_prob(self.probs)


@with_own_kl
class Categorical(Distribution):
    """A position on the last axis of `logits`, which has two meanings, as it has in PaddlePaddle.

    `sample`, `entropy` and `kl_divergence` take its softmax. `probs` and `log_prob` divide it by its sum.
    """

    def __init__(self, logits: Any) -> None:
        (self.logits,) = self._parameters(logits)
        if not self.logits.ndim or not self.logits.shape[-1]:
            raise ValueError(f"Categorical at {user_line()} needs an axis of categories, not {self.logits.shape}")
        super().__init__(self.logits.shape[:-1])

    def sample(self, shape: Sequence[int] = ()) -> VarBase:
        bounds = self._log_softmax().exp().cumsum(-1)
        if np.isnan(bounds.array).any():
            raise ValueError(f"Categorical at {user_line()} cannot draw from logits that give NaN probabilities")
        # The last bound becomes exactly 1, so that no draw passes it.
        return (bounds / bounds[..., -1:] <= self._noise(rand_like, shape).unsqueeze(-1)).sum(-1, "int64")

    def probs(self, value: Any) -> VarBase:
        """One axis of categories is looked up in every row. With more axes, each row has its own on the last."""
        if (self.logits.array < 0).any():
            warn_user(
                "Categorical's probs and log_prob divide `logits` by their sum, as PaddlePaddle's do, and these have "
                "negative entries. For the distribution that sample draws from, index log_softmax(logits)."
            )
        value = as_tensor(value)
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if value.dtype.kind not in "iu":
            raise TypeError(f"Categorical at {user_line()}: categories are integers, not {value.dtype}")
        return shares[..., value] if min(shares.ndim, value.ndim) <= 1 else shares.take_along_axis(value, -1)

    def prob(self, value: Any) -> VarBase:
        return self.probs(value)

    def log_prob(self, value: Any) -> VarBase:
        return self.probs(value).log()

    def entropy(self) -> VarBase:
        own = self._log_softmax()
        return -expectation(own, own).squeeze(-1)

    def _kl_divergence(self, other: "Categorical") -> VarBase:
        own = self._log_softmax()
        return expectation(own, own - other._log_softmax())

    def _log_softmax(self) -> VarBase:
        values = self.logits.array
        if values.size and values.shape[-1] > 1 and (values >= 0).all() and (abs(values.sum(-1) - 1) < 1e-5).all():
            warn_user(
                "Categorical's sample, entropy and kl_divergence take the softmax of `logits`, as PaddlePaddle's do, "
                "and these are probabilities already. Give those methods a Categorical of their logarithms."
            )
        return log_softmax(self.logits, -1)


def expectation(log_probs: VarBase, terms: VarBase) -> VarBase:
    """Over the last axis, which is kept. A masked category adds nothing, though its term is not finite."""
    return (log_probs.exp() * terms.masked_fill(log_probs == -math.inf, 0)).sum(-1, keepdim=True)
