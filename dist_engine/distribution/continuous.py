"""Distributions of real numbers and vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_engine import linalg
from dist_engine.distribution.base import Distribution, with_own_kl
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.functions.creation import eye
from dist_engine.imperative.functions.sampling import rand_like, randn_like
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.tensor.indexing import main_diagonal
from dist_engine_ops.tensor.products import swap_last_axes as transposed

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class SampledWithGradient(Distribution):
    """In PaddlePaddle, `sample` of these families passes gradients as `rsample` does, and models rely on it."""

    def sample(self, shape: Sequence[int] = (), seed: int = 0) -> VarBase:
        if seed:
            raise self._lacks("seed of its own for sample. Call de.seed instead")
        return self.rsample(shape)


class LocationScale(Distribution):
    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = self._parameters(loc, scale)
        super().__init__(self._common_shape(self.loc.shape, self.scale.shape))

    @property
    def mean(self) -> VarBase:
        return self.loc.expand(self.batch_shape)

    def _standardized(self, value: Any) -> VarBase:
        return (self._value(value) - self.loc) / self.scale


@with_own_kl
class Normal(SampledWithGradient, LocationScale):
    """`scale` is the standard deviation."""

    @property
    def variance(self) -> VarBase:
        return self.scale.square().expand(self.batch_shape)

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        return self.loc + self.scale * self._noise(randn_like, shape)

    def log_prob(self, value: Any) -> VarBase:
        return -self._standardized(value).square() / 2 - self.scale.log() - LOG_ROOT_TWO_PI

    def entropy(self) -> VarBase:
        return (0.5 + LOG_ROOT_TWO_PI + self.scale.log()).expand(self.batch_shape)

    def _kl_divergence(self, other: "Normal") -> VarBase:
        ratio = self.scale / other.scale
        return (ratio.square() + other._standardized(self.loc).square() - 1) / 2 - ratio.log()


@with_own_kl
class LogNormal(SampledWithGradient, LocationScale):
    """Its logarithm is `Normal(loc, scale)`."""

    @property
    def _base(self) -> Normal:
        return Normal(self.loc, self.scale)

    @property
    def mean(self) -> VarBase:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def variance(self) -> VarBase:
        return self.scale.square().expm1() * self.mean.square()

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        return self._base.rsample(shape).exp()

    def log_prob(self, value: Any) -> VarBase:
        logarithm = self._value(value).log()
        return self._base.log_prob(logarithm) - logarithm

    def entropy(self) -> VarBase:
        return self._base.entropy() + self.loc

    def _kl_divergence(self, other: "LogNormal") -> VarBase:
        return self._base.kl_divergence(other._base)


@with_own_kl
class Laplace(LocationScale):
    @property
    def stddev(self) -> VarBase:
        return (math.sqrt(2) * self.scale).expand(self.batch_shape)

    @property
    def variance(self) -> VarBase:
        return self.stddev.square()

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        # A uniform draw may be 0, whose quantile is infinite.
        return self.icdf(self._noise(rand_like, shape).clip(min=np.finfo(self.dtype).epsneg))

    def log_prob(self, value: Any) -> VarBase:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def entropy(self) -> VarBase:
        return (1 + (2 * self.scale).log()).expand(self.batch_shape)

    def cdf(self, value: Any) -> VarBase:
        standard = self._standardized(value)
        tail = (standard < 0).where(standard, -standard).exp() / 2  # Unlike abs, it has a slope at 0.
        return (standard < 0).where(tail, 1 - tail)

    def icdf(self, value: Any) -> VarBase:
        share = self._value(value)
        log_tail = (2 * (share < 0.5).where(share, 1 - share)).log()
        return self.loc + self.scale * (share < 0.5).where(log_tail, -log_tail)

    def _kl_divergence(self, other: "Laplace") -> VarBase:
        distance = (self.loc - other.loc).abs()
        mean_distance = distance + self.scale * (-distance / self.scale).exp()
        return mean_distance / other.scale - (self.scale / other.scale).log() - 1


class Uniform(SampledWithGradient):
    """From `low` up to, but not including, `high`."""

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = self._parameters(low, high)
        super().__init__(self._common_shape(self.low.shape, self.high.shape))

    @property
    def mean(self) -> VarBase:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> VarBase:
        return (self.high - self.low).square() / 12

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        return self.low + (self.high - self.low) * self._noise(rand_like, shape)

    def log_prob(self, value: Any) -> VarBase:
        point = self._value(value)
        return ((self.low <= point) & (point < self.high)).astype(self.dtype).log() - self.entropy()

    def entropy(self) -> VarBase:
        return (self.high - self.low).log()


@with_own_kl
class MultivariateNormal(Distribution):
    """Give one of the three matrices. `scale_tril` is the covariance's lower Cholesky factor."""

    def __init__(
        self, loc: Any, covariance_matrix: Any = None, precision_matrix: Any = None, scale_tril: Any = None
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        subject = f"MultivariateNormal at {user_line()}"
        if len(given) != 1:
            raise ValueError(f"{subject} takes exactly one of covariance_matrix, precision_matrix and scale_tril")
        loc, matrix = self._parameters(loc, given[0])
        loc = loc if loc.ndim else loc.unsqueeze(0)
        size = loc.shape[-1]
        if matrix.shape[-2:] != [size, size]:
            raise ValueError(f"{subject}: a loc of shape {loc.shape} needs {size}x{size} matrices, not {matrix.shape}")
        super().__init__(self._common_shape(loc.shape[:-1], matrix.shape[:-2]), [size])
        self.loc: VarBase = loc.expand(self._extend_shape(()))
        self.covariance_matrix = None if covariance_matrix is None else matrix
        self.precision_matrix = None if precision_matrix is None else matrix
        self.scale_tril = None if scale_tril is None else matrix
        if precision_matrix is not None:
            # With the axes reversed, Cholesky gives an upper U with U @ U.T as the precision.
            upper = linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1])
            self._factor = linalg.triangular_solve(upper, eye(size, dtype=self.dtype), transpose=True)
        else:
            self._factor = linalg.cholesky(matrix) if scale_tril is None else matrix.tril()

    @property
    def mean(self) -> VarBase:
        return self.loc

    @property
    def variance(self) -> VarBase:
        return self._factor.square().sum(-1).expand_as(self.loc)

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        noise = self._noise(randn_like, shape).unsqueeze(-2)
        return self.loc + (noise @ transposed(self._factor)).squeeze(-2)

    def log_prob(self, value: Any) -> VarBase:
        offsets = (self._value(value) - self.loc).unsqueeze(-1)
        return -self._squared_distance(offsets) / 2 - self._log_normalizer()

    def entropy(self) -> VarBase:
        return (self.event_shape[0] / 2 + self._log_normalizer()).expand(self.batch_shape)

    def _kl_divergence(self, other: "MultivariateNormal") -> VarBase:
        cross_entropy = other._squared_distance(self._factor) / 2 - other.log_prob(self.loc)
        return cross_entropy - self.entropy()

    def _squared_distance(self, columns: VarBase) -> VarBase:
        """Mahalanobis's, summed over the columns."""
        return linalg.triangular_solve(self._factor, columns, upper=False).square().sum([-2, -1])

    def _log_normalizer(self) -> VarBase:
        return (main_diagonal(self._factor).log() + LOG_ROOT_TWO_PI).sum(-1)
