"""Batch normalisation layers."""

from typing import Any

from dist_engine.imperative.functions.creation import ones, zeros
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.initializer import Constant
from dist_engine.nn.layer import Layer


class BatchNormBase(Layer):
    """In training it normalises by the samples that it is given, which are one worker's shard."""

    ranks: tuple[int, ...]
    _mean: VarBase
    _variance: VarBase

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        self.momentum, self.epsilon, shape = momentum, epsilon, [num_features]
        self.weight = (
            None if weight_attr is False else self.create_parameter(shape, weight_attr, None, False, Constant(1))
        )
        self.bias = None if bias_attr is False else self.create_parameter(shape, bias_attr, is_bias=True)
        self.register_buffer("_mean", zeros(shape))
        self.register_buffer("_variance", ones(shape))

    def forward(self, input: VarBase) -> VarBase:
        if input.ndim not in self.ranks:
            ranks = " or ".join(map(str, self.ranks))
            raise ValueError(f"{type(self).__name__} takes {ranks} dimensions, and got shape {input.shape}")
        return functional.batch_norm(
            input, self._mean, self._variance, self.weight, self.bias, self.training, self.momentum, self.epsilon
        )


class BatchNorm1D(BatchNormBase):
    ranks = (2, 3)


class BatchNorm2D(BatchNormBase):
    ranks = (4,)
