"""What distributions share: shapes, noise that follows the sample, and the table of KL divergences."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from dist_engine.imperative import randomness
from dist_engine.imperative.core.dtypes import DType
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.functions.conversion import as_float, as_tensor, integers, to_tensor
from dist_engine.imperative.functions.creation import zeros
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.arrays import Shape
from dist_engine_ops.core.registry import Function

Family = TypeVar("Family", bound=type["Distribution"])

KL_DIVERGENCES: dict[tuple[type, type], Callable[[Any, Any], VarBase]] = {}


class Distribution:
    """A batch of distributions, of `batch_shape`. One draw from one of them has `event_shape`."""

    dtype: DType

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape = tuple(batch_shape)
        self._event_shape = tuple(event_shape)

    @property
    def batch_shape(self) -> Shape:
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        return self._event_shape

    @property
    def mean(self) -> VarBase:
        raise self._lacks("mean")

    @property
    def variance(self) -> VarBase:
        raise self._lacks("variance")

    def sample(self, shape: Sequence[int] = ()) -> VarBase:
        """Draws of the shape `shape + batch_shape + event_shape`."""
        with no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        """Draws through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Any) -> VarBase:
        raise self._lacks("log_prob")

    def prob(self, value: Any) -> VarBase:
        return self.log_prob(value).exp()

    def probs(self, value: Any) -> VarBase:
        return self.prob(value)

    def entropy(self) -> VarBase:
        raise self._lacks("entropy")

    def kl_divergence(self, other: "Distribution") -> VarBase:
        """From another of the same family."""
        family = next((each for each in type(self).__mro__ if "_kl_divergence" in vars(each)), Distribution)
        if not isinstance(other, family):
            raise self._lacks(f"kl_divergence from a {type(other).__name__}")
        return self._kl_divergence(other)

    def _kl_divergence(self, other: Any) -> VarBase:
        raise self._lacks("kl_divergence")

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} at {user_line()} has no {what}")

    def _parameters(self, *values: Any) -> list[VarBase]:
        """Tensors of one dtype: that of the first tensor or array among the values, or else the default."""
        typed = next((value for value in values if isinstance(value, VarBase | np.ndarray)), 0.0)
        self.dtype = as_float(typed).dtype
        return [self._value(value) for value in values]

    def _value(self, value: Any) -> VarBase:
        if as_tensor(value).dtype.kind == "c":
            raise TypeError(f"{type(self).__name__} at {user_line()} takes no complex numbers")
        return value.astype(self.dtype) if isinstance(value, VarBase) else to_tensor(value, self.dtype)

    def _common_shape(self, *shapes: Sequence[int]) -> Shape:
        try:
            return np.broadcast_shapes(*map(tuple, shapes))
        except ValueError:
            subject = f"{type(self).__name__} at {user_line()}"
            raise ValueError(f"{subject}: the parameters' batch shapes {list(shapes)} do not broadcast") from None

    def _extend_shape(self, sample_shape: Sequence[int]) -> Shape:
        return (*integers(sample_shape), *self.batch_shape, *self.event_shape)

    def _noise(self, draw_like: Callable[[VarBase], VarBase], sample_shape: Sequence[int]) -> VarBase:
        """A number from `draw_like` for each element of a sample.

        In a model's call a trial finds the axis of the batch. Elsewhere noise follows the sample on its first axis, so
        the batch's is put first for the draw.
        """
        shape = self._extend_shape(sample_shape)
        axis = len(integers(sample_shape))
        state = randomness.state()
        counts = [(samples.count,) for samples in state.open_batches]
        if state.call is not None or self.batch_shape[:1] not in counts:
            return draw_like(zeros(shape, self.dtype))
        noise = draw_like(zeros([shape[axis], *shape[:axis], *shape[axis + 1 :]], self.dtype))
        return noise.transpose([*range(1, axis + 1), 0, *range(axis + 1, len(shape))])


def register_kl(cls_p: type, cls_q: type) -> Callable[[Function], Function]:
    """Decorates the function that `kl_divergence` calls for these two classes and their subclasses."""
    if not (issubclass(cls_p, Distribution) and issubclass(cls_q, Distribution)):
        raise TypeError(f"register_kl at {user_line()} takes two subclasses of Distribution")

    def register(function: Function) -> Function:
        KL_DIVERGENCES[cls_p, cls_q] = function
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> VarBase:
    """By the function that is registered for the class nearest to that of `p`, and then to that of `q`."""
    for cls_p in type(p).__mro__:
        for cls_q in type(q).__mro__:
            if (function := KL_DIVERGENCES.get((cls_p, cls_q))) is not None:
                return function(p, q)
    raise NotImplementedError(
        f"kl_divergence at {user_line()} has no formula for {type(p).__name__} and {type(q).__name__}. "
        "Add one with register_kl."
    )


def with_own_kl(family: Family) -> Family:
    """Registers a class's method as the divergence between two of its kind."""
    register_kl(family, family)(lambda p, q: p.kl_divergence(q))
    return family


@with_own_kl
class Independent(Distribution):
    """`base`, with the last axes of its batch taken as part of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not 0 < reinterpreted_batch_rank <= len(base.batch_shape):
            raise ValueError(
                f"Independent at {user_line()}: reinterpreted_batch_rank must be from 1 to {len(base.batch_shape)}, "
                f"not {reinterpreted_batch_rank}"
            )
        self._base = base
        self._axes = list(range(-reinterpreted_batch_rank, 0))
        first = self._axes[0]
        super().__init__(base.batch_shape[:first], base.batch_shape[first:] + base.event_shape)

    @property
    def mean(self) -> VarBase:
        return self._base.mean

    @property
    def variance(self) -> VarBase:
        return self._base.variance

    def sample(self, shape: Sequence[int] = ()) -> VarBase:
        return self._base.sample(shape)

    def rsample(self, shape: Sequence[int] = ()) -> VarBase:
        return self._base.rsample(shape)

    def log_prob(self, value: Any) -> VarBase:
        return self._base.log_prob(value).sum(self._axes)

    def entropy(self) -> VarBase:
        return self._base.entropy().sum(self._axes)

    def _kl_divergence(self, other: "Independent") -> VarBase:
        if other._axes != self._axes:
            raise self._lacks("kl_divergence from one with another reinterpreted_batch_rank")
        divergence = kl_divergence(self._base, other._base)
        batch_shape = self._common_shape(self._base.batch_shape, other._base.batch_shape)
        return divergence.reshape(batch_shape).sum(self._axes)  # Categorical's has a last axis of length one.
