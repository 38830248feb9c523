"""Batch normalisation layers."""

from typing import Any

from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.creation import ones, zeros
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layers.normalization import Normalization

__all__ = ["BatchNorm1D", "BatchNorm2D"]


class BatchNormBase(Normalization):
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
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
    ) -> None:
        super().__init__(num_features, epsilon, weight_attr, bias_attr)
        if 0 < (momentum or 0) <= 1e-3:
            warn_user(f"BatchNorm's second argument is its momentum, and {momentum} looks like an epsilon")
        self.momentum, self.data_format, self.use_global_stats = momentum, data_format, use_global_stats
        self.register_buffer("_mean", zeros([num_features]))
        self.register_buffer("_variance", ones([num_features]))

    def forward(self, input: VarBase) -> VarBase:
        if input.ndim not in self.ranks:
            ranks = " or ".join(map(str, self.ranks))
            raise ValueError(f"{type(self).__name__} takes {ranks} dimensions, and got shape {input.shape}")
        settings = self.training, self.momentum, self.epsilon, self.data_format, self.use_global_stats
        return functional.batch_norm(input, self._mean, self._variance, self.weight, self.bias, *settings)


class BatchNorm1D(BatchNormBase):
    ranks = (2, 3)


class BatchNorm2D(BatchNormBase):
    ranks = (4,)
