"""Batch normalisation layers."""

from collections.abc import Callable
from typing import Any

from dist_engine.imperative.core.dtypes import DTypeLike
from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.creation import ones, zeros
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.functional.normalization import by_batch_statistics
from dist_engine.nn.layers.normalization import Normalization, require_ranks

__all__ = ["BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D"]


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
        self.num_features = num_features
        self.momentum, self.data_format, self.use_global_stats = momentum, data_format, use_global_stats
        self.register_buffer("_mean", zeros([num_features]))
        self.register_buffer("_variance", ones([num_features]))

    def _uses_running_statistics(self) -> bool:
        return not self.training if self.use_global_stats is None else self.use_global_stats

    def forward(self, input: VarBase) -> VarBase:
        require_ranks(self, input, self.ranks)
        settings = not self._uses_running_statistics(), self.momentum, self.epsilon, self.data_format
        return functional.batch_norm(input, self._mean, self._variance, self.weight, self.bias, *settings)

    def __by_operator__(self, normalize: Callable[..., Any], x: VarBase) -> VarBase | None:
        """Its output with a stand-in for the operator `batch_norm`, unless a call would do something else."""
        if not self.__only_runs__(BatchNormBase.forward) or x.ndim not in self.ranks or self._uses_running_statistics():
            return None
        statistics = self._mean, self._variance
        return by_batch_statistics(normalize, x, *statistics, self.weight, self.bias, self.momentum, self.epsilon)


class BatchNorm1D(BatchNormBase):
    ranks = (2, 3)


class BatchNorm2D(BatchNormBase):
    ranks = (4,)


class BatchNorm3D(BatchNormBase):
    ranks = (5,)


class BatchNorm(BatchNormBase):
    """PaddlePaddle's older layer, for any rank, with the activation that `act` names after it.

    `in_place` and `do_model_average_for_mean_and_var` change no result there either.
    """

    ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Any = None,
        bias_attr: Any = None,
        dtype: DTypeLike = None,
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        if act is not None and act not in functional.__all__:
            raise ValueError(f"BatchNorm's act must be None or the name of a function such as 'relu', not {act!r}")
        super().__init__(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, use_global_stats)
        self.act = act
        self.trainable_statistics = trainable_statistics
        self.training = not is_test
        for statistic, name in (self._mean, moving_mean_name), (self._variance, moving_variance_name):
            if name is not None:
                statistic.name = name
        self.to(dtype=dtype)

    def _uses_running_statistics(self) -> bool:
        return self.use_global_stats or not (self.training or self.trainable_statistics)

    def forward(self, input: VarBase) -> VarBase:
        output = super().forward(input)
        return output if self.act is None else getattr(functional, self.act)(output)
