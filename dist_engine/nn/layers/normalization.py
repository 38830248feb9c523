"""Layers that normalise each sample by itself."""

import math
from typing import Any

from dist_engine.imperative.functions.conversion import integers
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.windows import Size
from dist_engine.nn.initializer import Constant
from dist_engine.nn.layers.configured import Configured

__all__ = ["GroupNorm", "LayerNorm", "RMSNorm"]


class Normalization(Configured):
    """A weight of ones and a bias of zeros. False as either one's attribute leaves it out."""

    def __init__(self, size: int, epsilon: float, weight_attr: Any, bias_attr: Any) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.weight = (
            None if weight_attr is False else self.create_parameter([size], weight_attr, None, False, Constant(1))
        )
        self.bias = None if bias_attr is False else self.create_parameter([size], bias_attr, is_bias=True)


class LayerNorm(Normalization):
    def __init__(
        self, normalized_shape: Size, epsilon: float = 1e-5, *, weight_attr: Any = None, bias_attr: Any = None
    ) -> None:
        self.normalized_shape = integers(normalized_shape)
        super().__init__(math.prod(self.normalized_shape), epsilon, weight_attr, bias_attr)

    def forward(self, input: VarBase) -> VarBase:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.epsilon)


class RMSNorm(Normalization):
    def __init__(self, normalized_shape: Size, epsilon: float = 1e-5, *, weight_attr: Any = None) -> None:
        self.normalized_shape = integers(normalized_shape)
        super().__init__(math.prod(self.normalized_shape), epsilon, weight_attr, False)

    def forward(self, input: VarBase) -> VarBase:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.epsilon)


class GroupNorm(Normalization):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        *,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__(num_channels, epsilon, weight_attr, bias_attr)
        self.num_groups, self.data_format = num_groups, data_format

    def forward(self, input: VarBase) -> VarBase:
        return functional.group_norm(input, self.num_groups, self.epsilon, self.weight, self.bias, self.data_format)
